"""Finds the sessions that a link or a claim can apply to, by their targets and their last activity."""

import msgspec
from msgspec import Struct

from agentcode_usage.base.database import Connection
from agentcode_usage.budgets.rules import ROUNDING_MS
from agentcode_usage.budgets.targets import SessionTargets
from agentcode_usage.history.ledger.schema import pack

_decode = msgspec.msgpack.Decoder(SessionTargets).decode


class IndexedSession(Struct, frozen=True):
    id: int
    """Its id in the ledger."""
    last: int
    targets: SessionTargets


class Sessions:
    def __init__(self, db: Connection) -> None:
        self._db = db

    def get(self, id: int) -> IndexedSession | None:
        row = self._db.execute("SELECT last, body FROM sessions WHERE id = ?", (id,)).fetchone()
        return IndexedSession(id, row[0], _decode(row[1])) if row else None

    def save(self, session: IndexedSession, before: IndexedSession | None) -> None:
        self._db.execute("REPLACE INTO sessions VALUES (?, ?, ?)", (session.id, session.last, pack(session.targets)))
        if before:
            self._db.executemany("DELETE FROM targets WHERE (target, last, session) = (?, ?, ?)", _rows(before))
        self._db.executemany("INSERT INTO targets VALUES (?, ?, ?)", _rows(session))

    def active_since(self, target: int, since: int) -> list[int]:
        sql = "SELECT session FROM targets WHERE target = ? AND last >= ?"
        return [id for (id,) in self._db.execute(sql, (target, since - ROUNDING_MS - 1))]

    def has(self, target: int) -> bool:
        return bool(self._db.execute("SELECT 1 FROM targets WHERE target = ? LIMIT 1", (target,)).fetchone())


def _rows(session: IndexedSession) -> list[tuple[int, int, int]]:
    return [(target, session.last, session.id) for target in session.targets.all()]
