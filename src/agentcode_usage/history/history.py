"""`History`: fills this machine's ledger, changes it for its owner, and moves its content between machines."""

import threading
from collections.abc import Iterator
from typing import BinaryIO, Literal

from agentcode_usage.base.config import Config
from agentcode_usage.base.environment import Environment
from agentcode_usage.base.errors import InputError, StoreError
from agentcode_usage.base.sqlite import SqliteDatabase
from agentcode_usage.history.gaps import Gap
from agentcode_usage.history.ledger.decisions import Acceptance, Decision, Forgetting, load_decisions, load_forgettings
from agentcode_usage.history.ledger.open_gaps import server_gap
from agentcode_usage.history.ledger.schema import StoredGap, printed_id
from agentcode_usage.history.ledgers import Ledgers, store_decisions
from agentcode_usage.history.scan.discovery import discover
from agentcode_usage.history.scan.listing import Place
from agentcode_usage.history.scan.scanner import NotBriefError, Progress, Scanner
from agentcode_usage.history.scan.tracker import Tracker
from agentcode_usage.loading.registry import Registry


class History:
    def __init__(
        self, environment: Environment, config: Config, registry: Registry, ledgers: Ledgers, tracker: Tracker
    ) -> None:
        self._environment = environment
        self._config = config
        self._registry = registry
        self._ledgers = ledgers
        self._tracker = tracker
        self.places: list[Place] = []
        """Where the latest scan looked."""

    def scan(
        self, progress: Progress | None = None, cancel: threading.Event | None = None, *, may_fork: bool = False
    ) -> None:
        """Read what is new. A scan that is cancelled or killed keeps what it stored, and the next one goes on.

        Workers start sooner if they `may_fork`, but then inherit the program's signal handlers and open files.
        """
        self._scan(progress, cancel, may_fork=may_fork)

    def scan_briefly(self) -> Literal["done", "busy", "long"]:
        """`scan`, if that takes only a moment. It gives up if another scan is under way, or there is much to read."""
        try:
            self._scan(None, None, is_brief=True)
        except NotBriefError as error:
            return error.reason
        return "done"

    @property
    def variables(self) -> list[str]:
        """The names of the environment variables that say where the plugins look for logs."""
        since = dict.fromkeys(self._registry.implementing("usage"), self._environment.now())
        return sorted(discover(self._environment, self._config, self._registry, since).variables)

    def gaps(self, *, scan: bool = True) -> list[Gap]:
        """All that could not be read and has not been accepted, each with its remedy."""
        if scan:
            self.scan()
        try:
            with self._ledgers.read_whole() as (_, gaps):
                return sorted((gap.public for gap in gaps), key=str)
        except StoreError as error:
            if not self._ledgers.fleet:
                raise
            with self._ledgers.local.read() as db:
                gaps = [*self._ledgers.load_local_gaps(db), server_gap(error)]
            return sorted((gap.public for gap in gaps), key=str)

    def accept_gap(self, id: str) -> Gap | None:
        """Accept a loss for good. Returns the gap, or None if it was accepted before."""
        self.scan()
        wanted = id.strip().lower()
        with self._ledgers.read_whole() as (db, gaps):
            accepted = {each.id for each in load_decisions(db).values() if isinstance(each, Acceptance)}
        if gap := next((gap for gap in gaps if gap.id == wanted), None):
            self._decide([Acceptance.of(gap)])
            return gap.public
        if wanted not in accepted:
            raise InputError(
                f"there is no gap {id!r}. New damage gives a new id, so list them with `agentcode-usage gaps`"
            )
        return None

    def forget(self, session: str, harness: str | None = None, title_only: bool = False) -> int:
        """Remove a session and its subagents for good, or only their titles. Returns how many records were removed.

        Their cost still counts against budgets, and requests that they make later count everywhere.
        """
        from agentcode_usage.history.forgetting import find_family, forget_requests

        self.scan()
        decisions: list[Decision] = []
        with self._ledgers.read_whole() as (db, gaps):
            family, removed = find_family(db, session.strip(), harness), 0
            if title_only:
                decisions += [Forgetting(printed_id(id)) for id in family]
            else:
                forgettings, removed = forget_requests(db, family, self._environment.now())
                decisions += forgettings
                decisions += [Acceptance.of(gap) for gap in gaps if gap.sessions and family.keys() >= {*gap.sessions}]
        self._decide(decisions)
        return removed

    def export(self, *, local: bool = False) -> Iterator[bytes]:
        """The whole ledger as lines of JSON. In a fleet that is the fleet's, unless `local` is true."""
        from agentcode_usage.history.transfer.writing import export_ledger

        ledgers, machine = self._ledgers, self._config.machine_name
        if local or not ledgers.fleet:
            with ledgers.local.read() as db:
                yield from export_ledger(db, ledgers.load_local_gaps(db), machine)
            return
        try:
            with ledgers.read_whole() as (db, gaps):
                yield from export_ledger(db, gaps, machine, in_pages=True)
        except StoreError as error:
            raise StoreError(f"{error}; `export --local` gives this machine's part of the fleet") from error

    def import_(self, *files: BinaryIO) -> int:
        """Merge exports, all or nothing. Returns how many requests and sums were new."""
        from agentcode_usage.history.transfer.reading import import_ledger

        with self._ledgers.own.write() as db:
            before = load_forgettings(db)
            new = sum(import_ledger(db, file, self._config.machine_name) for file in files)
            has_forgotten = load_forgettings(db) != before
        if has_forgotten:
            self._ledgers.own.erase_deleted_content()
        self._ledgers.try_to_contribute()
        return new

    def retire(self, machine: str) -> int:
        """Drop the gaps of a machine that has left the fleet, and keep its requests. Returns how many were dropped."""
        if not self._ledgers.fleet:
            raise InputError("only a fleet has machines to retire, and no `store` is set")
        return self._ledgers.fleet.retire(machine)

    def _scan(
        self,
        progress: Progress | None,
        cancel: threading.Event | None,
        *,
        is_brief: bool = False,
        may_fork: bool = False,
    ) -> None:
        def scan_into(ledger: SqliteDatabase) -> list[StoredGap]:
            is_own = ledger is self._ledgers.own  # no other process knows of a temporary copy
            tracker = self._tracker if is_own else Tracker()
            setting = (self._environment, self._config, self._registry, tracker)
            scanner = Scanner(*setting, progress, cancel, is_brief and is_own, may_fork)
            found = scanner.scan(ledger, ledger.path.with_name("scan.lock"))
            self.places = found.places
            return found.gaps

        self._ledgers.update(scan_into)
        self._ledgers.try_to_contribute(cancel)

    def _decide(self, decisions: list[Decision]) -> None:
        store_decisions(self._ledgers.own, decisions)
        try:
            self._ledgers.contribute()
        except StoreError as error:
            raise StoreError(f"{error}; it is done on this machine, and the next scan tells the fleet") from error
