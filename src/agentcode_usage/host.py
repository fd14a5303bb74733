"""`Host`: the one object that an application holds. Each method hands its call to the part that does the work."""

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

from agentcode_usage.base.config import Secret, load_config
from agentcode_usage.base.environment import DATA_VARIABLE, STORE_VARIABLE, Clock, Environment, system_clock
from agentcode_usage.base.errors import InputError, StoreError
from agentcode_usage.base.files import version_of
from agentcode_usage.loading.registry import PluginInfo, Plugins, Registry
from agentcode_usage.parts.parts import Parts
from agentcode_usage.parts.stores import Stores

if TYPE_CHECKING:
    from pluggy import PluginManager

    from agentcode_usage.access.audit import AuditSink
    from agentcode_usage.access.model import AgentRecord, Caller, NewAgent
    from agentcode_usage.access.service import Access
    from agentcode_usage.access.store import AccessStore
    from agentcode_usage.budgets.linking import SessionToLink
    from agentcode_usage.budgets.running.launcher import Launcher
    from agentcode_usage.budgets.running.runner import RunOptions, RunResult
    from agentcode_usage.budgets.spending import AgentSpending
    from agentcode_usage.budgets.verdict import Verdict
    from agentcode_usage.history.explanation.results import SessionExplanation
    from agentcode_usage.history.history import History
    from agentcode_usage.history.live.watch import AsyncWatch, Watch
    from agentcode_usage.history.prices.service import Prices
    from agentcode_usage.history.records import Request
    from agentcode_usage.history.reports.calendar import Calendar
    from agentcode_usage.history.reports.overview import Overview
    from agentcode_usage.history.reports.query import Query, Selection
    from agentcode_usage.history.reports.results import Report, SessionUsage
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
        self._config_version = version_of(self.environment.config_file)
        self._config = config = load_config(self.environment.config_file)
        self._reloading = threading.Lock()
        self._needs_new_host: list[str] = []
        self._stores = stores = Stores(self.environment, config, store)
        self._access_store = access_store
        self._audit_sink = audit_sink
        self._registry = Registry(self.environment, config, stores.switches, plugins or {}, entry_points=entry_points)
        self._parts = Parts(
            self.environment,
            config,
            stores,
            self._registry,
            lambda: self.access,
            has_own_store=access_store is not None,
        )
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
        return self._parts.reporter.report(self._query(by, selection, scan, cancel))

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
        return self._parts.reporter.overview(self._query(by, selection, scan, cancel))

    def sessions(
        self, *, scan: bool = True, cancel: threading.Event | None = None, **selection: Unpack[Selection]
    ) -> list[SessionUsage]:
        """The sessions that were active in the selected time, the latest first. Each comes whole."""
        return self._parts.reporter.sessions(self._query((), selection, scan, cancel))

    def session(
        self, id: str, *, harness: str | None = None, scan: bool = True, cancel: threading.Event | None = None
    ) -> SessionExplanation:
        """One session, and where its cost came from. The start of its id is enough."""
        from agentcode_usage.history.explanation.explain import explain

        query = self._query((), {}, scan, cancel)
        return self._parts.reporter.ask(
            query, lambda found: explain(found, self._parts.price_book, id, harness), with_agents=True
        )

    def short_ids(self, sessions: Iterable[str]) -> dict[str, str]:
        """For each of these session ids, a start of it that is enough for `session` and for a report's filter."""
        from agentcode_usage.history.reports.session_ids import SessionIds

        query = self._query((), {}, scan=False)
        return self._parts.reporter.ask(query, lambda found: SessionIds(found.db), with_agents=False).shorten(sessions)

    def session_to_link(
        self,
        id: str,
        *,
        harness: str | None = None,
        machine: str | None = None,
        begun: bool | None = None,
        scan: bool = True,
    ) -> SessionToLink:
        """The session that a typed id, or the start of one, means for `agents.link`, and who has it so far.

        With `begun`, it must be in the logs, and with `begun=False` the id is taken as it is. Otherwise an unknown id
        is taken as it is unless it is evidently a mistake. That, or a start that fits several, is an `InputError`.
        """
        from agentcode_usage.budgets import linking
        from agentcode_usage.history.reports.session_ids import SessionIds

        if not id.strip():
            raise InputError("the session's id is empty; `agentcode-usage report --by session` lists the ids")
        query, found = self._query((), {}, scan), linking.SessionToLink(harness, id.strip())
        if begun is not False:
            ids = self._parts.reporter.ask(query, lambda inputs: SessionIds(inputs.db), with_agents=False)
            found = (linking.find_session if begun else linking.find_or_assume_session)(ids, found.id, harness)
        found.agents = self._parts.meter.ask(lambda trees: linking.agents_with(trees.tables, found, machine))
        return found

    def watch(self, *, growth: bool = False) -> Watch:
        """Each request that is logged from now on, once. It returns when the history so far has been read.

        With `growth`, what a request's counts gain after it was given follows as a sum with the same id.
        """
        from agentcode_usage.history.live.watch import started

        return started(self._parts.new_watch(growth))

    def awatch(self, *, growth: bool = False) -> AsyncWatch:
        """`watch` for `async for`. It returns at once, and `async with` waits until the history has been read."""
        from agentcode_usage.history.live.watch import AsyncWatch

        return AsyncWatch(self._parts.new_watch(growth))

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
        self._parts.reporter.check_labels(self._query(by, selection, scan=False))

    def labels(self, *, scan: bool = True) -> list[str]:
        """The keys of the labels that any request, session or agent has."""
        return self._parts.reporter.label_keys(self._query((), {}, scan))

    def calendar(self, tz: str | tzinfo | None = None) -> Calendar:
        """Dates and spans as reports understand them, in `tz` or else in the local zone."""
        from agentcode_usage.history.reports.calendar import Calendar

        return Calendar(self.environment, tz)

    def spending(self, *, under: str | None = None, scan: bool = True) -> list[AgentSpending]:
        """Each agent's own cost, its subtree's and its remaining budget. `under` is the id of the topmost to list."""
        from agentcode_usage.budgets.spending import list_spending

        if scan:
            self.history.scan()
        return list_spending(self._parts.meter, self.access.agents, under)

    def verdict(
        self,
        agent: Caller | AgentRecord | NewAgent | str,
        *,
        scan: bool = True,
        allow_unseen: bool | None = None,
        under_way: bool = False,
        token: str | None = None,
        session: str | None = None,
    ) -> Verdict:
        """Whether the gate would admit the agent's next turn, why not, and how its tightest budget stands.

        It spends nothing. With a `token`, it finds only that token's agent and its descendants. With a `session`, a
        live agent claims that first, unless it has done so. The other options are those of `gate.check`.
        """
        from agentcode_usage.budgets.verdict import judge

        ask = partial(judge, meter=self._parts.meter, scan=scan, allow_unseen=allow_unseen, under_way=under_way)
        if isinstance(agent, str) or token is not None or session is not None:
            name = agent if isinstance(agent, str) else agent.reference
            # Once `access` exists, pydantic has been imported, and the gate may have a policy.
            quick = None if "access" in vars(self) else self._parts.quick_check()
            if quick and (found := quick.find(name, token, session)):
                return ask(quick.check, quick.reservations, caller=found)
            agent = self._find_agent(name, token, session)
        from agentcode_usage.access.model import Caller

        caller = agent if isinstance(agent, Caller) else agent.caller
        return ask(self.access.gate.check, self.access.reservations, caller=caller)

    def record(self, caller: Caller, request: Request) -> Decimal:
        """Store a request as this agent's, durably and once for each key. Returns its cost, or 0 for a repeat."""
        return self._parts.recorder.record(caller, request)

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

    def harness_of(self, program: str | os.PathLike[str]) -> str:
        """The harness that `run` takes this program for. One that it does not know is an `InputError`."""
        from agentcode_usage.budgets.running.launchers import Launchers

        return Launchers(self._registry).harness_of(os.fspath(program))

    def examine_plugins(self) -> list[PluginInfo]:
        """`plugins.describe()`, with the errors that show only once domains and providers are asked for."""
        errors = [*self.access.domains.errors().items(), *((each.name, each.error) for each in self.quota.providers())]
        plugins = self.plugins.describe()
        for each in plugins:
            each.error = each.error or "; ".join(text for name, text in errors if text and name == each.name) or None
        return plugins

    def reload(self) -> list[str]:
        """Apply `config.toml` if it has changed. Returns the changed keys that only a new host can apply.

        A file with a mistake is a `ConfigError`, and the settings stay as they were.
        """
        with self._reloading:
            if (version := version_of(self.environment.config_file)) != self._config_version:
                config, ignored = self._config.updated_to(load_config(self.environment.config_file))
                self._parts.configure(config)
                self._config, self._config_version, self._needs_new_host = config, version, ignored
                vars(self).pop("quota", None)  # it is built anew on its next use
            return self._needs_new_host

    @property
    def machine(self) -> str:
        """This machine's name in reports."""
        return self._config.machine_name

    def store_status(self) -> Literal["local", "reached", "unreachable"]:
        """Whether the stores are this machine's own files or, in a fleet, whether the server answers."""
        if not self._stores.server:
            return "local"
        try:
            self._stores.server.now()
        except StoreError:
            return "unreachable"
        return "reached"

    @property
    def history(self) -> History:
        return self._parts.history

    @cached_property
    def prices(self) -> Prices:
        from agentcode_usage.history.prices.service import Prices

        return Prices(self.environment, self._parts.price_book, lambda: self._stores.ledgers)

    @cached_property
    def quota(self) -> QuotaReader:
        from agentcode_usage.budgets.windows import spent_between
        from agentcode_usage.quota.reader import QuotaReader

        spending = partial(spent_between, self.report, lambda: self.machine)
        return QuotaReader(self.environment, self._config, self._stores.switches, self._registry, spending)

    @cached_property
    def access(self) -> Access:
        from agentcode_usage.access import audit, schema, sql_store
        from agentcode_usage.access.domains import Domains
        from agentcode_usage.access.link_maker import ThisMachine
        from agentcode_usage.access.service import Access
        from agentcode_usage.budgets.context import ToolContext

        store, sink, now = self._access_store, self._audit_sink, self.environment.now
        if store is None:
            own_machine = None if self._stores.server else lambda: self.machine
            store = sql_store.SqlStore(self._stores.open(schema.SCHEMA), self._stores.now, own_machine)
        if sink is None:
            sink = audit.AuditTrail(self._stores.open(audit.SCHEMA), now, timedelta(days=self._config.audit.keep_days))
        return Access(
            self.environment,
            Domains(self._registry, self._stores.switches),
            store,
            sink,
            ThisMachine(lambda: self.machine, lambda harness: harness in self._registry.implementing("usage")),
            context_for=lambda caller: ToolContext(
                caller, self.report, self.spending, self.verdict, lambda: self.quota
            ),
            budgets=self._parts.budgets,
        )

    def close(self) -> None:
        self._parts.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _query(
        self, by: str | Sequence[str], selection: Selection, scan: bool, cancel: threading.Event | None = None
    ) -> Query:
        from agentcode_usage.history.reports.query import Query

        query = Query(self.environment, by, selection)  # a wrong call fails before a long scan
        if scan:
            self._parts.reporter.check_labels(query)
            self.history.scan(cancel=cancel)
        return query

    def _find_agent(self, name: str, token: str | None, session: str | None) -> Caller:
        agents = self.access.agents if token is None else self.access.agents.acting_as(token)
        agent = agents.get(name, or_self=True)
        is_held = any(claim.session == session and claim.until is None for claim in agent.claims)
        if session and not is_held and agent.state == "live":
            self.history.scan()  # where a harness keeps a growing sum, the agent pays for what it adds to this one
            agents.claim(agent.reference, session)
        return agent.caller
