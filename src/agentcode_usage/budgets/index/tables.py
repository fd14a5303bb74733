"""The index's tables within one transaction, and the rules applied to them."""

from collections.abc import Iterator

from agentcode_usage.base.database import Connection
from agentcode_usage.budgets.index.accounts import Accounts
from agentcode_usage.budgets.index.gaps import GapSpans
from agentcode_usage.budgets.index.members import Members
from agentcode_usage.budgets.index.notes import Notes
from agentcode_usage.budgets.index.segments import Segments
from agentcode_usage.budgets.index.sessions import IndexedSession, Sessions
from agentcode_usage.budgets.rules import ROUNDING_MS, Holder, Ownership, Rules
from agentcode_usage.history.ledger.schema import identify


class Tables:
    def __init__(self, db: Connection, machine: str) -> None:
        self.machine = machine
        """This machine's name."""
        self.members = Members(db)
        self.sessions = Sessions(db)
        self.gaps = GapSpans(db)
        self.notes = Notes(db)
        self.accounts = Accounts(db, self.members)
        self.segments = Segments(db, self.members, self.accounts, self.notes)

    def rules(self, session: IndexedSession, machine: str, since: int, until: int) -> Rules:
        """For the session's requests on that machine from `since` to `until`."""
        targets = session.targets

        def holder_above(at: int) -> Holder | None:
            holders = (self._holder(identify(targets.harness, id), machine, at) for id in reversed(targets.ids[:-1]))
            return next(filter(None, holders), None)

        bindings = self.members.bindings_on(targets.all(), since, until + ROUNDING_MS)
        return Rules(targets, machine, bindings, self.members.__getitem__, holder_above)

    def possible_owners(
        self, session: IndexedSession, machine: str, since: int, until: int
    ) -> Iterator[tuple[int, Ownership]]:
        """Whose a request of the session would be at `since`, and at each time up to `until` when that can change."""
        rules, holder = self.rules(session, machine, since, until), self._holder(session.id, machine, since)
        for at in (since, *(at for at in rules.changes if since < at <= until)):
            ownership = rules.ownership(at, holder)
            yield at, ownership
            holder = ownership.holder

    def _holder(self, session: int, machine: str, at: int) -> Holder | None:
        segment = self.segments.latest_before(session, machine, at + 1)
        return segment.ownership.holder if segment else None
