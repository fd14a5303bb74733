"""Reads what is new in OpenCode's database. It touches only the tables of sessions and messages."""

import time
from collections.abc import Iterator
from pathlib import Path
from sqlite3 import Connection

from msgspec import field

from agentcode_usage import AgentcodeError, DatabaseParser, Session, decode_json, from_ms
from agentcode_usage.plugins.opencode.messages import Message

HELD_MESSAGES = 2000
STORED_TITLE = 1  # This ranks above a title in the JSON store, which OpenCode no longer updates.

_MESSAGES = "SELECT rowid, id, session_id, CAST(data AS BLOB) FROM message"


class Database(DatabaseParser):
    """No index covers the time at which a message changed, so new rows are found by number and open ones remembered."""

    checkpoints: list[tuple[int, str]] = field(default_factory=list, name="landmarks")
    """The last row and some earlier ones. A deletion frees row numbers, so reading resumes at one that is unchanged."""
    unfinished: list[int] = []
    last_update: int = 0

    def parse(self, db: Connection, path: Path) -> Iterator[Session]:
        tables = {name for (name,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}
        if not tables >= {"session", "message"}:
            raise AgentcodeError("it has no tables of OpenCode sessions and messages")
        last = next((row for row, content in self.checkpoints if _checkpoint(db, row) == (row, content)), 0)
        yield from self._read_messages(db, last)
        newest = 0
        changed = "SELECT id, CAST(time_updated AS INTEGER) AS at FROM session WHERE at >= ?"
        for id, updated in db.execute(changed, [self.last_update if last else 0]):
            newest = max(newest, updated)
            session = _session(db, id)
            if "session_message" in tables and _has_only_new_messages(db, id):
                session.gaps.append(f"session {id}: its answers are in session_message, whose format is not known")
            yield session
        # A time in the future would hide every change until then.
        self.last_update = min(newest or self.last_update, int(time.time() * 1000))
        end = db.execute("SELECT coalesce(max(rowid), 0) FROM message").fetchone()[0]
        self.checkpoints = list(filter(None, (_checkpoint(db, end - back) for back in (0, 16, 256, 4096))))

    def _read_messages(self, db: Connection, last: int) -> Iterator[Session]:
        reopened = ", ".join(str(row) for row in self.unfinished if row <= last)
        rows = db.execute(f"{_MESSAGES} WHERE rowid IN ({reopened}) UNION ALL {_MESSAGES} WHERE rowid > ?", [last])
        self.unfinished = []
        while part := rows.fetchmany(HELD_MESSAGES):
            sessions = {id: _session(db, id) for id in {row[2] for row in part}}
            for row, id, session_id, data in part:
                try:
                    message = decode_json(data or b"", Message)
                    if message.is_unfinished:
                        self.unfinished.append(row)
                    sessions[session_id].requests += message.requests()
                except ValueError as error:
                    sessions[session_id].gaps.append(f"message {id}: {error}")
            yield from sessions.values()


def _checkpoint(db: Connection, row: int) -> tuple[int, str] | None:
    sql = "SELECT rowid, printf('%s %s', id, time_updated) FROM message WHERE rowid <= ? ORDER BY rowid DESC LIMIT 1"
    return next(db.execute(sql, [row]), None)


def _session(db: Connection, id: str) -> Session:
    session = Session(str(id))
    columns = "CAST(title AS TEXT), CAST(directory AS TEXT), CAST(parent_id AS TEXT), time_created, time_updated"
    if row := db.execute(f"SELECT {columns} FROM session WHERE id = ?", [id]).fetchone():
        session.title, session.directory, session.parent = row[:3]
        session.title_rank = STORED_TITLE
        try:
            session.started_at, session.last_at = from_ms(row[3]), from_ms(row[4])
        except (TypeError, OverflowError):
            session.gaps.append(f"session {session.id}: its times are impossible")
    return session


def _has_only_new_messages(db: Connection, id: str) -> bool:
    sql = """SELECT NOT EXISTS (SELECT 1 FROM message WHERE session_id = :id)
        AND EXISTS (SELECT 1 FROM session_message WHERE session_id = :id AND type = 'assistant')"""
    return bool(db.execute(sql, {"id": id}).fetchone()[0])
