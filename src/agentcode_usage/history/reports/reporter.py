"""Answers a query from the fleet's ledger where there is one, and otherwise from this machine's."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import TYPE_CHECKING, TypeVar

from msgspec.structs import replace

from agentcode_usage.base.database import Database
from agentcode_usage.base.errors import StoreError
from agentcode_usage.history.ledger import rollup
from agentcode_usage.history.ledger.open_gaps import server_gap
from agentcode_usage.history.ledger.schema import Profile, StoredGap
from agentcode_usage.history.ledger.tables import load_bodies
from agentcode_usage.history.ledgers import Ledgers
from agentcode_usage.history.prices.book import PriceBook
from agentcode_usage.history.projects import ProjectNames
from agentcode_usage.history.reports.filters import resolve_name, unknown_name
from agentcode_usage.history.reports.lineage import Attribution, Lineage, inherited, load_lineages
from agentcode_usage.history.reports.pricing import schedules_of
from agentcode_usage.history.reports.query import PROFILE_KEYS, REPORT_KEYS, Query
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
        """A session that has not appeared yet is no error, since an empty list cannot be taken for a figure."""
        from agentcode_usage.history.reports.sessions import SessionLister

        return self._answer(
            query, attribution, lambda view, query: SessionLister(view).select(query), required=("harness", "machine")
        )

    def _answer(
        self,
        query: Query,
        attribution: Attribution,
        ask: Callable[[View, Query], T],
        required: Collection[str] = REPORT_KEYS,
    ) -> T:
        ledgers = self._ledgers

        def locally(attribution: Attribution, notes: list[str], *away: StoredGap) -> T:
            with self._view(ledgers.local, query, attribution) as view:
                view.gaps, view.notes = [*ledgers.load_local_gaps(view.db), *away], [*ledgers.notes, *notes]
                self._resolve_filters(view, query, () if away else required)  # the server may know more names
                return ask(view, query)

        if not ledgers.fleet:
            return locally(attribution, [])
        try:
            ledgers.contribute()
            with self._view(ledgers.fleet.ledger, query, attribution) as view:
                view.gaps = ledgers.fleet.load_gaps(view.db)
                self._resolve_filters(view, query, required)
                return ask(view, query)
        except StoreError as error:
            away = server_gap(error)
        try:
            return locally(attribution, [_LOCAL_ONLY], away)
        except StoreError:  # the agents are on the server too
            return locally(Attribution(), [_LOCAL_ONLY, "Agents are known only by their harnesses' labels."], away)

    @contextmanager
    def _view(self, ledger: Database, query: Query, attribution: Attribution) -> Iterator[View]:
        """One consistent view of a ledger. Its rollup is rebuilt first if a price has a tier that it cannot show."""
        while True:
            with ledger.read() as db:
                profiles = load_bodies(db, "profiles", Profile)
                if query.mentions("machine"):
                    here = self._machine()
                    profiles = {id: replace(p, machine=p.machine or here) for id, p in profiles.items()}
                schedules = schedules_of(self._prices, profiles)
                needed = {tokens for schedule in schedules.values() for tokens in schedule.thresholds}
                if needed <= set(rollup.load_thresholds(db)):
                    yield View(db, profiles, schedules, attribution, cache(partial(ProjectNames, db)))
                    return
            with ledger.write() as db:
                if not needed <= set(rollup.load_thresholds(db)):  # another process may have been first
                    rollup.rebuild(db, needed)

    def _resolve_filters(self, view: View, query: Query, required: Collection[str]) -> None:
        """Put the full names into the filters. A name that fits nothing is an error for the `required` keys."""
        for key, given in query.filters.items():
            known, names = self._known_names(view, key), set()
            for each in given:
                name = each if each in known else resolve_name(key, each, known, view, query.environment)
                if name is None and key in required:
                    raise unknown_name(key, each, known)
                if name and key == "model" and name.casefold() != each.casefold():
                    view.notes.append(f"The model {each!r} is taken to be {name}.")
                names.add(name or each)
            query.filters[key] = names

    def _known_names(self, view: View, key: str) -> set[str]:
        names: set[str | None]
        if key in PROFILE_KEYS:
            names = {getattr(profile, key) for profile in view.profiles.values() if not profile.is_forgotten}
        else:
            names = {_name_of(view, key, lineage) for lineage in load_lineages(view.db).values()}
        if key == "harness":
            names |= {*self._registry.implementing("usage"), *self._registry.failures()}
        elif key == "machine":
            names.add(self._machine())
        elif key == "agent":
            names.update(view.attribution.names())
        return set(filter(None, names))


def _name_of(view: View, key: str, lineage: Lineage) -> str | None:
    if key == "project":
        return view.project_of(lineage)
    return lineage[-1].id if key == "session" else inherited(lineage, key)
