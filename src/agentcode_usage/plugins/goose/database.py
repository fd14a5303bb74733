"""Finds the sessions of `sessions.db` that changed since the last scan."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from agentcode_usage import DatabaseParser, Session
from agentcode_usage.plugins.goose.schema import Schema
from agentcode_usage.plugins.goose.session import read_session

if TYPE_CHECKING:
    from sqlite3 import Connection


class Database(DatabaseParser):
    last_request: int = 0
    last_message: int = 0
    last_update: str = ""
    witness: str = ""
    """What stood at those ids. While it still does, this is the database that was read, and goose reuses no row id."""

    def parse(self, db: Connection, path: Path) -> Iterator[Session]:
        schema = Schema(db)
        is_known = self.witness == self._witness(db, schema)
        for id in self._changed(db, schema) if is_known else _all_sessions(db, schema):
            yield read_session(db, schema, id, after=self.last_request if is_known else 0)
        # A time in the future would hide every change until then.
        self.last_request, self.last_message, self.last_update = db.execute(
            f"""SELECT coalesce((SELECT max(id) FROM {schema.ledger}), 0),
                coalesce((SELECT max(id) FROM {schema.messages}), 0),
                coalesce(min(datetime((SELECT max(updated_at) FROM sessions)), datetime('now')), '')"""
        ).fetchone()
        self.witness = self._witness(db, schema)

    def _witness(self, db: Connection, schema: Schema) -> str:
        if self.last_request:  # messages are rewritten under new ids, so they are second best
            row = db.execute(f"SELECT * FROM {schema.ledger} WHERE id = ?", [self.last_request])
        else:
            row = db.execute(
                f"SELECT session_id, role, created_timestamp FROM {schema.messages} WHERE id = ?", [self.last_message]
            )
        return repr((schema.versions, row.fetchone()))

    def _changed(self, db: Connection, schema: Schema) -> set[str]:
        # Forks and imports get their messages without a new `updated_at`.
        rows = db.execute(
            f"""SELECT id FROM sessions WHERE updated_at >= ?
                UNION ALL SELECT session_id FROM {schema.ledger} WHERE id > ?
                UNION ALL SELECT session_id FROM {schema.messages} WHERE id > ?""",
            [self.last_update, self.last_request, self.last_message],
        )
        return {id for (id,) in rows}


def _all_sessions(db: Connection, schema: Schema) -> list[str]:
    return [id for (id,) in db.execute(f"SELECT id FROM sessions UNION SELECT session_id FROM {schema.ledger}")]
