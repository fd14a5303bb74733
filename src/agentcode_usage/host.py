"""`Host`: the one object that an application holds. It builds each part on first use, and hands it what it needs."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta, tzinfo
from decimal import Decimal
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Self, Unpack
from weakref import WeakSet

from agentcode_usage.base.config import Secret, load_config
from agentcode_usage.base.database import Database, Schema
from agentcode_usage.base.environment import DATA_VARIABLE, STORE_VARIABLE, Clock, Environment, system_clock
from agentcode_usage.base.errors import ConfigError, StoreError
from agentcode_usage.base.sqlite import SqliteDatabase
from agentcode_usage.loading.registry import Plugins, Registry
from agentcode_usage.loading.switches import SETTINGS, Switches

if TYPE_CHECKING:
    from pluggy import PluginManager

    from agentcode_usage.access.audit import AuditSink
    from agentcode_usage.access.model import AgentRecord, Caller, Changes, NewAgent
    from agentcode_usage.access.service import Access
    from agentcode_usage.access.store import AccessStore
    from agentcode_usage.budgets.index.index import Index
    from agentcode_usage.budgets.meter import Meter
    from agentcode_usage.budgets.recording import Recorder
    from agentcode_usage.budgets.running.launcher import Launcher
    from agentcode_usage.budgets.running.runner import RunOptions, RunResult
    from agentcode_usage.budgets.spending import AgentSpending
    from agentcode_usage.budgets.verdict import Verdict
    from agentcode_usage.fleet.connections import PostgresServer
    from agentcode_usage.history.explanation.results import SessionExplanation
    from agentcode_usage.history.history import History
    from agentcode_usage.history.ledgers import Ledgers
    from agentcode_usage.history.live.watch import AsyncWatch, Watch
    from agentcode_usage.history.prices.book import PriceBook
    from agentcode_usage.history.prices.service import Prices
    from agentcode_usage.history.records import Request
    from agentcode_usage.history.reports.attribution import Attribution
    from agentcode_usage.history.reports.calendar import Calendar
    from agentcode_usage.history.reports.overview import Overview
    from agentcode_usage.history.reports.query import Query, Selection
    from agentcode_usage.history.reports.reporter import Reporter
    from agentcode_usage.history.reports.results import Report, SessionUsage
    from agentcode_usage.history.scan.tracker import Tracker
    from agentcode_usage.quota.reader import QuotaReader


class Host:
    """The plugins, and all that can be learned from them. A part that is not used opens no file and imports nothing."""

    def __init__(
        self,
        *,
        home: str | os.PathLike[str] | None = None,
        env: Mapping[str, str] | None = None,
        clock: Clock = system_clock,
        platform: str = sys.platform,
        plugins: Mapping[str, object] | PluginManager | None = None,
        entry_points: bool = True,
        data_folder: str | os.PathLike[str] | None = None,
        store: str | None = None,
        access_store: AccessStore | None = None,
        audit_sink: AuditSink | None = None,
    ) -> None:
        """A host for this process's user or, given a `home`, for that folder alone, with `env` as its variables.

        `plugins` are loaded by name beside or in place of the installed ones, or alone with `entry_points=False`.
        `data_folder` keeps the ledger, agents and settings apart from those of the user's own command.
        `store` is the address of a fleet's PostgreSQL server, in place of the one in `config.toml`.
        """
        variables = dict((os.environ if home is None else {}) if env is None else env)
        home = Path(home or variables.get("HOME") or Path.home()).absolute()
        data_folder = data_folder or variables.get(DATA_VARIABLE) or None
        store = (variables.get(STORE_VARIABLE) or None) if store is None else store
        self._own_store = None if store is None else Secret(store)
        own_data = None if data_folder is None else Path(data_folder).absolute()
        self.environment = Environment(home, variables, clock, platform, own_data)
        self._config = config = load_config(self.environment.config_file)
        address = config.store.text if store is None and config.store else store
        self._server = None if address is None else _server_at(address)
        self._access_store = access_store
        self._audit_sink = audit_sink
        self._files: dict[str, SqliteDatabase] = {}
        self._shared: dict[str, Database] = {}
        self._watches: WeakSet[Watch] = WeakSet()
        self._switches = self._open_switches()
        self._registry = Registry(self.environment, config, self._switches, plugins or {}, entry_points=entry_points)
        self.plugins: Plugins = self._registry

    def report(
        self,
        by: str | Sequence[str] = "day",
        *,
        scan: bool = True,
        cancel: threading.Event | None = None,
        **selection: Unpack[Selection],
    ) -> Report:
        """What was spent, in all and `by` any of `REPORT_KEYS` or any label.

        It reads what is new first, unless `scan` is false. Setting `cancel` ends the call with `Cancelled`.
        """
        return self._reporter.report(self._query(by, selection, scan, cancel))

    def overview(
        self,
        by: str | Sequence[str] = ("harness", "model", "project"),
        *,
        days: int | None = 30,
        scan: bool = True,
        cancel: threading.Event | None = None,
        **selection: Unpack[Selection],
    ) -> Overview:
        """A period at a glance, with a table for each key in `by`. Without dates, it covers the last `days`."""
        if days is not None and selection.get("since") is None and selection.get("until") is None:
            selection["since"], selection["until"] = self.calendar(selection.get("tz")).last_days(days)
        return self._reporter.overview(self._query(by, selection, scan, cancel))

    def sessions(
        self, *, scan: bool = True, cancel: threading.Event | None = None, **selection: Unpack[Selection]
    ) -> list[SessionUsage]:
        """The sessions that were active in the selected time, the latest first. Each comes whole."""
        return self._reporter.sessions(self._query((), selection, scan, cancel))

    def session(
        self, id: str, *, harness: str | None = None, scan: bool = True, cancel: threading.Event | None = None
    ) -> SessionExplanation:
        """One session, and where its cost came from. The start of its id is enough."""
        from agentcode_usage.history.explanation.explain import explain

        query = self._query((), {}, scan, cancel)
        return self._reporter.ask(query, lambda found: explain(found, self._price_book, id, harness), with_agents=True)

    def short_ids(self, sessions: Iterable[str]) -> dict[str, str]:
        """For each of these session ids, a start of it that is enough for `session` and for a report's filter."""
        from agentcode_usage.history.reports.session_ids import SessionIds

        query = self._query((), {}, scan=False)
        return self._reporter.ask(query, lambda found: SessionIds(found.db), with_agents=False).shorten(sessions)

    def watch(self, *, growth: bool = False) -> Watch:
        """Each request that is logged from now on, once. It returns when the history so far has been read.

        With `growth`, what a request's counts gain after it was given follows as a sum with the same id.
        """
        from agentcode_usage.history.live.watch import started

        return started(self._new_watch(growth))

    def awatch(self, *, growth: bool = False) -> AsyncWatch:
        """`watch` for `async for`. It returns at once, and `async with` waits until the history has been read."""
        from agentcode_usage.history.live.watch import AsyncWatch

        return AsyncWatch(self._new_watch(growth))

    async def areport(
        self, by: str | Sequence[str] = "day", *, scan: bool = True, **selection: Unpack[Selection]
    ) -> Report:
        """`report` without blocking the event loop. Cancelling the task stops the scan."""
        from agentcode_usage.base.threads import to_thread

        cancel = threading.Event()
        return await to_thread(lambda: self.report(by, scan=scan, cancel=cancel, **selection), cancel)

    async def asessions(self, *, scan: bool = True, **selection: Unpack[Selection]) -> list[SessionUsage]:
        """`sessions` without blocking the event loop. Cancelling the task stops the scan."""
        from agentcode_usage.base.threads import to_thread

        cancel = threading.Event()
        return await to_thread(lambda: self.sessions(scan=scan, cancel=cancel, **selection), cancel)

    def check_report(self, by: str | Sequence[str] = "day", **selection: Unpack[Selection]) -> None:
        """Raise the `InputError` that `report` would for a wrong date, zone or key, where no log need be read."""
        self._reporter.check_labels(self._query(by, selection, scan=False))

    def labels(self, *, scan: bool = True) -> list[str]:
        """The keys of the labels that any request, session or agent has."""
        return self._reporter.label_keys(self._query((), {}, scan))

    def calendar(self, tz: str | tzinfo | None = None) -> Calendar:
        """Dates and spans as reports understand them, in `tz` or else in the local zone."""
        from agentcode_usage.history.reports.calendar import Calendar

        return Calendar(self.environment, tz)

    def spending(self, *, under: str | None = None, scan: bool = True) -> list[AgentSpending]:
        """Each agent's own cost, its subtree's and its remaining budget. `under` is the id of the topmost to list."""
        from agentcode_usage.budgets.spending import list_spending

        if scan:
            self.history.scan()
        return list_spending(self._meter, self.access.agents, under)

    def verdict(
        self,
        agent: Caller | AgentRecord | NewAgent | str,
        *,
        scan: bool = True,
        allow_unseen: bool | None = None,
        under_way: bool = False,
    ) -> Verdict:
        """Whether the gate would admit the agent's next turn, why not, and how its tightest budget stands.

        It spends nothing. The options are those of `gate.check`.
        """
        from agentcode_usage.access.model import Caller
        from agentcode_usage.budgets.verdict import judge

        found = self.access.agents.get(agent) if isinstance(agent, str) else agent
        caller = found if isinstance(found, Caller) else found.caller
        return judge(self.access, self._meter, caller, scan=scan, allow_unseen=allow_unseen, under_way=under_way)

    def record(self, caller: Caller, request: Request) -> Decimal:
        """Store a request as this agent's, durably and once for each key. Returns its cost, or 0 for a repeat."""
        return self._recorder.record(caller, request)

    async def arecord(self, caller: Caller, request: Request) -> Decimal:
        """`record` without blocking the event loop. The request is stored even if the task is cancelled meanwhile."""
        from agentcode_usage.base.threads import to_thread

        return await to_thread(lambda: self.record(caller, request))

    def run(
        self,
        command: Sequence[str | os.PathLike[str]],
        *,
        cancel: threading.Event | None = None,
        **options: Unpack[RunOptions],
    ) -> RunResult:
        """Run a harness as a new agent, and stop it at its limits. Setting `cancel` ends it, with `Cancelled`."""
        from agentcode_usage.budgets.running.account import Services
        from agentcode_usage.budgets.running.launchers import Launchers
        from agentcode_usage.budgets.running.runner import Runner

        own = {DATA_VARIABLE: self.environment.own_data, STORE_VARIABLE: self._own_store and self._own_store.text}
        stores = {name: str(value) for name, value in own.items() if value} if self._access_store is None else None
        services = Services(self.access, self.verdict, self.spending, self.history.scan, self.environment.now)
        runner = Runner(self.environment, Launchers(self._registry), services, stores)
        return runner.run(command, cancel or threading.Event(), options)

    async def arun(self, command: Sequence[str | os.PathLike[str]], **options: Unpack[RunOptions]) -> RunResult:
        """`run` without blocking the event loop. Cancelling the task ends the program and its agent."""
        from agentcode_usage.base.threads import to_thread_and_wait

        cancel = threading.Event()
        return await to_thread_and_wait(lambda: self.run(command, cancel=cancel, **options), cancel)

    def launchers(self) -> dict[str, Launcher]:
        """The harnesses that can be run, each with what its plugin's `launch` hook gives."""
        from agentcode_usage.budgets.running.launchers import Launchers

        return Launchers(self._registry).by_harness

    @property
    def machine(self) -> str:
        """This machine's name in reports."""
        return self._config.machine_name

    def store_status(self) -> Literal["local", "reached", "unreachable"]:
        """Whether the stores are this machine's own files or, in a fleet, whether the server answers."""
        if not self._server:
            return "local"
        try:
            self._server.now()
        except StoreError:
            return "unreachable"
        return "reached"

    @cached_property
    def history(self) -> History:
        from agentcode_usage.history.history import History

        return History(self.environment, self._config, self._registry, self._ledgers, self._tracker)

    @cached_property
    def prices(self) -> Prices:
        from agentcode_usage.history.prices.service import Prices

        return Prices(self.environment, self._price_book, lambda: self._ledgers)

    @cached_property
    def quota(self) -> QuotaReader:
        from agentcode_usage.budgets.windows import spent_between
        from agentcode_usage.quota.reader import QuotaReader

        spending = partial(spent_between, self.report, lambda: self.machine)
        return QuotaReader(self.environment, self._config, self._switches, self._registry, spending)

    @cached_property
    def access(self) -> Access:
        from agentcode_usage.access import audit, schema, sql_store
        from agentcode_usage.access.budgets import Budgets
        from agentcode_usage.access.domains import Domains
        from agentcode_usage.access.link_maker import ThisMachine
        from agentcode_usage.access.service import Access
        from agentcode_usage.budgets.context import ToolContext
        from agentcode_usage.budgets.limits import advise

        store, sink, now = self._access_store, self._audit_sink, self.environment.now
        if store is None:
            clock, own_machine = (self._server.now, None) if self._server else (now, lambda: self.machine)
            store = sql_store.SqlStore(self._database(schema.SCHEMA), clock, own_machine)
        if sink is None:
            sink = audit.AuditTrail(self._database(audit.SCHEMA), now, timedelta(days=self._config.audit.keep_days))
        return Access(
            self.environment,
            Domains(self._registry, self._switches),
            store,
            sink,
            ThisMachine(lambda: self.machine, lambda harness: harness in self._registry.implementing("usage")),
            context_for=lambda caller: ToolContext(
                caller, self.report, self.spending, self.verdict, lambda: self.quota
            ),
            budgets=Budgets(
                meter=lambda agent_id: self._meter.spending(agent_id),
                recorder=self.record,
                scanner=self._store_new_requests,
                adviser=lambda *refused: advise(self.access, self._meter, *refused),
            ),
        )

    def close(self) -> None:
        for watch in list(self._watches):
            watch.close()
        for database in (*self._files.values(), *self._shared.values()):
            database.close()
        for name in ("_index", "_recorder", "_tracker"):
            if name in vars(self):  # otherwise it was never used
                getattr(self, name).close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @cached_property
    def _ledgers(self) -> Ledgers:
        from agentcode_usage.history.ledger.schema import LEDGER
        from agentcode_usage.history.ledgers import Ledgers

        own = self._file(LEDGER)
        if not self._server:
            return Ledgers(own, None)
        from agentcode_usage.fleet.schema import FLEET_LEDGER
        from agentcode_usage.fleet.sync import Fleet

        return Ledgers(own, Fleet(own, self._database(FLEET_LEDGER), self.machine))

    @cached_property
    def _tracker(self) -> Tracker:
        from agentcode_usage.history.scan.tracker import Tracker

        return Tracker()

    @cached_property
    def _price_book(self) -> PriceBook:
        from agentcode_usage.history.prices.book import PriceBook

        return PriceBook(self.environment, self._config.prices)

    @cached_property
    def _reporter(self) -> Reporter:
        from agentcode_usage.history.reports.reporter import Reporter

        return Reporter(self._ledgers, self._price_book, self._registry, self._config, self._attribution)

    @cached_property
    def _index(self) -> Index:
        # No other process is sure to have a host's own store, so no other can share the index that follows it.
        settings = (bytes(self.environment.config_file), bool(self._server)) if self._access_store is None else None
        return self._open_index(self._ledgers, settings)

    @cached_property
    def _meter(self) -> Meter:
        from agentcode_usage.budgets.meter import Meter

        return Meter(self._index, self._ledgers, self._registry, self._switches)

    @cached_property
    def _recorder(self) -> Recorder:
        from agentcode_usage.budgets.recording import Recorder

        return Recorder(self.environment, self._ledgers, self._price_book)

    def _query(
        self, by: str | Sequence[str], selection: Selection, scan: bool, cancel: threading.Event | None = None
    ) -> Query:
        from agentcode_usage.history.reports.query import Query

        query = Query(self.environment, by, selection)  # a wrong call fails before a long scan
        if scan:
            self._reporter.check_labels(query)
            self.history.scan(cancel=cancel)
        return query

    def _open_index(self, ledgers: Ledgers, settings: object | None) -> Index:
        from agentcode_usage.budgets.index.index import Index

        return Index(self.environment, self.machine, ledgers, self._price_book, self._agent_changes, settings)

    def _store_new_requests(self) -> None:
        self.history.scan()
        self._ledgers.contribute()  # a scan only tries to

    def _new_watch(self, growth: bool) -> Watch:
        from agentcode_usage.history.live.follower import Follower
        from agentcode_usage.history.live.watch import Watch

        parts = (self.environment, self._registry, self._ledgers, self.history, self._reporter)
        self._watches.add(watch := Watch(Follower(*parts, with_growth=growth)))
        return watch

    def _attribution(self, ledgers: Ledgers) -> Attribution:
        from agentcode_usage.history.reports.attribution import Attribution

        if self._agents_cursor() == "":
            return Attribution()
        from agentcode_usage.budgets.attribution import AgentAttribution

        return AgentAttribution(self._index if ledgers is self._ledgers else self._open_index(ledgers, None))

    def _agent_changes(self, cursor: str | None) -> Changes | None:
        return None if cursor is not None and cursor == self._agents_cursor() else self.access.agents.changes(cursor)

    def _agents_cursor(self) -> str | None:
        """Where the feed of agents stands, found without importing pydantic. None for a host's own store."""
        from agentcode_usage.access.schema import SCHEMA, latest_cursor

        return latest_cursor(self._database(SCHEMA)) if self._access_store is None else None

    def _open_switches(self) -> Switches:
        own, locked = self._file(SETTINGS), self._config.switches
        if not self._server:
            return Switches(own, locked)
        from agentcode_usage.fleet.switches import LAST_KNOWN, FleetSwitches

        return FleetSwitches(self._database(SETTINGS), self._file(LAST_KNOWN), own, locked)

    def _database(self, schema: Schema) -> Database:
        """The store with this schema: on the fleet's server if there is one, and otherwise in a file."""
        if not self._server:
            return self._file(schema)
        from agentcode_usage.fleet.postgres import PostgresDatabase

        return self._shared.setdefault(schema.name, PostgresDatabase(self._server, schema))

    def _file(self, schema: Schema) -> SqliteDatabase:
        path = self.environment.data_folder / f"{schema.name}.db"
        return self._files.setdefault(schema.name, SqliteDatabase(path, schema))


def _server_at(address: str) -> PostgresServer:
    try:
        from agentcode_usage.fleet.connections import PostgresServer
    except ImportError as error:
        raise ConfigError("`store` needs the extra [postgres], which is: pip install 'psycopg[binary]'") from error
    return PostgresServer(address)
