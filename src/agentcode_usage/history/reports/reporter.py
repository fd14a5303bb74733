"""Answers a query from the fleet's ledger where there is one, and otherwise from this machine's."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import TYPE_CHECKING, TypeVar

from msgspec.structs import replace

from agentcode_usage.base.config import Config
from agentcode_usage.base.database import Database
from agentcode_usage.base.environment import APP
from agentcode_usage.base.errors import StoreError
from agentcode_usage.history.ledger import rollup
from agentcode_usage.history.ledger.open_gaps import server_gap
from agentcode_usage.history.ledger.schema import Profile, StoredGap
from agentcode_usage.history.ledger.tables import load_bodies
from agentcode_usage.history.ledgers import Ledgers
from agentcode_usage.history.prices.book import PriceBook
from agentcode_usage.history.projects import ProjectNames
from agentcode_usage.history.reports.attribution import Attribution
from agentcode_usage.history.reports.dimensions import ACCOUNT, PROFILE_KEYS, REPORT_KEYS, is_label, unknown_key
from agentcode_usage.history.reports.filters import resolve_name, unknown_name
from agentcode_usage.history.reports.inputs import Inputs
from agentcode_usage.history.reports.labels import LabelReader
from agentcode_usage.history.reports.lineage import Lineage, Lineages, inherited
from agentcode_usage.history.reports.pricing import schedules_of
from agentcode_usage.history.reports.query import Query
from agentcode_usage.history.reports.results import Report, SessionUsage
from agentcode_usage.history.reports.summary import summarise
from agentcode_usage.loading.registry import Registry

if TYPE_CHECKING:
    from agentcode_usage.history.reports.overview import Overview

T = TypeVar("T")

_LOCAL_ONLY = (
    "This report is local only: it lacks the fleet's other machines. Nothing is lost; this one catches up later."
)


class Reporter:
    def __init__(
        self,
        ledgers: Ledgers,
        prices: PriceBook,
        registry: Registry,
        config: Config,
        attribution: Callable[[Ledgers], Attribution],
    ) -> None:
        """`attribution` is called only for a question about agents."""
        self._attribution = attribution
        self._ledgers = ledgers
        self._prices = prices
        self._registry = registry
        self._config = config

    def report(self, query: Query) -> Report:
        return self._answer(query, summarise, with_agents=query.mentions("agent") or bool(query.label_keys))

    def overview(self, query: Query) -> Overview:
        from agentcode_usage.history.reports.overview import build_overview

        build = partial(build_overview, accounts=self._config.accounts)
        return self._answer(query, build, with_agents=query.mentions("agent") or bool(query.label_keys))

    def sessions(self, query: Query) -> list[SessionUsage]:
        """A session that has not appeared yet is no error, since an empty list cannot be taken for a figure."""
        from agentcode_usage.history.reports.sessions import SessionLister

        return self._answer(
            query,
            lambda inputs, query: SessionLister(inputs).select(query),
            with_agents=True,
            required=("harness", "machine"),
        )

    def label_keys(self, query: Query) -> list[str]:
        named = {ACCOUNT} if self._config.accounts else set()
        return self._answer(query, lambda inputs, _: sorted(_label_keys(inputs) | named), with_agents=True)

    def check_labels(self, query: Query) -> None:
        """Refuse a label that is not in the ledger and that no scan could bring.

        The built-in plugins give only the standard labels. Any other plugin, or a fleet's machine, may give any.
        """
        if set(query.label_keys) <= set(REPORT_KEYS) or self._ledgers.fleet:
            return
        if all(self._registry.package_of(name) == APP for name in self._registry.implementing("usage")):
            self.ask_locally(query, lambda inputs: _check_labels_exist(inputs, query))

    def ask(self, query: Query, question: Callable[[Inputs], T], *, with_agents: bool) -> T:
        """Answer a question that has no filters."""
        return self._answer(query, lambda inputs, _: question(inputs), with_agents=with_agents)

    def ask_locally(self, query: Query, question: Callable[[Inputs], T]) -> T:
        """The same from this machine's ledger, also in a fleet."""
        ledgers = self._ledgers
        try:
            ledgers.contribute()
            attribution = self._attribution(ledgers)
        except StoreError:
            if not ledgers.fleet:
                raise
            attribution = Attribution()
        with self._inputs(ledgers.local, query, attribution) as inputs:
            return question(inputs)

    def _answer(
        self,
        query: Query,
        ask: Callable[[Inputs, Query], T],
        *,
        with_agents: bool,
        required: Collection[str] | None = None,
    ) -> T:
        ledgers = self._ledgers

        def attribute(source: Ledgers) -> Attribution:
            return self._attribution(source) if with_agents else Attribution()

        def locally(attribution: Attribution, notes: list[str], *away: StoredGap) -> T:
            with self._inputs(ledgers.local, query, attribution) as inputs:
                inputs.gaps, inputs.notes = [*ledgers.load_local_gaps(inputs.db), *away], [*ledgers.notes, *notes]
                self._resolve_filters(inputs, query, () if away else required)  # the server may know more names
                return ask(inputs, query)

        if not ledgers.fleet:
            return locally(attribute(ledgers), [])
        try:
            ledgers.contribute()
            with self._inputs(ledgers.fleet.ledger, query, attribute(ledgers)) as inputs:
                inputs.gaps = ledgers.fleet.load_gaps(inputs.db)
                self._resolve_filters(inputs, query, required)
                return ask(inputs, query)
        except StoreError as error:
            away = server_gap(error)
        try:
            return locally(attribute(Ledgers(ledgers.local, None)), [_LOCAL_ONLY], away)
        except StoreError:  # the agents are on the server too
            return locally(Attribution(), [_LOCAL_ONLY, "Agents are known only by their harnesses' labels."], away)

    @contextmanager
    def _inputs(self, ledger: Database, query: Query, attribution: Attribution) -> Iterator[Inputs]:
        """One consistent reading of a ledger. Its rollup is rebuilt first if a price has a tier that it cannot show."""
        while True:
            with ledger.read() as db:
                profiles = load_bodies(db, "profiles", Profile)
                here = self._config.machine_name
                if query.mentions("machine"):
                    profiles = {id: replace(p, machine=p.machine or here) for id, p in profiles.items()}
                schedules = schedules_of(self._prices, profiles)
                needed = {tokens for schedule in schedules.values() for tokens in schedule.thresholds}
                if needed <= set(rollup.load_thresholds(db)):
                    projects = cache(partial(ProjectNames, db))
                    labels = LabelReader(db, self._config, query.environment)
                    yield Inputs(db, profiles, schedules, here, attribution, Lineages(db), projects, labels)
                    return
            with ledger.write() as db:
                if not needed <= set(rollup.load_thresholds(db)):  # another process may have been first
                    rollup.rebuild(db, needed)

    def _resolve_filters(self, inputs: Inputs, query: Query, required: Collection[str] | None) -> None:
        """Put the full names into the filters. A name that fits nothing is an error for the `required` keys, or all."""
        if required != ():
            _check_labels_exist(inputs, query)
        for key, given in query.filters.items():
            known, names = self._known_names(inputs, key), given & {None}
            for each in (each for each in given if each is not None):
                name = each if each in known else resolve_name(key, each, known, inputs, query.environment)
                if key == "agent" and (agents := inputs.attribution.select(name or each, subtree=query.with_subtree)):
                    names |= agents
                elif name is None and (required is None or key in required):
                    raise unknown_name(key, each, known)
                if name and key == "model" and name.casefold() != each.casefold():
                    inputs.notes.append(f"The model {each!r} is taken to be {name}.")
                names.add(name or each)
            query.filters[key] = names

    def _known_names(self, inputs: Inputs, key: str) -> set[str]:
        names: set[str | None]
        if key in PROFILE_KEYS:
            names = {getattr(profile, key) for profile in inputs.profiles.values() if not profile.is_forgotten}
        elif is_label(key):
            names = {*inputs.labels.values(key), *(each.get(key) for each in inputs.attribution.labels().values())}
        else:
            lineages = inputs.lineages.all()
            hidden = rollup.wholly_forgotten(inputs.db, {id: each[0] for id, each in lineages.items()}, inputs.profiles)
            names = {_name_of(inputs, key, lineage) for id, lineage in lineages.items() if id not in hidden}
        if key == "harness":
            names |= {*self._registry.implementing("usage"), *self._registry.failures()}
        elif key == "machine":
            names.add(inputs.machine)
        elif key == "agent":
            names.update(inputs.attribution.names())
        return set(filter(None, names))


def _label_keys(inputs: Inputs) -> set[str]:
    return inputs.labels.keys().union(*inputs.attribution.labels().values())


def _check_labels_exist(inputs: Inputs, query: Query) -> None:
    for key in query.label_keys:
        if key not in REPORT_KEYS and key not in (known := _label_keys(inputs)):
            raise unknown_key(key, "group" if key in query.by else "filter", tuple(sorted(known)))


def _name_of(inputs: Inputs, key: str, lineage: Lineage) -> str | None:
    if key == "project":
        return inputs.project_of(lineage)
    return lineage[-1].id if key == "session" else inherited(lineage, key)
