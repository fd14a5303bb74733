"""Decides for each scan of a host whether to look at every file, or only at those that the system reports."""

from __future__ import annotations

import math
import os
import threading
import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from agentcode_usage.base.database import Database
from agentcode_usage.base.errors import StoreError
from agentcode_usage.history.ledger import feed
from agentcode_usage.history.scan.listing import Candidates, list_all
from agentcode_usage.history.sources.base import Source

if TYPE_CHECKING:
    from agentcode_usage.history.scan.watched import WatchedListings

SCANS_BEFORE_WATCHING = 2  # no command that ends at once makes more
FILES_WORTH_WATCHING = 50
FULL_LOOK_SECONDS = 600


class Tracker:
    """It belongs to one ledger, and any thread may use it."""

    def __init__(self) -> None:
        self._pid = os.getpid()
        self._lock = threading.Lock()
        self._watched: WatchedListings | None = None
        self._started_at = -math.inf
        self._cursor: feed.Cursor | None = None
        self._large_scans = 0

    def catch_up(self, ledger: Database) -> None:
        """Begin a scan. Its candidates will include every file that has changed before this call."""
        self._leave_parent()
        if self._large_scans < SCANS_BEFORE_WATCHING:
            return
        with self._holding():
            is_due = time.monotonic() > self._started_at + FULL_LOOK_SECONDS
            if is_due or (self._watched and not (self._watched.catch_up() and self._is_same_ledger(ledger))):
                self._start_watching(ledger)

    def candidates(self, harness: str, sources: Sequence[Source]) -> Candidates:
        with suppress(Exception), self._holding():  # a fault of the source itself comes again below
            if self._watched:
                return self._watched.candidates(harness, sources)
        return list_all(harness, sources)

    def settle(self, found: Iterable[Candidates], unsettled: Collection[str], cursor: feed.Cursor | None) -> None:
        """End a scan, which saw that the ledger at `cursor` has all its candidates but those that are `unsettled`."""
        with self._lock:
            logs = 0
            for each in found:
                if each.settle:
                    each.settle(unsettled)
                logs += sum(place.files for place in each.listing.places.values())
            self._large_scans += logs >= FILES_WORTH_WATCHING
            if cursor and self._cursor:
                self._cursor = max(cursor, self._cursor)

    def close(self) -> None:
        self._leave_parent()
        with self._lock:
            self._stop_watching()

    def _leave_parent(self) -> None:
        """After a fork, each process would take changes from the other's queue, and the lock may be held for ever."""
        if self._pid != os.getpid():
            self._lock, self._watched, self._started_at, self._large_scans = threading.Lock(), None, -math.inf, 0
            self._pid = os.getpid()

    @contextmanager
    def _holding(self) -> Iterator[None]:
        with self._lock:
            try:
                yield
            except BaseException:
                self._stop_watching()  # changes may have been taken from the queue and not noted
                raise

    def _is_same_ledger(self, ledger: Database) -> bool:
        """One that was restored from a backup lacks files that have not changed since."""
        with ledger.read() as db:
            changes = feed.read(db, self._cursor)
        self._cursor = changes.cursor
        return changes.since is not None

    def _stop_watching(self) -> None:
        watched, self._watched = self._watched, None
        if watched:
            watched.close()

    def _start_watching(self, ledger: Database) -> None:
        self._stop_watching()
        self._started_at = time.monotonic()
        with suppress(ImportError, OSError, StoreError):  # only Linux has the library, and a user has few queues
            from agentcode_usage.history.scan.watched import WatchedListings

            feed.start(ledger)
            with ledger.read() as db:
                self._cursor = feed.read(db, None).cursor
            self._watched = WatchedListings()
