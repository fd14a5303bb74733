"""Reads one session of the database: its listed requests, the sum of the unlisted ones, and what it copied."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property, partial
from sqlite3 import Connection, Cursor
from typing import Any, TypeVar

from msgspec import Struct, ValidationError, convert
from msgspec.structs import astuple

from agentcode_usage import Request, Session, decode_json, unknown_format
from agentcode_usage.plugins.goose.counts import (
    AGENT_PROVIDERS,
    MILLISECONDS_FROM,
    PROMPT_TITLE,
    STORED_TITLE,
    UNNAMED_TITLE,
    Counts,
    Timestamp,
    instant,
    original_name,
)
from agentcode_usage.plugins.goose.schema import COUNTS, NEVER, SUMS, Schema

T = TypeVar("T")

# Rows made from legacy files have an RFC 3339 `created_at`, which is only the time when the file was made.
_CREATED = "CASE WHEN created_at LIKE '%T%:%' THEN 0 ELSE 0 + strftime('%s', created_at) END"
_SECONDS = (
    f"CAST(created_timestamp / CASE WHEN created_timestamp < {MILLISECONDS_FROM} THEN 1 ELSE 1000 END AS INTEGER)"
)
_IS_LISTED = "cost_source IS NOT 'carried_forward'"
_COUNTS = ", ".join(COUNTS)
_TOTALS = ", ".join(f"total({name})" for name in COUNTS)
_SESSION = f"""{_CREATED}, 0 + strftime('%s', updated_at), CAST(coalesce(nullif(name, ''), description) AS TEXT),
    CAST(working_dir AS TEXT), CAST(provider_name AS TEXT), CAST(model_config_json AS TEXT), parent_session_id,
    user_set_name, CAST(session_type AS TEXT), CAST(recipe_json AS TEXT), {", ".join(SUMS)}"""
_IS_OWN_ANSWER = f"role = 'assistant' AND {_SECONDS} >= :created"
# goose also stores errors and its replies to commands as answers. It hides the replies from the model.
_IS_FROM_MODEL = """content_json NOT LIKE '%Ran into this error%'
    AND coalesce(metadata_json, '') NOT LIKE '%"agentVisible":false%'"""
_HAS_USAGE = """coalesce(metadata_json, '') LIKE '%"inputTokens"%'"""
_is_placeholder = re.compile(r"(CLI Session|ACP Session|New Chat|New session( \d+)?)").fullmatch


class Row(Struct, gc=False):
    created: int | None = None
    updated: int | None = None
    title: str | None = None
    directory: str | None = None
    provider: str | None = None
    model_config: str | None = None
    parent: str | None = None
    is_named_by_user: bool | None = None
    type: str | None = None
    recipe: str | None = None


class Recipe(Struct, gc=False):
    title: str | None = None


class Amounts(Counts, array_like=True, gc=False):
    """Counts in the order of their columns."""


class LedgerRow(Amounts, gc=False):
    at: Timestamp = 0
    model: str | None = None


class ModelConfig(Struct, gc=False):
    model_name: str | None = None


class Inference(Struct, rename="camel", gc=False):
    provider: str | None = None
    requested_model: str | None = None
    resolved_model: str | None = None


class Metadata(Struct, rename="camel", gc=False):
    user_visible: bool = True
    agent_visible: bool = True
    inference: Inference | None = None
    usage: Counts | None = None


class Block(Struct, gc=False):
    text: str = ""


def _unique_id(id: str, created: int | None) -> str:
    """goose numbers each day's sessions, so an id returns after a deletion, and on every other machine."""
    return f"{id}@{created}" if created else str(id)


class SessionReader:
    def __init__(self, db: Connection, schema: Schema, id: str) -> None:
        self._db = db
        self._schema = schema
        self._id = id
        self._messages, self._ledger = partial(self._select, schema.messages), partial(self._select, schema.ledger)
        row = db.execute(f"SELECT {_SESSION} FROM {schema.sessions} WHERE id = ?", [id]).fetchone() or ()
        self._row, self._sums = Row(*row[: -len(SUMS)]), row[-len(SUMS) :]
        self._created = self._row.created or 0
        self._name = _unique_id(id, self._created)
        self._gaps: list[str] = []

    def read(self, after: int) -> Session:
        """The session, without the requests that goose's ledger lists up to row `after`."""
        row = self._row
        requests = list(self._listed(after))
        requests += self._unlisted(is_ledger_whole=not self._gaps)
        requests += self._copies()
        if row.created is None:
            self._gap("its row is missing, or has no time")
        started = self._created or self._message_time("min")
        title, rank = row.title, STORED_TITLE
        if not title or (_is_placeholder(title) and not row.is_named_by_user):
            title, rank = self._first_prompt(), PROMPT_TITLE if title else UNNAMED_TITLE
        return Session(
            self._name,
            requests,
            title=title,
            title_rank=rank,
            directory=row.directory,
            parent=self._parent(),
            started_at=instant(started) if started else None,
            last_at=instant(row.updated) if row.updated and self._created else None,
            gaps=self._gaps,
            labels=self._labels(),
        )

    def _labels(self) -> dict[str, str | None]:
        """A subagent has its parent's. Its own recipe is one that goose made up for the task."""
        if self._row.type == "sub_agent":
            return {}
        labels = {"entry": self._row.type}
        with suppress(ValueError):  # The counts do not depend on it.
            labels["skill"] = decode_json(self._row.recipe or "{}", Recipe).title
        return labels

    def _listed(self, after: int) -> Iterator[Request]:
        # Equal requests within a second differ only in their order, so that second is read again from its start.
        seconds = f"SELECT created_timestamp FROM {self._schema.ledger} WHERE session_id = :id AND id > :after"
        is_new = f"(id > :after OR created_timestamp IN ({seconds}))"
        rows = self._ledger(
            f"{_COUNTS}, created_timestamp, model", f"{_IS_LISTED} AND {is_new} ORDER BY id", after=after
        )
        seen: dict[str, int] = {}
        for row in rows:
            try:
                entry = convert(row, LedgerRow)
            except ValidationError:
                self._gap(f"a request at {row[-2]} has an impossible time, count or cost")
                continue
            key = f"{self._name} {entry.at} {entry.fingerprint()}"
            seen[key] = nth = seen.get(key, 0) + 1
            request = entry.request(f"{key} {nth}", instant(entry.at), entry.model)
            provider = self._providers.get(entry.fingerprint(), self._row.provider)
            request.also_logged_by = AGENT_PROVIDERS.get(provider or "")
            if provider and provider.endswith("-acp") and entry.cache_read_tokens is None:
                request.cache_read = request.cache_write = None  # Over ACP, goose gets only the uncached input.
            yield request

    @cached_property
    def _providers(self) -> dict[str, str | None]:
        """By their counts, the answers whose provider is not the session's last one. The ledger names no provider."""
        is_other = """role = 'assistant' AND instr(metadata_json, '"provider"') AND NOT instr(metadata_json, :last)"""
        rows = self._messages("CAST(metadata_json AS TEXT)", is_other, last=f'"provider":"{self._row.provider}"')
        answers = (self._decode(raw, Metadata, "an answer") for (raw,) in rows)
        return {a.usage.fingerprint(): a.inference.provider for a in answers if a and a.usage and a.inference}

    def _unlisted(self, is_ledger_whole: bool) -> Iterator[Request]:
        """goose adds to the sums and to the ledger in one transaction, so their difference never shrinks."""
        if not any(self._sums):
            yield from self._uncounted()
            return
        first_listed, *listed = self._ledger(f"min(0 + created_timestamp), {_TOTALS}", _IS_LISTED).fetchone()
        sums = self._sums
        if not is_ledger_whole:  # a damaged row would pass for unlisted spend; goose's own difference still holds
            sums, listed = self._ledger(_TOTALS, f"NOT {_IS_LISTED}").fetchone(), [0] * len(COUNTS)
        try:
            *tokens, cost = astuple(convert(sums, Amounts, strict=False))
        except ValidationError:
            self._gap("its sums are impossible")
            return
        rest = [
            None if total is None else max(total - int(part), 0) for total, part in zip(tokens, listed, strict=False)
        ]
        if not any(rest) or self._is_import(first_listed):
            return
        counts = Counts(*rest)
        if cost and self._created >= self._schema.costs_since:  # otherwise the cost covers only the later requests
            counts.cost = round(cost - listed[-1], 9)
        yield from self._sum(counts, first_listed)

    def _uncounted(self) -> Iterator[Request]:
        """Before the ledger, answers whose provider reported no counts left no other trace than their messages."""
        if self._ledger("1", "1").fetchone() or not self._message_time("min", _IS_OWN_ANSWER):
            return
        is_before_ledger = self._sums[0] == 0 or self._schema.ledger_since == NEVER
        if self._message_time("min", f"{_IS_OWN_ANSWER} AND {_HAS_USAGE}"):
            self._gap(unknown_format("its answers have token counts, but its sums have none"))
        elif is_before_ledger and self._message_time("min", f"{_IS_OWN_ANSWER} AND {_IS_FROM_MODEL}"):
            yield from self._sum(Counts(), None)

    def _sum(self, counts: Counts, first_listed: int | None) -> Iterator[Request]:
        # Once the ledger lists a request, `updated_at` is the time of that request.
        at = self._last_unlisted(first_listed) or (first_listed and self._created) or self._row.updated or self._created
        if not at:
            self._gap("its sums have no time")
            return
        config = self._decode(self._row.model_config, ModelConfig, "its model")
        # goose took in a conflict copy of a legacy file as a session of its own.
        name = self._name if self._created else original_name(self._name)
        total = counts.sum(name, instant(at), config.model_name if config else None)
        total.provider, total.also_logged_by = self._row.provider, AGENT_PROVIDERS.get(self._row.provider or "")
        yield total

    def _is_import(self, first_listed: int | None) -> bool:
        """An import brings along the sums of what was spent elsewhere. A fork starts without any."""
        schema, created = self._schema, self._created
        first = self._message_time("min")
        if first is None:  # its sums are committed before its messages, and it has no provider until it is resumed
            return created >= schema.ledger_since or (created >= schema.providers_since and not self._row.provider)
        if first >= created:  # `/clear` deletes the copied messages, and leaves sums that no answer explains.
            return created >= schema.ledger_since and not self._last_unlisted(first_listed)
        first_own = self._message_time("min", f"{_SECONDS} >= :created")
        return created >= schema.ledger_since or first_own is None or first_own > schema.ledger_since

    def _last_unlisted(self, first_listed: int | None) -> int | None:
        """The time of the last answer that the ledger does not list."""
        is_unlisted = f"""{_IS_OWN_ANSWER} AND NOT {_HAS_USAGE} AND {_SECONDS} <= :until
            AND content_json NOT LIKE '%"Conversation cleared"%'"""
        return self._message_time("max", is_unlisted, until=first_listed or NEVER)

    def _copies(self) -> Iterator[Request]:
        """A fork's messages repeat the usage of its source, which may be deleted before any scan sees it."""
        if not self._created or self._schema.ledger_since == NEVER:
            return
        is_copied = f"{_SECONDS} < :created AND metadata_json LIKE '%\"usage\"%'"
        for id, at, raw in self._messages(f"message_id, {_SECONDS}, CAST(metadata_json AS TEXT)", is_copied):
            metadata = self._decode(raw, Metadata, "a copied message")
            if metadata and metadata.usage:
                inference = metadata.inference or Inference()
                key = f"copy {id} {at} {metadata.usage.fingerprint()}"
                copy = metadata.usage.request(key, instant(at), inference.resolved_model or inference.requested_model)
                copy.provider, copy.is_copy = inference.provider, True
                copy.also_logged_by = AGENT_PROVIDERS.get(inference.provider or "")
                yield copy

    def _parent(self) -> str | None:
        if not (id := self._row.parent):
            return None
        parent = self._db.execute(f"SELECT {_CREATED} FROM sessions WHERE id = ?", [id]).fetchone()
        # A session that is younger than its subagent has only taken the id of the deleted parent.
        return _unique_id(id, parent[0]) if parent and (parent[0] or 0) <= self._created else None

    def _first_prompt(self) -> str | None:
        columns = "CAST(content_json AS TEXT), CAST(metadata_json AS TEXT)"
        for content, raw in self._messages(columns, "role = 'user' ORDER BY id"):
            metadata = self._decode(raw, Metadata, "a prompt") or Metadata()
            if metadata.user_visible:
                blocks = self._decode(content, list[Block], "a prompt") or []
                text = next((block.text for block in blocks if block.text), "")
                if metadata.agent_visible or not text.startswith("/"):  # A command such as `/clear` is no title.
                    return text
        return None

    def _message_time(self, aggregate: str, condition: str = "1", **values: Any) -> int | None:
        seconds: int | None = self._messages(f"{aggregate}({_SECONDS})", condition, **values).fetchone()[0]
        return seconds

    def _select(self, table: str, columns: str, condition: str, **values: Any) -> Cursor:
        sql = f"SELECT {columns} FROM {table} WHERE session_id = :id AND {condition}"
        return self._db.execute(sql, {"id": self._id, "created": self._created, **values})

    def _decode(self, raw: str | None, shape: type[T], what: str) -> T | None:
        try:
            return decode_json(raw, shape) if raw and raw != "null" else None
        except ValueError as error:
            self._gap(f"{what} cannot be read: {error}")
            return None

    def _gap(self, reason: str) -> None:
        self._gaps.append(f"session {self._id}: {reason}")
