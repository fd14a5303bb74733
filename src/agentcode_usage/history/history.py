"""`History`: scanning, reports, export and import over one ledger."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, BinaryIO

from agentcode_usage.config import Config
from agentcode_usage.environment import Environment
from agentcode_usage.errors import InputError, StoreNotWritableError
from agentcode_usage.history.ledger import rollup
from agentcode_usage.history.ledger.schema import Gap, Profile
from agentcode_usage.history.ledger.tables import load_bodies
from agentcode_usage.history.prices import PriceBook, Schedule
from agentcode_usage.history.reports.lineage import Attribution, plugin_label
from agentcode_usage.history.reports.pricing import schedules_of
from agentcode_usage.history.reports.query import Query
from agentcode_usage.history.reports.summary import summarise
from agentcode_usage.history.scan.scanner import Progress, Scanner
from agentcode_usage.registry import Registry
from agentcode_usage.storage import Connection, Database, SqliteDatabase

if TYPE_CHECKING:
    from agentcode_usage.history.reports.results import Report, SessionUsage
    from agentcode_usage.history.scan.survey import Place


class History:
    def __init__(self, environment: Environment, config: Config, registry: Registry, ledger: SqliteDatabase) -> None:
        self._environment = environment
        self._config = config
        self._registry = registry
        self._ledger = ledger
        self._stand_in: SqliteDatabase | None = None
        self._passing_gaps: list[Gap] = []
        self._notes: list[str] = []
        self.prices = PriceBook(environment, config.prices)
        self.places: list[Place] = []
        """Where the latest scan looked."""

    def scan(self, progress: Progress | None = None, cancel: threading.Event | None = None) -> None:
        """Read what is new. A scan that is cancelled or killed keeps what it stored, and the next goes on."""
        scanner = Scanner(self._environment, self._config, self._registry, progress, cancel)
        try:
            found = scanner.scan(self._ledger, self._ledger.path.with_name("scan.lock"))
            self._stand_in, self._notes = None, []
        except StoreNotWritableError as error:
            stand_in = self._stand_in or self._ledger.temporary_copy()
            found = scanner.scan(stand_in, stand_in.path.with_name("scan.lock"))
            self._stand_in, self._notes = stand_in, [f"{error}; what is new is counted, but not kept"]
        self._passing_gaps, self.places = found.gaps, found.places

    def report(self, query: Query, attribution: Attribution = plugin_label) -> Report:
        with self._view(query) as (db, profiles, schedules, gaps):
            report = summarise(db, query, profiles, schedules, gaps, attribution)
        report.notes = list(self._notes)
        return report

    def sessions(self, query: Query, attribution: Attribution = plugin_label) -> list[SessionUsage]:
        from agentcode_usage.history.reports.sessions import SessionLister

        with self._view(query) as view:
            return SessionLister(*view, attribution).select(query)

    def export(self) -> Iterator[bytes]:
        """The whole ledger as lines of JSON."""
        from agentcode_usage.history.transfer import export_ledger

        with self._current.read() as db:
            yield from export_ledger(db)

    def import_(self, *files: BinaryIO) -> int:
        """Merge exports, all or nothing. Returns how many requests and sums were new."""
        from agentcode_usage.history.transfer import import_ledger

        with self._ledger.write() as db:
            return sum(import_ledger(db, file) for file in files)

    @property
    def _current(self) -> Database:
        return self._stand_in or self._ledger

    @contextmanager
    def _view(self, query: Query) -> Iterator[tuple[Connection, dict[int, Profile], dict[int, Schedule], list[Gap]]]:
        """One consistent view of the ledger, whose rollup is fine enough for the prices that apply."""
        ledger = self._current
        while True:
            with ledger.read() as db:
                profiles = load_bodies(db, "profiles", Profile)
                self._check_harnesses(query, {profile.harness for profile in profiles.values()})
                schedules = schedules_of(self.prices, profiles)
                needed = {tokens for schedule in schedules.values() for tokens in schedule.thresholds}
                if needed <= set(rollup.load_thresholds(db)):
                    yield db, profiles, schedules, [*load_bodies(db, "gaps", Gap).values(), *self._passing_gaps]
                    return
            with ledger.write() as db:
                rollup.rebuild(db, needed)

    def _check_harnesses(self, query: Query, stored: set[str]) -> None:
        """A misspelt harness must not look like one that spent nothing."""
        known = {*stored, *self._registry.implementing("usage"), *self._registry.failures()}
        if unknown := query.filters.get("harness", set()) - known:
            raise InputError(f"there is no harness {min(unknown)!r}; try one of {', '.join(sorted(known))}")
