"""`History`: scanning, reports, export and import over this machine's ledger, and its fleet's."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, BinaryIO, TypeVar

from msgspec.structs import replace

from agentcode_usage.config import Config
from agentcode_usage.environment import Environment
from agentcode_usage.errors import InputError, StoreError, StoreNotWritableError
from agentcode_usage.history.ledger import rollup
from agentcode_usage.history.ledger.schema import STORE, Gap, Profile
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

T = TypeVar("T")

View = tuple[Connection, dict[int, Profile], dict[int, Schedule], list[Gap]]

_LOCAL_ONLY = (
    "This report is local only: it lacks the fleet's other machines. Nothing is lost; this one catches up later."
)


class History:
    def __init__(
        self,
        environment: Environment,
        config: Config,
        registry: Registry,
        ledger: SqliteDatabase,
        shared: Database | None = None,
    ) -> None:
        self._environment = environment
        self._config = config
        self._registry = registry
        self._ledger = ledger
        self._stand_in: SqliteDatabase | None = None
        self._fleet = None
        if shared:
            from agentcode_usage.history.fleet import Fleet

            self._fleet = Fleet(ledger, shared, config.machine_name)
        self._passing_gaps: list[Gap] | None = None
        self._notes: list[str] = []
        self.prices = PriceBook(environment, config.prices)
        self.places: list[Place] = []
        """Where the latest scan looked."""

    def scan(
        self, progress: Progress | None = None, cancel: threading.Event | None = None, *, may_fork: bool = False
    ) -> None:
        """Read what is new. A scan that is cancelled or killed keeps what it stored, and the next goes on.

        Workers start sooner if they `may_fork`, but inherit the program's signal handlers and open files.
        """
        setting = (self._environment, self._config, self._registry)
        scanner = Scanner(*setting, progress, cancel, may_fork=may_fork, meanwhile=self.prices.prepare)
        try:
            found = scanner.scan(self._ledger, self._ledger.path.with_name("scan.lock"))
            self._stand_in, self._notes = None, []
        except StoreNotWritableError as error:
            stand_in = self._stand_in or self._ledger.temporary_copy()
            try:
                found = scanner.scan(stand_in, stand_in.path.with_name("scan.lock"))
            except StoreNotWritableError:
                raise error from None  # the user knows nothing of the copy
            self._stand_in, self._notes = stand_in, [f"{error}; what is new is counted, but not kept"]
        self._passing_gaps, self.places = found.gaps, found.places
        self._try_to_contribute(cancel)

    def report(self, query: Query, attribution: Attribution = plugin_label) -> Report:
        report, notes = self._answer(
            query, attribution, lambda view, names: summarise(view[0], query, *view[1:], names)
        )
        report.notes = [*self._notes, *notes]
        return report

    def sessions(self, query: Query, attribution: Attribution = plugin_label) -> list[SessionUsage]:
        from agentcode_usage.history.reports.sessions import SessionLister

        return self._answer(query, attribution, lambda view, names: SessionLister(*view, names).select(query))[0]

    def export(self) -> Iterator[bytes]:
        """This machine's whole ledger as lines of JSON."""
        from agentcode_usage.history.transfer import export_ledger

        with self._current.read() as db:
            yield from export_ledger(db)

    def import_(self, *files: BinaryIO) -> int:
        """Merge exports, all or nothing. Returns how many requests and sums were new."""
        from agentcode_usage.history.transfer import import_ledger

        with self._ledger.write() as db:
            new = sum(import_ledger(db, file) for file in files)
        self._try_to_contribute()
        return new

    def retire(self, machine: str) -> int:
        """Drop the gaps of a machine that has left the fleet, and keep its requests. Returns how many were dropped."""
        if not self._fleet:
            raise InputError("only a fleet has machines to retire, and no `store` is set")
        return self._fleet.retire(machine)

    @property
    def _current(self) -> Database:
        return self._stand_in or self._ledger

    def _try_to_contribute(self, cancel: threading.Event | None = None) -> None:
        if self._fleet and not self._stand_in:
            with suppress(StoreError):  # a report tries again, and tells
                self._fleet.contribute(self._passing_gaps, cancel)

    def _answer(
        self, query: Query, attribution: Attribution, ask: Callable[[View, Attribution], T]
    ) -> tuple[T, list[str]]:
        """The answer of the fleet's ledger if there is one to be had, else of this machine's. With its notes."""

        def locally(attribution: Attribution, *gaps: Gap) -> T:
            def load_gaps(db: Connection) -> list[Gap]:
                return [*load_bodies(db, "gaps", Gap).values(), *(self._passing_gaps or ()), *gaps]

            with self._view(self._current, query, load_gaps, is_whole=not gaps) as view:
                return ask(view, attribution)

        if not self._fleet:
            return locally(attribution), []
        try:
            if self._stand_in:
                raise StoreError("a ledger that cannot be written cannot contribute")
            self._fleet.contribute(self._passing_gaps)
            with self._view(self._fleet.ledger, query, self._fleet.load_gaps, is_whole=True) as view:
                return ask(view, attribution), []
        except StoreError as error:
            away = Gap(STORE, [str(error).removeprefix(f"{STORE}: ")])
        try:
            return locally(attribution, away), [_LOCAL_ONLY]
        except StoreError:  # the agents are on the server too
            return locally(plugin_label, away), [_LOCAL_ONLY, "Agents are known only by their harnesses' labels."]

    @contextmanager
    def _view(
        self, ledger: Database, query: Query, load_gaps: Callable[[Connection], list[Gap]], *, is_whole: bool
    ) -> Iterator[View]:
        """One consistent view of a ledger, whose rollup is fine enough for the prices that apply."""
        while True:
            with ledger.read() as db:
                profiles = load_bodies(db, "profiles", Profile)
                if query.mentions("machine"):
                    here = self._config.machine_name
                    profiles = {id: replace(p, machine=p.machine or here) for id, p in profiles.items()}
                if is_whole:
                    self._check_names(query, list(profiles.values()))
                schedules = schedules_of(self.prices, profiles)
                needed = {tokens for schedule in schedules.values() for tokens in schedule.thresholds}
                if needed <= set(rollup.load_thresholds(db)):
                    yield db, profiles, schedules, load_gaps(db)
                    return
            with ledger.write() as db:
                if not needed <= set(rollup.load_thresholds(db)):  # another may have been first
                    rollup.rebuild(db, needed)

    def _check_names(self, query: Query, profiles: list[Profile]) -> None:
        """A misspelt harness or machine must not look like one that spent nothing."""

        def check(key: str, known: set[str]) -> None:
            if unknown := query.filters[key] - known:
                raise InputError(f"there is no {key} {min(unknown)!r}; try one of {', '.join(sorted(known))}")

        if "harness" in query.filters:
            installed = {*self._registry.implementing("usage"), *self._registry.failures()}
            check("harness", installed | {profile.harness for profile in profiles})
        if "machine" in query.filters:
            check("machine", {self._config.machine_name, *(p.machine for p in profiles if p.machine)})
