"""What a check of a turn reads from the default store."""

from __future__ import annotations

import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from datetime import datetime
from typing import TYPE_CHECKING, Any, TypeVar

from agentcode_usage.access.schema import NEVER, SCHEMA
from agentcode_usage.base.database import Database
from agentcode_usage.base.environment import Clock
from agentcode_usage.base.threads import holding

if TYPE_CHECKING:
    from agentcode_usage.access.model import AgentRecord, Grant, Reservation

T = TypeVar("T")

NAMESAKE = "SELECT body, ordinal FROM agents WHERE agent_name = ? ORDER BY position DESC LIMIT 1"


class SqlReader:
    def __init__(
        self,
        database: Database,
        clock: Clock,
        to_grant: Callable[[str], Grant],
        to_record: Callable[[str], AgentRecord],
        to_reservation: Callable[[str], Reservation],
    ) -> None:
        """The three functions decode the JSON of a row."""
        self._database = database
        self._clock = clock
        self._to_grant, self._to_record, self._to_reservation = to_grant, to_record, to_reservation
        self._reading = threading.RLock()  # or each calling thread would open a connection

    def now(self) -> datetime:
        return self._clock()

    def grants_of(self, agent_id: str) -> list[Grant]:
        return self._bodies(self._to_grant, "grants WHERE agent_id = ?", agent_id)

    def grant(self, grant_id: str) -> Grant | None:
        return next(iter(self._bodies(self._to_grant, "grants WHERE id = ?", grant_id)), None)

    def used(self, grant_id: str) -> int:
        return sum(used for (used,) in self._fetch("SELECT used FROM grants WHERE id = ?", grant_id))

    def record(self, agent_id: str) -> AgentRecord | None:
        return next(iter(self._bodies(self._to_record, "agents WHERE id = ?", agent_id)), None)

    def holder(self, token_hash: str) -> AgentRecord | None:
        return next(iter(self._bodies(self._to_record, "agents WHERE token_hash = ?", token_hash)), None)

    def latest(self, name: str) -> tuple[AgentRecord, int] | None:
        rows = self._fetch(NAMESAKE, name)
        return (self._to_record(rows[0][0]), rows[0][1]) if rows else None

    def has_open_claim(self, agent_id: str, session: str) -> bool:
        query = "SELECT 1 FROM claims WHERE session = ? AND until_ms = ? AND agent_id = ?"
        return bool(self._fetch(query, session, NEVER, agent_id))

    def reservations(self) -> list[Reservation]:
        stored = self._bodies(self._to_reservation, "reservations")
        now = self.now() if stored else None  # a fleet's time costs a round trip
        return [each for each in stored if now and each.expires_at > now]

    def _one_reader(self) -> AbstractContextManager[None]:
        return holding(self._reading, SCHEMA.lock_seconds, "the store is too busy")

    def _bodies(self, decode: Callable[[str], T], source: str, *parameters: object) -> list[T]:
        return [decode(body) for (body,) in self._fetch(f"SELECT body FROM {source}", *parameters)]

    def _fetch(self, query: str, *parameters: object) -> list[Any]:
        with self._one_reader():
            return self._database.fetch(query, parameters) if self._database.exists() else []
