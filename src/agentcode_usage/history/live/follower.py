"""Follows this machine's ledger from a moment on, whichever process adds to it."""

import threading
from functools import partial
from pathlib import Path

from agentcode_usage.base.environment import Environment
from agentcode_usage.base.errors import StoreError
from agentcode_usage.base.times import to_ms
from agentcode_usage.history.history import History
from agentcode_usage.history.ledger import feed
from agentcode_usage.history.ledger.arrivals import Arrival, made_between
from agentcode_usage.history.ledgers import Ledgers
from agentcode_usage.history.records import Session
from agentcode_usage.history.reports.arrived import LiveRequest, describe_arrivals
from agentcode_usage.history.reports.query import Query
from agentcode_usage.history.reports.reporter import Reporter
from agentcode_usage.history.sources.base import Source
from agentcode_usage.loading.registry import Registry

_LOST = "this watch has fallen too far behind the ledger, or the ledger was replaced; start a new one"


class Follower:
    def __init__(
        self,
        environment: Environment,
        registry: Registry,
        ledgers: Ledgers,
        history: History,
        reporter: Reporter,
        *,
        with_growth: bool,
    ) -> None:
        self._environment, self._registry = environment, registry
        self._ledgers, self._history, self._reporter = ledgers, history, reporter
        self._with_growth = with_growth
        self._began = to_ms(environment.now())
        self._cursor: feed.Cursor | None = None

    @property
    def ledger_path(self) -> Path:
        return self._ledgers.local.path

    def start(self, cancel: threading.Event) -> list[LiveRequest]:
        """Pass over the history. Returns the requests that were made while it was being read."""
        self.scan(cancel)
        feed.start(self._ledgers.local)
        with self._ledgers.local.read() as db:
            self._cursor = feed.read(db, None).cursor
            arrivals = made_between(db, self._began, to_ms(self._environment.now()))
        return [each for each in self._describe(arrivals) if not each.is_sum]  # how much of a sum is new is unknown

    def scan(self, cancel: threading.Event) -> None:
        self._history.scan(cancel=cancel)

    def read(self) -> list[LiveRequest]:
        """What has reached the ledger since the last call."""
        with self._ledgers.local.read() as db:
            found = feed.read_arrivals(db, self._cursor)
        if not found:
            raise StoreError(_LOST)
        requests, self._cursor = self._describe(found[1]), found[0]
        return requests

    def places(self) -> tuple[dict[Path, bool], bool]:
        """Where logs may appear, each with whether its subfolders count, and whether any plugin names no files."""
        places: dict[Path, bool] = {}
        must_poll = False
        for harness in self._registry.implementing("usage"):
            result = self._registry.call(harness, "usage", (Source, Session), since=self._environment.now())
            sources = [each for each in result.results if isinstance(each, Source)]
            must_poll |= not result.error and (not sources or len(sources) < len(result.results))
            for source in sources:
                own = set(map(Path, source.places))
                for place in own:
                    places[place] = places.get(place, False) or source.depth > 0
                # A plugin that finds its places deep within the harness's folder will find more there.
                places |= dict.fromkeys(set(map(Path, source.watch)) - own - {place.parent for place in own}, True)
        return places, must_poll

    def _describe(self, arrivals: list[Arrival]) -> list[LiveRequest]:
        """Agents are looked up after the records were read, so that their index has those too."""
        describe = partial(describe_arrivals, arrivals=arrivals, with_growth=self._with_growth)
        return self._reporter.ask_locally(Query(self._environment, (), {}), describe) if arrivals else []
