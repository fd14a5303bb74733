"""Reads what is new in OpenCode's database. It touches only the tables of sessions and messages."""

from __future__ import annotations

import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from agentcode_usage import AgentcodeError, DatabaseParser, Session, decode_json, from_ms
from agentcode_usage.plugins.opencode.messages import Message

if TYPE_CHECKING:
    from sqlite3 import Connection

HELD_MESSAGES = 2000
STORED_TITLE = 1  # above that of the JSON store, which stays behind as it was

_MESSAGES = "SELECT rowid, id, session_id, CAST(data AS BLOB) FROM message"


class Database(DatabaseParser):
    """No index covers the time at which a message changed, so new rows are found by number and open ones remembered."""

    landmarks: list[tuple[int, str]] = []
    """The last row and ever earlier ones. A deletion frees row numbers, so reading resumes at one that still stands."""
    unfinished: list[int] = []
    last_update: int = 0

    def parse(self, db: Connection, path: Path) -> Iterator[Session]:
        tables = {name for (name,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}
        if not tables >= {"session", "message"}:
            raise AgentcodeError("it has no tables of OpenCode sessions and messages")
        last = next((row for row, content in self.landmarks if _landmark(db, row) == (row, content)), 0)
        yield from self._read_messages(db, last)
        newest = 0
        changed = "SELECT id, CAST(time_updated AS INTEGER) AS at FROM session WHERE at >= ?"
        for id, updated in db.execute(changed, [self.last_update if last else 0]):
            newest = max(newest, updated)
            session = _described(db, Session(str(id)))
            if "session_message" in tables and _has_only_new_messages(db, id):
                session.gaps.append(f"session {id}: its answers are in session_message, whose format is not known")
            yield session
        # A time in the future would hide every change until then.
        self.last_update = min(newest or self.last_update, int(time.time() * 1000))
        end = db.execute("SELECT coalesce(max(rowid), 0) FROM message").fetchone()[0]
        self.landmarks = list(filter(None, (_landmark(db, end - back) for back in (0, 16, 256, 4096))))

    def _read_messages(self, db: Connection, last: int) -> Iterator[Session]:
        reopened = ", ".join(str(row) for row in self.unfinished if row <= last)
        rows = db.execute(f"{_MESSAGES} WHERE rowid IN ({reopened}) UNION ALL {_MESSAGES} WHERE rowid > ?", [last])
        self.unfinished = []
        sessions: dict[str, Session] = {}
        for number, (row, id, session_id, data) in enumerate(rows, 1):
            session = sessions.get(session_id) or sessions.setdefault(session_id, Session(str(session_id)))
            try:
                message = decode_json(data or b"", Message)
                if message.is_unfinished:
                    self.unfinished.append(row)
                session.requests += message.requests()
            except ValueError as error:
                session.gaps.append(f"message {id}: {error}")
            if number % HELD_MESSAGES == 0:
                yield from (_described(db, session) for session in sessions.values())
                sessions = {}
        yield from (_described(db, session) for session in sessions.values())


def _landmark(db: Connection, row: int) -> tuple[int, str] | None:
    sql = "SELECT rowid, printf('%s %s', id, time_updated) FROM message WHERE rowid <= ? ORDER BY rowid DESC LIMIT 1"
    landmark: tuple[int, str] | None = db.execute(sql, [row]).fetchone()
    return landmark


def _described(db: Connection, session: Session) -> Session:
    columns = "CAST(title AS TEXT), CAST(directory AS TEXT), CAST(parent_id AS TEXT), time_created, time_updated"
    if row := db.execute(f"SELECT {columns} FROM session WHERE id = ?", [session.id]).fetchone():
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
