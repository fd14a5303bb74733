"""The columns that are read. Old versions write into new databases, so each is looked for by name."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from sqlite3 import Connection
from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import fields

from agentcode_usage import AgentcodeError, Count, Request, decode_json, unknown_format

LAST_SECOND = 10**11

Row = dict[str, object]
Seconds = Annotated[float, Meta(ge=0, le=LAST_SECOND)]

COUNTS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")
RUN_SOURCE = "agentcode-run-"
"""The start of the `source` by which `run` finds its worker's sessions."""

_NOT_PROVIDERS = ("", "auto", "custom", "unknown")


class Sums(Struct, kw_only=True, gc=False):
    input_tokens: Count | None
    """Without the cache."""
    output_tokens: Count | None
    """With reasoning."""
    cache_read_tokens: Count | None = None
    cache_write_tokens: Count | None = None
    api_call_count: int | None = None
    model: str | None = None
    billing_provider: str | None = None
    estimated_cost_usd: float | None = None
    actual_cost_usd: float | None = None
    cost_status: str | None = None

    @property
    def counts(self) -> tuple[int | None, int | None, int | None, int | None]:
        return self.input_tokens, self.output_tokens, self.cache_read_tokens, self.cache_write_tokens

    @property
    def has_spent(self) -> bool:
        return any(self.counts) or bool(self.api_call_count)

    def sums(self, key: tuple[object, ...], at: datetime) -> Iterator[Request]:
        """One sum or none. Calls without any tokens are of unknown size."""
        if self.has_spent:
            model = None if self.model == "unknown" else self.model
            provider = None if (self.billing_provider or "") in _NOT_PROVIDERS else self.billing_provider
            usd = self.actual_cost_usd or (None if self.cost_status == "unknown" else self.estimated_cost_usd)
            counts = self.counts if any(self.counts) else (None, None, None, None)
            yield Request(key, at, model, *counts, cost_usd=usd, provider=provider, is_sum=True)


class ModelRow(Sums, kw_only=True, gc=False):
    """A row of `session_model_usage`."""

    session_id: str
    billing_base_url: str | None = None
    billing_mode: str | None = None
    task: str | None = None
    """It is empty for the main loop. The session's counters leave out all other tasks."""
    first_seen: Seconds | None = None
    last_seen: Seconds | None = None

    @property
    def key(self) -> tuple[object, ...]:
        route = self.model, self.billing_provider, self.billing_base_url, self.billing_mode
        return self.session_id, *(text or "" for text in (*route, self.task))


class Reasoning(Struct, gc=False):
    effort: str | None = None


class ModelConfig(Struct, gc=False, rename={"branched_from": "_branched_from"}):
    branched_from: str | None = None
    reasoning_config: Reasoning | None = None


class SessionRow(Sums, kw_only=True, gc=False):
    id: str
    started_at: Seconds
    ended_at: float | None = None
    end_reason: str | None = None
    message_count: int | None = None
    source: str | None = None
    title: str | None = None
    cwd: str | None = None
    git_branch: str | None = None
    parent_session_id: str | None = None
    model_config: str | None = None

    @property
    def effort(self) -> str | None:
        reasoning = self._config().reasoning_config
        return reasoning.effort if reasoning else None

    def is_branch_of(self, parent: Row) -> bool:
        """A `/branch` is a conversation of its own. Old versions mark only the session that it left."""
        ended = parent.get("ended_at") if parent.get("end_reason") == "branched" else None
        return bool(self._config().branched_from) or (isinstance(ended, float) and self.started_at >= ended)

    def _config(self) -> ModelConfig:
        with suppress(ValueError):  # No count depends on it.
            return decode_json(self.model_config or "{}", ModelConfig)
        return ModelConfig()


def select(db: Connection, table: str, shape: type[Sums]) -> list[Row]:
    """The table's rows, with those of the shape's columns that it has."""
    present = {name for (name,) in db.execute("SELECT name FROM pragma_table_info(?)", [table])}
    if missing := [each.name for each in fields(shape) if each.required and each.name not in present]:
        raise AgentcodeError(unknown_format(f"the table {table} has no column {', '.join(missing)}"))
    names = [each.name for each in fields(shape) if each.name in present]
    return [dict(zip(names, row, strict=True)) for row in db.execute(f"SELECT {', '.join(names)} FROM {table}")]
