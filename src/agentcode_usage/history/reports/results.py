"""What a report and a list of sessions answer."""

import io
from collections.abc import Iterable
from datetime import datetime
from decimal import Decimal
from operator import attrgetter
from typing import Any, Literal

from agentcode_usage.base.results import SCHEMA_VERSION, Result
from agentcode_usage.base.text import printable
from agentcode_usage.history.gaps import Gap


class Sums(Result, gc=False):
    """The sum of what is known. A count that no request has is None. Money is exact, in USD."""

    requests: int
    input: int | None
    output: int | None
    cache_read: int | None
    cache_write: int | None
    cache_write_1h: int | None
    web_searches: int
    cost_usd: Decimal | None
    """Recorded plus estimated. None where something was spent and none of it has a price."""
    recorded_usd: Decimal
    estimated_usd: Decimal
    unpriced: bool
    """Some of it has no price."""
    incomplete_requests: int
    """How many have a count that is unknown, or only a lower bound."""
    partial: bool
    """The true figures may be higher: for either reason above, or for a gap."""

    @property
    def tokens(self) -> int:
        """All that are known."""
        return (self.input or 0) + (self.output or 0) + (self.cache_read or 0) + (self.cache_write or 0)

    @property
    def cache_hit_rate(self) -> float | None:
        prompt = self.tokens - (self.output or 0)
        return self.cache_read / prompt if prompt and self.cache_read is not None else None


class Row(Sums, gc=False):
    """The sums of one group. A key that is unknown, or was not asked for, is None."""

    day: str | None = None
    week: str | None = None
    """Its Monday."""
    month: str | None = None
    harness: str | None = None
    model: str | None = None
    machine: str | None = None
    project: str | None = None
    agent: str | None = None
    session: str | None = None
    title: str | None = None
    subtree: Sums | None = None
    """By agent: its own sums together with those of all its descendants."""

    def pick(self, keys: Iterable[str]) -> dict[str, Any]:
        """These keys, and then the sums."""
        return {field: getattr(self, field) for field in (*keys, *Sums.__struct_fields__)}


class Report(Result):
    by: tuple[str, ...]
    totals: Sums
    rows: list[Row]
    unpriced_models: list[str]
    gaps: list[Gap]
    """What could not be read."""
    notes: list[str] = []
    """What the owner should know, though the figures are right."""

    @property
    def columns(self) -> tuple[str, ...]:
        """The keys that its rows have. A session brings its harness, title and project along."""
        return tuple(dict.fromkeys((*self.by, *(("harness", "title", "project") if "session" in self.by else ()))))

    def to_csv(self) -> str:
        """One line for each row, or the totals alone if there are no keys. What is unknown is an empty cell."""
        import csv

        fields = (*self.columns, *Sums.__struct_fields__, *(["subtree.cost_usd"] if "agent" in self.by else []))
        output = io.StringIO()
        writer = csv.writer(output, lineterminator="\n")
        writer.writerow(field.replace(".", "_") for field in fields)
        writer.writerows(map(_cell, attrgetter(*fields)(row)) for row in (self.rows if self.by else [self.totals]))
        return output.getvalue()

    def _json_fields(self) -> dict[str, Any]:
        columns = self.columns
        return {
            "schema_version": SCHEMA_VERSION,
            "totals": self.totals,
            "rows": [row.pick(columns) | ({"subtree": row.subtree} if row.subtree else {}) for row in self.rows],
            "unpriced_models": self.unpriced_models,
            "gaps": list(map(str, self.gaps)),
            "notes": self.notes,
        }


def _cell(value: object) -> object:
    if isinstance(value, str):
        text = printable(value)
        return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text  # or it is run as a formula
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:f}" if isinstance(value, Decimal) else value


class RequestUsage(Result, gc=False):
    """One request, or one sum of unlisted requests. A count that is unknown is None."""

    id: str
    at: datetime
    session: str
    """The session that made it, which may be a subagent."""
    model: str | None
    provider: str | None
    mode: str | None
    input: int | None
    output: int | None
    cache_read: int | None
    cache_write: int | None
    cache_write_1h: int
    web_searches: int
    cost_usd: Decimal | None
    cost_source: Literal["recorded", "estimated"] | None
    is_sum: bool
    is_lower_bound: bool
    agent: str | None = None


class Subagent(Result):
    id: str
    parent: str | None
    title: str | None
    totals: Sums


class SessionUsage(Result):
    """A whole session, with the requests of its subagents."""

    harness: str
    id: str
    revision: str
    """The same usage gives the same value. Prices are no part of it."""
    title: str | None
    directory: str | None
    project: str | None
    agent: str | None
    """The one that had its latest request. Each request names its own."""
    channel: str | None
    thread: str | None
    started_at: datetime
    last_at: datetime
    totals: Sums
    requests: list[RequestUsage]
    subagents: list[Subagent]
    gaps: list[Gap]

    def _json_fields(self) -> dict[str, Any]:
        return super()._json_fields() | {"gaps": list(map(str, self.gaps))}
