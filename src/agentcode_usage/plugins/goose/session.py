"""Reads one session of the database: its listed requests, the sum of the unlisted ones, and what it copied."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import datetime
from typing import TYPE_CHECKING, Any, TypeVar

from msgspec import Struct, ValidationError, convert
from msgspec.structs import astuple

from agentcode_usage import Request, Session, decode_json
from agentcode_usage.plugins.goose.counts import (
    MILLISECONDS_FROM,
    PROMPT_TITLE,
    STORED_TITLE,
    Counts,
    Timestamp,
    instant,
)
from agentcode_usage.plugins.goose.schema import COUNTS, NEVER, SUMS, Schema

if TYPE_CHECKING:
    from sqlite3 import Connection, Cursor

T = TypeVar("T")

# Rows made from legacy files have an RFC 3339 `created_at`, which tells only when the file was made.
_BORN = "CASE WHEN created_at LIKE '%T%:%' THEN 0 ELSE 0 + strftime('%s', created_at) END"
_SECONDS = f"CAST(created_timestamp / iif(created_timestamp < {MILLISECONDS_FROM}, 1, 1000) AS INTEGER)"
_IS_LISTED = "cost_source IS NOT 'carried_forward'"
_COUNTS = ", ".join(COUNTS)
_TOTALS = ", ".join(f"total({name})" for name in COUNTS)
_SESSION = f"""{_BORN}, 0 + strftime('%s', updated_at), CAST(coalesce(nullif(name, ''), description) AS TEXT),
    CAST(working_dir AS TEXT), CAST(provider_name AS TEXT), CAST(model_config_json AS TEXT), parent_session_id,
    {", ".join(SUMS)}"""


class Row(Struct, gc=False):
    born: int | None = None
    updated: int | None = None
    title: str | None = None
    directory: str | None = None
    provider: str | None = None
    model_config: str | None = None
    parent: str | None = None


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
    inference: Inference | None = None
    usage: Counts | None = None


class Block(Struct, gc=False):
    text: str = ""


def read_session(db: Connection, schema: Schema, id: str, after: int) -> Session:
    """The session, without the requests that the ledger lists up to row `after`."""
    return _Reader(db, schema, id).read(after)


def _unique_id(id: str, born: int | None) -> str:
    """goose numbers each day's sessions, so an id returns after a deletion, and on every other machine."""
    return f"{id}@{born}" if born else str(id)


class _Reader:
    def __init__(self, db: Connection, schema: Schema, id: str) -> None:
        self._db = db
        self._schema = schema
        self._id = id
        row = db.execute(f"SELECT {_SESSION} FROM {schema.sessions} WHERE id = ?", [id]).fetchone() or ()
        self._row, self._sums = Row(*row[: -len(SUMS)]), row[-len(SUMS) :]
        self._born = self._row.born or 0
        self._name = _unique_id(id, self._born)
        self._gaps: list[str] = []

    def read(self, after: int) -> Session:
        row = self._row
        requests = list(self._listed(after))
        requests += self._unlisted(is_ledger_whole=not self._gaps)
        requests += self._copies()
        if row.born is None:
            self._gap("its row is missing, or has no time")
        started = self._born or self._message_time("min")
        return Session(
            self._name,
            requests,
            title=row.title or self._first_prompt(),
            title_rank=STORED_TITLE if row.title else PROMPT_TITLE,
            directory=row.directory,
            parent=self._parent(),
            started_at=instant(started) if started else None,
            last_at=instant(row.updated) if row.updated and self._born else None,
            gaps=self._gaps,
        )

    def _listed(self, after: int) -> Iterator[Request]:
        # Equal requests within a second are told apart by their order, so that second is read again from its start.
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
                self._gap("a request has an impossible time, count or cost")
                continue
            key = f"{self._name} {entry.at} {entry.fingerprint()}"
            seen[key] = nth = seen.get(key, 0) + 1
            yield entry.request(f"{key} {nth}", instant(entry.at), entry.model)

    def _unlisted(self, is_ledger_whole: bool) -> Iterator[Request]:
        """goose adds to the sums and to the ledger in one transaction, so their difference never shrinks."""
        if not any(self._sums):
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
        if not any(rest) or self._is_import():
            return
        counts = Counts(*rest)
        if cost and self._born >= self._schema.costs_since:  # else the cost covers only the later requests
            counts.cost = round(cost - listed[-1], 9)
        if not (at := self._time_of_sum(first_listed)):
            self._gap("its sums have no time")
            return
        config = self._decode(self._row.model_config, ModelConfig, "its model")
        total = counts.sum(self._name, at, config.model_name if config else None)
        total.provider = self._row.provider
        yield total

    def _is_import(self) -> bool:
        """An import brings along the sums of what was spent elsewhere. A fork starts without any."""
        schema, born = self._schema, self._born
        first = self._message_time("min")
        if first is None:  # its sums are committed before its messages, and it has no provider until it is resumed
            return born >= schema.ledger_since or (born >= schema.providers_since and not self._row.provider)
        if first >= born:
            return False
        first_own = self._message_time("min", f"{_SECONDS} >= :born")
        return born >= schema.ledger_since or first_own is None or first_own > schema.ledger_since

    def _time_of_sum(self, first_listed: int | None) -> datetime | None:
        is_unlisted_answer = f"""role = 'assistant' AND {_SECONDS} BETWEEN :born AND :until
            AND coalesce(metadata_json, '') NOT LIKE '%"inputTokens"%'"""
        answered = self._message_time("max", is_unlisted_answer, until=first_listed or NEVER)
        # Once the ledger lists a request, `updated_at` tells of that one.
        seconds = answered or (first_listed and self._born) or self._row.updated or self._born
        return instant(seconds) if seconds else None

    def _copies(self) -> Iterator[Request]:
        """A fork's messages repeat the usage of its source, which may be deleted before any scan sees it."""
        if not self._born or self._schema.ledger_since == NEVER:
            return
        is_copied = f"{_SECONDS} < :born AND metadata_json LIKE '%\"usage\"%'"
        for id, at, raw in self._messages(f"message_id, {_SECONDS}, CAST(metadata_json AS TEXT)", is_copied):
            metadata = self._decode(raw, Metadata, "a copied message")
            if metadata and metadata.usage:
                inference = metadata.inference or Inference()
                key = f"copy {id} {at} {metadata.usage.fingerprint()}"
                copy = metadata.usage.request(key, instant(at), inference.resolved_model or inference.requested_model)
                copy.provider, copy.is_copy = inference.provider, True
                yield copy

    def _parent(self) -> str | None:
        if not (id := self._row.parent):
            return None
        parent = self._db.execute(f"SELECT {_BORN} FROM sessions WHERE id = ?", [id]).fetchone()
        # A session that is younger than its subagent has only taken the id of the deleted parent.
        return _unique_id(id, parent[0]) if parent and (parent[0] or 0) <= self._born else None

    def _first_prompt(self) -> str | None:
        columns = "CAST(content_json AS TEXT), CAST(metadata_json AS TEXT)"
        for content, raw in self._messages(columns, "role = 'user' ORDER BY id"):
            if (self._decode(raw, Metadata, "a prompt") or Metadata()).user_visible:
                blocks = self._decode(content, list[Block], "a prompt") or []
                return next((block.text for block in blocks if block.text), None)
        return None

    def _message_time(self, aggregate: str, condition: str = "1", **values: Any) -> int | None:
        seconds: int | None = self._messages(f"{aggregate}({_SECONDS})", condition, **values).fetchone()[0]
        return seconds

    def _messages(self, columns: str, condition: str, **values: Any) -> Cursor:
        return self._select(columns, self._schema.messages, condition, values)

    def _ledger(self, columns: str, condition: str, **values: Any) -> Cursor:
        return self._select(columns, self._schema.ledger, condition, values)

    def _select(self, columns: str, table: str, condition: str, values: dict[str, Any]) -> Cursor:
        sql = f"SELECT {columns} FROM {table} WHERE session_id = :id AND {condition}"
        return self._db.execute(sql, {"id": self._id, "born": self._born, **values})

    def _decode(self, raw: str | None, shape: type[T], what: str) -> T | None:
        try:
            return decode_json(raw, shape) if raw and raw != "null" else None
        except ValueError as error:
            self._gap(f"{what} cannot be read: {error}")
            return None

    def _gap(self, reason: str) -> None:
        if (gap := f"session {self._id}: {reason}") not in self._gaps:
            self._gaps.append(gap)
