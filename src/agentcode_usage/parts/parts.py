"""Builds each part of a host on first use, and hands it what it needs. No part is handed the `Host`."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING
from weakref import WeakSet

from agentcode_usage.base.config import Config
from agentcode_usage.base.environment import Environment
from agentcode_usage.loading.registry import Registry
from agentcode_usage.parts.stores import Stores

if TYPE_CHECKING:
    from agentcode_usage.access.budgets import Budgets
    from agentcode_usage.access.model import Changes
    from agentcode_usage.access.quick_check import QuickCheck
    from agentcode_usage.access.service import Access
    from agentcode_usage.budgets.index.index import Index
    from agentcode_usage.budgets.meter import Meter
    from agentcode_usage.budgets.recording import Recorder
    from agentcode_usage.history.history import History
    from agentcode_usage.history.ledgers import Ledgers
    from agentcode_usage.history.live.watch import Watch
    from agentcode_usage.history.prices.book import PriceBook
    from agentcode_usage.history.reports.attribution import Attribution
    from agentcode_usage.history.reports.reporter import Reporter
    from agentcode_usage.history.scan.tracker import Tracker


class Parts:
    def __init__(
        self,
        environment: Environment,
        config: Config,
        stores: Stores,
        registry: Registry,
        access: Callable[[], Access],
        *,
        has_own_store: bool,
    ) -> None:
        """`has_own_store` says that the application keeps the agents in a store of its own."""
        self._environment, self._config, self._stores, self._registry = environment, config, stores, registry
        self._access, self._has_own_store = access, has_own_store
        self._watches: WeakSet[Watch] = WeakSet()

    @cached_property
    def history(self) -> History:
        from agentcode_usage.history.history import History

        return History(self._environment, self._config, self._registry, self._stores.ledgers, self._tracker)

    @cached_property
    def price_book(self) -> PriceBook:
        from agentcode_usage.history.prices.book import PriceBook

        return PriceBook(self._environment, self._config.prices)

    @cached_property
    def reporter(self) -> Reporter:
        from agentcode_usage.history.reports.reporter import Reporter

        return Reporter(self._stores.ledgers, self.price_book, self._registry, self._config, self._attribution)

    @cached_property
    def meter(self) -> Meter:
        from agentcode_usage.budgets.meter import Meter

        return Meter(self._index, self._stores.ledgers, self._registry, self._stores.switches)

    @cached_property
    def recorder(self) -> Recorder:
        from agentcode_usage.budgets.recording import Recorder

        return Recorder(self._environment, self._stores.ledgers, self.price_book)

    @cached_property
    def budgets(self) -> Budgets:
        from agentcode_usage.access.budgets import Budgets
        from agentcode_usage.budgets.limits import advise

        return Budgets(
            meter=lambda agent_id: self.meter.spending(agent_id),
            recorder=lambda caller, request: self.recorder.record(caller, request),
            scanner=self._store_new_requests,
            adviser=lambda *refused: advise(self._access(), self.meter, *refused),
        )

    def quick_check(self) -> QuickCheck | None:
        from agentcode_usage.access.quick_check import QuickCheck
        from agentcode_usage.access.schema import SCHEMA

        return None if self._has_own_store else QuickCheck(self._stores.open(SCHEMA), self._stores.now, self.budgets)

    def new_watch(self, growth: bool) -> Watch:
        from agentcode_usage.history.live.follower import Follower
        from agentcode_usage.history.live.watch import Watch

        parts = (self._environment, self._registry, self._stores.ledgers, self.history, self.reporter)
        self._watches.add(watch := Watch(Follower(*parts, with_growth=growth)))
        return watch

    def configure(self, config: Config) -> None:
        """Go on with this configuration. If the registry refuses it, nothing changes."""
        self._registry.configure(config)
        self._stores.switches.lock(config.switches)
        self._config = config
        for name in ("history", "reporter"):  # these are built anew on their next use
            vars(self).pop(name, None)

    def close(self) -> None:
        for watch in list(self._watches):
            watch.close()
        self._stores.close()
        for name in ("_index", "recorder", "_tracker"):
            if name in vars(self):  # otherwise it was never used
                getattr(self, name).close()

    @cached_property
    def _tracker(self) -> Tracker:
        from agentcode_usage.history.scan.tracker import Tracker

        return Tracker()

    @cached_property
    def _index(self) -> Index:
        # No other process is sure to have a host's own store, so no other can share the index that follows it.
        settings = None if self._has_own_store else (bytes(self._environment.config_file), bool(self._stores.server))
        return self._open_index(self._stores.ledgers, settings)

    def _open_index(self, ledgers: Ledgers, settings: object | None) -> Index:
        from agentcode_usage.budgets.index.index import Index

        machine = self._config.machine_name
        return Index(self._environment, machine, ledgers, self.price_book, self._agent_changes, settings)

    def _store_new_requests(self) -> None:
        self.history.scan()
        self._stores.ledgers.contribute()  # a scan only tries to

    def _attribution(self, ledgers: Ledgers) -> Attribution:
        from agentcode_usage.history.reports.attribution import Attribution

        if self._agents_cursor() == "":
            return Attribution()
        from agentcode_usage.budgets.attribution import AgentAttribution

        return AgentAttribution(self._index if ledgers is self._stores.ledgers else self._open_index(ledgers, None))

    def _agent_changes(self, cursor: str | None) -> Changes | None:
        is_unchanged = cursor is not None and cursor == self._agents_cursor()
        return None if is_unchanged else self._access().agents.changes(cursor)

    def _agents_cursor(self) -> str | None:
        """Where the feed of agents stands, found without importing pydantic. None for a host's own store."""
        from agentcode_usage.access.schema import SCHEMA, latest_cursor

        return None if self._has_own_store else latest_cursor(self._stores.open(SCHEMA))
