"""Chooses the ledger that a scan writes and a report reads: this machine's, a temporary copy of it, or the fleet's."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Protocol

from agentcode_usage.base.database import Connection, Database
from agentcode_usage.base.errors import StoreError, StoreNotWritableError
from agentcode_usage.base.sqlite import SqliteDatabase
from agentcode_usage.history.ledger.decisions import Decision, Forgetting
from agentcode_usage.history.ledger.open_gaps import open_gaps
from agentcode_usage.history.ledger.schema import StoredGap
from agentcode_usage.history.ledger.tables import load_bodies


class SharedLedger(Protocol):
    """What history asks of a fleet. `fleet/sync.py` implements it."""

    ledger: Database

    def contribute(self, scan_gaps: list[StoredGap] | None, cancel: threading.Event | None = None) -> None: ...
    def load_gaps(self, shared: Connection) -> list[StoredGap]: ...
    def retire(self, machine: str) -> int: ...


class Ledgers:
    def __init__(self, own: SqliteDatabase, fleet: SharedLedger | None) -> None:
        self.own = own
        self.fleet = fleet
        self.notes: list[str] = []
        self._copy: SqliteDatabase | None = None
        self._scan_gaps: list[StoredGap] | None = None

    @property
    def local(self) -> SqliteDatabase:
        """This machine's ledger or, while that cannot be written, its temporary copy."""
        return self._copy or self.own

    @property
    def whole(self) -> Database:
        """The fleet's ledger if there is one, or else this machine's."""
        return self.fleet.ledger if self.fleet else self.local

    def update(self, scan: Callable[[SqliteDatabase], list[StoredGap]]) -> None:
        """Run a scan. It returns the gaps that are not stored, because each scan looks for them again."""
        try:
            self._scan_gaps, self._copy, self.notes = scan(self.own), None, []
        except StoreNotWritableError as error:
            copy = self._copy or self.own.temporary_copy()
            try:
                self._scan_gaps = scan(copy)
            except StoreNotWritableError:
                raise error from None  # the user knows nothing of the copy
            self._copy, self.notes = copy, [f"{error}; what is new is counted, but not kept"]

    def load_local_gaps(self, db: Connection) -> list[StoredGap]:
        return open_gaps(db, [*load_bodies(db, "gaps", StoredGap).values(), *(self._scan_gaps or ())])

    @contextmanager
    def read_whole(self) -> Iterator[tuple[Connection, list[StoredGap]]]:
        """The whole ledger, with all that this machine has stored, and its open gaps."""
        self.contribute()
        with self.whole.read() as db:
            yield db, self.load_gaps(db)

    def load_gaps(self, whole: Connection) -> list[StoredGap]:
        return self.fleet.load_gaps(whole) if self.fleet else self.load_local_gaps(whole)

    def contribute(self, cancel: threading.Event | None = None) -> None:
        """Send the fleet what it lacks of this machine, or raise `StoreError`."""
        if self.fleet and self._copy:
            raise StoreError("a ledger that cannot be written cannot contribute")
        if self.fleet:
            self.fleet.contribute(self._scan_gaps, cancel)

    def try_to_contribute(self, cancel: threading.Event | None = None) -> None:
        with suppress(StoreError):  # the next report tries again, and names the cause
            self.contribute(cancel)


def store_decisions(ledger: SqliteDatabase, decisions: list[Decision]) -> None:
    from agentcode_usage.history.ledger.batch import Batch
    from agentcode_usage.history.ledger.merge import merge

    with ledger.write() as db:
        merge(db, Batch(decisions=decisions))
    if any(isinstance(decision, Forgetting) for decision in decisions):
        ledger.erase_deleted_content()
