"""The audit trail. It holds no arguments, results or exception text."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Literal, Protocol

from pydantic import AwareDatetime

from agentcode_usage.access.model import Dropped, Kind
from agentcode_usage.access.names import split_reference
from agentcode_usage.access.refusals import Reason
from agentcode_usage.base.audit_events import EventType
from agentcode_usage.base.database import Connection, Database, Schema
from agentcode_usage.base.environment import Clock
from agentcode_usage.base.models import Model
from agentcode_usage.base.times import MILLISECOND, to_ms

Outcome = Literal["succeeded", "failed", "interrupted"]

SCHEMA = Schema(
    "audit",
    [
        """
        CREATE TABLE events (
            position INTEGER PRIMARY KEY AUTOINCREMENT,
            at_ms INTEGER NOT NULL,
            agent TEXT NOT NULL,
            event TEXT NOT NULL,
            kind TEXT,
            body TEXT NOT NULL
        )
        """,
        """
        CREATE INDEX events_by_time ON events (at_ms);
        CREATE INDEX refusals_by_agent ON events (agent, at_ms) WHERE event = 'refused'
        """,
    ],
    lock_seconds=10,
)

_BATCH = 1000
_FOLD_WITHIN = timedelta(hours=1)
_MAX_TARGETS = 20
_PRUNE_EVERY = timedelta(hours=1)
_LONGEST_PAUSE_MS = timedelta(days=7) // MILLISECOND


class AuditEvent(Model):
    """A decision (`allowed`, `refused`), the outcome of an allowed call, or a change to an agent."""

    at: AwareDatetime
    event: EventType
    agent: str
    agent_id: str | None = None
    decision_id: str | None = None
    """Joins an outcome to its decision."""
    kind: Kind | None = None
    domain: str | None = None
    target: str | None = None
    grant_id: str | None = None
    """The grant that paid, or the one that failed."""
    consumed: bool = False
    """Whether a use was spent."""
    reason: Reason | None = None
    detail: str | None = None
    fail_closed: bool = False
    """Refused because something could not be checked."""
    by: str | None = None
    """The agent whose token made a change; None for the owner."""
    granted: tuple[str, ...] = ()
    dropped: tuple[Dropped, ...] = ()
    count: int = 1
    """How many equal refusals this event stands for. `at` and `decision_id` are those of the latest."""
    first_at: AwareDatetime | None = None
    """The time of the first of them, where there are several."""


class AuditSink(Protocol):
    def record(self, event: AuditEvent) -> None:
        """Keep the event, or raise. Called from many threads."""


class MemoryAudit:
    """An `AuditSink` for tests."""

    def __init__(self) -> None:
        self.events: list[AuditEvent] = []

    def record(self, event: AuditEvent) -> None:
        self.events.append(event)


class AuditTrail:
    """The default sink, which can also be read. It drops old events as it writes, in small batches."""

    def __init__(self, database: Database, clock: Clock, keep: timedelta) -> None:
        self._database = database
        self._clock = clock
        self._keep = keep
        self._pruned_at: datetime | None = None

    def record(self, event: AuditEvent) -> None:
        with self._database.write() as db:
            if event.event == "refused":
                event = _fold(db, event)
            row = (to_ms(event.at), event.agent, event.event, event.kind, event.model_dump_json(exclude_defaults=True))
            db.execute("INSERT INTO events (at_ms, agent, event, kind, body) VALUES (?, ?, ?, ?, ?)", row)
            if self._pruned_at is None or abs(event.at - self._pruned_at) >= _PRUNE_EVERY:
                old = f"SELECT position FROM events WHERE at_ms < ? LIMIT {_BATCH}"
                pruned = db.execute(f"DELETE FROM events WHERE position IN ({old})", (self._cutoff(db, event.at),))
                self._pruned_at = event.at if pruned.rowcount < _BATCH else None

    def events(
        self,
        *,
        agent: str | None = None,
        event: EventType | None = None,
        kind: Kind | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        last: int | None = None,
    ) -> Iterator[AuditEvent]:
        """The matching events from `since` to just before `until`, oldest first; with `last`, only that many."""
        if not self._database.exists():
            return
        oldest = self._clock() - self._keep
        name, id_prefix = split_reference(agent) if agent and "#" in agent else (agent, "")
        tests = {
            "at_ms >= ?": to_ms(max(since or oldest, oldest)),
            "at_ms < ?": until and to_ms(until),
            "agent = ?": name,
            "body LIKE ?": f'%"agent_id":"{id_prefix}%' if id_prefix else None,
            "event = ?": event,
            "kind = ?": kind,
        }
        given = {test: value for test, value in tests.items() if value is not None}
        select = f"SELECT position, body FROM events WHERE {' AND '.join(given)}"
        if last is not None:
            yield from reversed(self._page(f"{select} ORDER BY position DESC LIMIT ?", *given.values(), last).values())
            return
        after, next_page = 0, f"{select} AND position > ? ORDER BY position LIMIT {_BATCH}"
        while page := self._page(next_page, *given.values(), after):
            yield from page.values()
            after = max(page)

    def _cutoff(self, db: Connection, now: datetime) -> int:
        """The time before which events may be deleted, found by walking back through the trail.

        A pause of more than a week does not count towards an event's age, since it may be a wrong clock's jump.
        """
        within_a_week = "SELECT MIN(at_ms) FROM events WHERE at_ms >= ? AND at_ms < ?"
        reached, left = to_ms(now), self._keep // MILLISECOND
        while left > 0:
            (earlier,) = db.execute(within_a_week, (reached - _LONGEST_PAUSE_MS, reached)).fetchone()
            if earlier is None:
                (earlier,) = db.execute("SELECT MAX(at_ms) FROM events WHERE at_ms < ?", (reached,)).fetchone()
                if earlier is None:
                    return reached
            else:
                left -= reached - earlier
            reached = earlier
        return reached - left

    def _page(self, query: str, *parameters: object) -> dict[int, AuditEvent]:
        with self._database.read() as db:
            return {position: AuditEvent.model_validate_json(body) for position, body in db.execute(query, parameters)}


def _fold(db: Connection, refusal: AuditEvent) -> AuditEvent:
    """Delete an equal refusal of the last hour, and return one event for both, so that retries take no room."""
    start = refusal.at - _FOLD_WITHIN
    rows = db.execute(
        "SELECT position, body FROM events WHERE event = 'refused' AND agent = ? AND at_ms BETWEEN ? AND ? "
        "ORDER BY at_ms DESC LIMIT 200",
        (refusal.agent, to_ms(start), to_ms(refusal.at + _FOLD_WITHIN)),  # another thread's may be a little later
    )
    stored = [(position, AuditEvent.model_validate_json(body)) for position, body in rows]
    recent = {_identity(old): (position, old) for position, old in stored if (old.first_at or old.at) > start}
    if _identity(refusal) not in recent and len(recent) >= _MAX_TARGETS:  # an agent can make up names without end
        refusal = refusal.model_copy(update={"target": None})
    if _identity(refusal) not in recent:
        return refusal
    position, old = recent[_identity(refusal)]
    db.execute("DELETE FROM events WHERE position = ?", (position,))
    times = (old.first_at or old.at, old.at, refusal.at)
    return refusal.model_copy(update={"count": old.count + refusal.count, "first_at": min(times), "at": max(times)})


def _identity(event: AuditEvent) -> str:
    return event.model_dump_json(exclude={"at", "decision_id", "count", "first_at"})
