"""Reads `sessions.db`: each changed session's listed requests, the sum of its unlisted ones, and what it copied."""

from collections.abc import Iterator
from datetime import datetime
from functools import partial
from pathlib import Path
from sqlite3 import Connection, Cursor
from typing import Any, TypeVar

from msgspec import Struct, ValidationError, convert, field
from msgspec.structs import astuple

from agentcode_usage import DatabaseParser, Request, Session, decode_json
from agentcode_usage.plugins.goose.counts import LEGACY_TITLE, MILLISECONDS_FROM, Counts, Timestamp, instant
from agentcode_usage.plugins.goose.schema import COUNTS, NEVER, SUMS, Schema

T = TypeVar("T")

# Rows made from legacy files have an RFC 3339 `created_at`, which is only the time when the file was made.
_CREATED = "CASE WHEN created_at LIKE '%T%:%' THEN 0 ELSE 0 + strftime('%s', created_at) END"
_SECONDS = f"CAST(created_timestamp / iif(created_timestamp < {MILLISECONDS_FROM}, 1, 1000) AS INTEGER)"
_IS_LISTED = "cost_source IS NOT 'carried_forward'"
_COUNTS = ", ".join(COUNTS)
_TOTALS = ", ".join(f"total({name})" for name in COUNTS)
_SESSION = f"""{_CREATED}, 0 + strftime('%s', updated_at), CAST(coalesce(nullif(name, ''), description) AS TEXT),
    CAST(working_dir AS TEXT), CAST(provider_name AS TEXT), CAST(model_config_json AS TEXT), parent_session_id,
    {", ".join(SUMS)}"""


class Row(Struct, gc=False):
    created: int | None = None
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


class Database(DatabaseParser):
    last_request: int = 0
    last_message: int = 0
    last_update: str = ""
    last_row: str = field(default="", name="witness")
    """The row that was read last. goose reuses no row id, so the database was replaced if this row has changed."""

    def parse(self, db: Connection, path: Path) -> Iterator[Session]:
        schema = Schema(db)
        if self.last_row == self._read_last_row(db, schema):
            # Forks and imports get their messages without a new `updated_at`.
            changed = db.execute(
                f"""SELECT id FROM sessions WHERE updated_at >= ?
                    UNION ALL SELECT session_id FROM {schema.ledger} WHERE id > ?
                    UNION ALL SELECT session_id FROM {schema.messages} WHERE id > ?""",
                [self.last_update, self.last_request, self.last_message],
            )
        else:
            self.last_request = 0
            changed = db.execute(f"SELECT id FROM sessions UNION SELECT session_id FROM {schema.ledger}")
        for (id,) in dict.fromkeys(changed):
            yield _SessionReader(db, schema, id).read(after=self.last_request)
        # A time in the future would hide every change until then.
        self.last_request, self.last_message, self.last_update = db.execute(
            f"""SELECT coalesce((SELECT max(id) FROM {schema.ledger}), 0),
                coalesce((SELECT max(id) FROM {schema.messages}), 0),
                coalesce(min(datetime((SELECT max(updated_at) FROM sessions)), datetime('now')), '')"""
        ).fetchone()
        self.last_row = self._read_last_row(db, schema)

    def _read_last_row(self, db: Connection, schema: Schema) -> str:
        # goose rewrites messages under new ids, so a message is used only where there is no request.
        rows = "* FROM {0.ledger}" if self.last_request else "session_id, role, created_timestamp FROM {0.messages}"
        row = db.execute(f"SELECT {rows.format(schema)} WHERE id = ?", [self.last_request or self.last_message])
        return repr((schema.versions, row.fetchone()))


def _unique_id(id: str, created: int | None) -> str:
    """goose numbers each day's sessions, so an id returns after a deletion, and on every other machine."""
    return f"{id}@{created}" if created else str(id)


class _SessionReader:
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
        return Session(
            self._name,
            requests,
            title=row.title or self._first_prompt(),
            title_rank=LEGACY_TITLE + 1 if row.title else LEGACY_TITLE - 1,
            directory=row.directory,
            parent=self._parent(),
            started_at=instant(started) if started else None,
            last_at=instant(row.updated) if row.updated and self._created else None,
            gaps=self._gaps,
        )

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
        if cost and self._created >= self._schema.costs_since:  # otherwise the cost covers only the later requests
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
        schema, created = self._schema, self._created
        first = self._message_time("min")
        if first is None:  # its sums are committed before its messages, and it has no provider until it is resumed
            return created >= schema.ledger_since or (created >= schema.providers_since and not self._row.provider)
        if first >= created:
            return False
        first_own = self._message_time("min", f"{_SECONDS} >= :created")
        return created >= schema.ledger_since or first_own is None or first_own > schema.ledger_since

    def _time_of_sum(self, first_listed: int | None) -> datetime | None:
        is_unlisted_answer = f"""role = 'assistant' AND {_SECONDS} BETWEEN :created AND :until
            AND coalesce(metadata_json, '') NOT LIKE '%"inputTokens"%'"""
        answered = self._message_time("max", is_unlisted_answer, until=first_listed or NEVER)
        # Once the ledger lists a request, `updated_at` is the time of that request.
        seconds = answered or (first_listed and self._created) or self._row.updated or self._created
        return instant(seconds) if seconds else None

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
            if (self._decode(raw, Metadata, "a prompt") or Metadata()).user_visible:
                blocks = self._decode(content, list[Block], "a prompt") or []
                return next((block.text for block in blocks if block.text), None)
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
