"""A session's timeline. A segment is a series of its requests on one machine that all have the same ownership.

A session has either no segments, and then belongs to no agent, or segments for all its requests.
"""

from collections.abc import Iterable, Iterator

import msgspec
from msgspec import Struct, field

from agentcode_usage.base.database import Connection
from agentcode_usage.budgets.index.accounts import Accounts
from agentcode_usage.budgets.index.members import Members
from agentcode_usage.budgets.index.notes import Note, Notes
from agentcode_usage.budgets.rules import Ownership
from agentcode_usage.history.ledger.schema import identify, pack
from agentcode_usage.history.ledger.tables import among
from agentcode_usage.history.reports.pricing import Tally


class Segment(Struct, array_like=True):
    session: int
    machine: str
    first: int
    last: int
    ownership: Ownership
    tally: Tally = field(default_factory=Tally)
    costliest: int = 0
    missing_rates: dict[str, set[str]] = {}
    """By model, the rates that its requests needed and that it lacks."""

    @property
    def key(self) -> tuple[int, str, int]:
        return self.session, self.machine, self.first


_decode = msgspec.msgpack.Decoder(Segment).decode


class Segments:
    """Adding or removing a segment also changes the accounts and the notes that follow from it."""

    def __init__(self, db: Connection, members: Members, accounts: Accounts, notes: Notes) -> None:
        self._db = db
        self._members = members
        self._accounts = accounts
        self._notes = notes

    def machines(self, session: int) -> list[str]:
        sql, found = "SELECT MIN(machine) FROM segments WHERE session = ? AND machine > ?", [""]
        while machine := self._db.execute(sql, (session, found[-1])).fetchone()[0]:
            found.append(machine)
        return found[1:]

    def latest_before(self, session: int, machine: str, at: int) -> Segment | None:
        """The last one that begins before this time."""
        return next(iter(self._load(session, machine, "first < ? ORDER BY first DESC LIMIT 1", at)), None)

    def owners(self, session: int) -> list[tuple[str, str]]:
        """Each machine and agent that has some of its requests."""
        sql = "SELECT DISTINCT machine, agent FROM segments WHERE session = ? AND agent IS NOT NULL"
        return self._db.execute(sql, (session,)).fetchall()

    def starts(self, sessions: Iterable[int]) -> list[tuple[int, str, int, str | None]]:
        """The session, machine, first time and agent of each segment of these sessions, in that order."""
        sql = "SELECT session, machine, first, agent FROM segments WHERE session IN"
        return sorted(among(self._db, sql, sorted(sessions)))

    def add(self, segment: Segment, harness: str, *, is_logged: bool) -> None:
        agent = segment.ownership.agent
        row = *segment.key, agent, segment.costliest, pack(segment)
        self._db.execute("INSERT INTO segments VALUES (?, ?, ?, ?, ?, ?)", row)
        if agent:
            self._accounts.add(agent, segment.tally)
        for note, trees in self._notes_on(segment, harness, is_logged):
            self._notes.add(identify(segment.key), note, trees)

    def remove_from(self, session: int, machine: str, at: int) -> None:
        for segment in self._load(session, machine, "first >= ?", at):
            self._db.execute("DELETE FROM segments WHERE (session, machine, first) = (?, ?, ?)", segment.key)
            self._notes.remove(identify(segment.key))
            if segment.ownership.agent:
                self._accounts.add(segment.ownership.agent, segment.tally.negated())

    def _notes_on(self, segment: Segment, harness: str, is_logged: bool) -> Iterator[tuple[Note, tuple[str, ...]]]:
        ownership = segment.ownership
        for suspect in ownership.suspects:
            yield Note("suspected", suspect, harness, ownership.session), self._members[suspect].line
        if not ownership.agent:
            return
        owner = self._members[ownership.agent]
        yield Note("disputed", owner.id, harness, ownership.session), ownership.disputed
        for model, rates in segment.missing_rates.items():
            yield Note("unpriced", owner.id, harness, model, rates=" ".join(sorted(rates))), owner.line
        if is_logged:
            yield Note("uses", owner.id, harness, machine=segment.machine, since=owner.created), owner.line

    def _load(self, session: int, machine: str, condition: str, at: int) -> list[Segment]:
        sql = f"SELECT body FROM segments WHERE session = ? AND machine = ? AND {condition}"
        return [_decode(body) for (body,) in self._db.execute(sql, (session, machine, at))]
