"""Finds the sessions of `sessions.db` that changed since the last scan."""

from collections.abc import Iterator
from pathlib import Path
from sqlite3 import Connection
from typing import Any, Self

from agentcode_usage import DatabaseParser, Session
from agentcode_usage.plugins.goose.schema import Schema
from agentcode_usage.plugins.goose.session import SessionReader


class Database(DatabaseParser):
    last_request: int = 0
    last_message: int = 0
    last_update: str = ""
    last_row: str = ""
    """The row that was read last. goose reuses no row id, so the database was replaced if this row has changed."""
    part: list[Any] = []
    """In a parser from `split`, the ids of the only sessions to read."""

    def parse(self, db: Connection, path: Path) -> Iterator[Session]:
        schema = Schema(db)
        for id in self.part or self._changed_sessions(db, schema):
            yield SessionReader(db, schema, id).read(after=self.last_request)
        if not self.part:
            self._note_end(db, schema)

    def split(self, db: Connection, count: int) -> list[Self]:
        schema = Schema(db)
        ids = self._changed_sessions(db, schema)
        self._note_end(db, schema)
        return [type(self)(part=ids[index::count]) for index in range(min(count, len(ids)))]

    def _changed_sessions(self, db: Connection, schema: Schema) -> list[Any]:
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
        return [id for (id,) in dict.fromkeys(changed)]

    def _note_end(self, db: Connection, schema: Schema) -> None:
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
