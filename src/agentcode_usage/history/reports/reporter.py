"""Answers a query from the fleet's ledger where there is one, and otherwise from this machine's."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, TypeVar

from msgspec.structs import replace

from agentcode_usage.base.database import Database
from agentcode_usage.base.errors import InputError, StoreError
from agentcode_usage.history.ledger import rollup
from agentcode_usage.history.ledger.schema import STORE, Profile, StoredGap
from agentcode_usage.history.ledger.tables import load_bodies
from agentcode_usage.history.ledgers import Ledgers
from agentcode_usage.history.prices.book import PriceBook
from agentcode_usage.history.reports.lineage import Attribution, plugin_label
from agentcode_usage.history.reports.pricing import schedules_of
from agentcode_usage.history.reports.query import Query
from agentcode_usage.history.reports.results import Report, SessionUsage
from agentcode_usage.history.reports.summary import View, summarise
from agentcode_usage.loading.registry import Registry

if TYPE_CHECKING:
    from agentcode_usage.history.reports.overview import Overview

T = TypeVar("T")

_LOCAL_ONLY = (
    "This report is local only: it lacks the fleet's other machines. Nothing is lost; this one catches up later."
)


class Reporter:
    def __init__(self, ledgers: Ledgers, prices: PriceBook, registry: Registry, machine: Callable[[], str]) -> None:
        self._ledgers = ledgers
        self._prices = prices
        self._registry = registry
        self._machine = machine

    def report(self, query: Query, attribution: Attribution) -> Report:
        return self._answer(query, attribution, summarise)

    def overview(self, query: Query, attribution: Attribution) -> Overview:
        from agentcode_usage.history.reports.overview import build_overview

        return self._answer(query, attribution, build_overview)

    def sessions(self, query: Query, attribution: Attribution) -> list[SessionUsage]:
        from agentcode_usage.history.reports.sessions import SessionLister

        return self._answer(query, attribution, lambda view, query: SessionLister(view).select(query))

    def _answer(self, query: Query, attribution: Attribution, ask: Callable[[View, Query], T]) -> T:
        ledgers = self._ledgers

        def locally(attribution: Attribution, notes: list[str], *away: StoredGap) -> T:
            with self._view(ledgers.local, query, attribution, is_whole=not away) as view:
                view.gaps, view.notes = [*ledgers.load_local_gaps(view.db), *away], [*ledgers.notes, *notes]
                return ask(view, query)

        if not ledgers.fleet:
            return locally(attribution, [])
        try:
            ledgers.contribute()
            with self._view(ledgers.fleet.ledger, query, attribution, is_whole=True) as view:
                view.gaps = ledgers.fleet.load_gaps(view.db)
                return ask(view, query)
        except StoreError as error:
            away = StoredGap(STORE, [str(error).removeprefix(f"{STORE}: ")])
        try:
            return locally(attribution, [_LOCAL_ONLY], away)
        except StoreError:  # the agents are on the server too
            return locally(plugin_label, [_LOCAL_ONLY, "Agents are known only by their harnesses' labels."], away)

    @contextmanager
    def _view(self, ledger: Database, query: Query, attribution: Attribution, *, is_whole: bool) -> Iterator[View]:
        """One consistent view of a ledger. Its rollup is rebuilt first if a price has a tier that it cannot show."""
        while True:
            with ledger.read() as db:
                profiles = load_bodies(db, "profiles", Profile)
                if query.mentions("machine"):
                    here = self._machine()
                    profiles = {id: replace(p, machine=p.machine or here) for id, p in profiles.items()}
                if is_whole:
                    self._check_names(query, list(profiles.values()))
                schedules = schedules_of(self._prices, profiles)
                needed = {tokens for schedule in schedules.values() for tokens in schedule.thresholds}
                if needed <= set(rollup.load_thresholds(db)):
                    yield View(db, profiles, schedules, attribution)
                    return
            with ledger.write() as db:
                if not needed <= set(rollup.load_thresholds(db)):  # another process may have been first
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
            check("machine", {self._machine(), *(p.machine for p in profiles if p.machine)})
