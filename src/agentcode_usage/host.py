"""`Host`: the one object an application holds."""

from __future__ import annotations

import os
import threading
from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self, Unpack

from agentcode_usage import switches
from agentcode_usage.config import load_config
from agentcode_usage.environment import Clock, Environment, system_clock
from agentcode_usage.registry import Registry
from agentcode_usage.storage import Database, Schema, SqliteDatabase

if TYPE_CHECKING:
    from agentcode_usage.access import Access, AccessStore, AuditSink
    from agentcode_usage.history.history import History
    from agentcode_usage.history.reports.lineage import Attribution
    from agentcode_usage.history.reports.query import Query, Selection
    from agentcode_usage.history.reports.results import Report, SessionUsage
    from agentcode_usage.quota.reader import QuotaReader
    from agentcode_usage.spending import AgentSpending


class Host:
    """Plugins, and what they tell. A part that is not used opens no file and imports nothing."""

    def __init__(
        self,
        *,
        home: str | os.PathLike[str] | None = None,
        env: Mapping[str, str] | None = None,
        clock: Clock = system_clock,
        plugins: Mapping[str, object] | None = None,
        entry_points: bool = True,
        access_store: AccessStore | None = None,
        audit_sink: AuditSink | None = None,
    ) -> None:
        """A host for this process's user or, given a `home`, for that folder alone, with `env` as its variables.

        `plugins` are loaded by name beside the installed ones, or alone with `entry_points=False`.
        """
        variables = dict((os.environ if home is None else {}) if env is None else env)
        self.environment = Environment(Path(home or variables.get("HOME") or Path.home()).absolute(), variables, clock)
        self.config = load_config(self.environment.config_file)
        self._access_store = access_store
        self._audit_sink = audit_sink
        self._databases: dict[str, SqliteDatabase] = {}
        self.switches = switches.Switches(self.database(switches.SCHEMA), self.config.switches)
        self.plugins = Registry(
            self.environment, self.config, self.switches, (plugins or {}).items(), entry_points=entry_points
        )

    def report(
        self,
        by: str | Sequence[str] = "day",
        *,
        scan: bool = True,
        cancel: threading.Event | None = None,
        **selection: Unpack[Selection],
    ) -> Report:
        """What was spent, in all and `by` day, week, month, harness, model, project, agent or session.

        Reads what is new first, unless `scan` is false. Setting `cancel` ends the call with `Cancelled`.
        """
        return self.history.report(self._query(by, selection, scan, cancel), self._attribution())

    def sessions(
        self, *, scan: bool = True, cancel: threading.Event | None = None, **selection: Unpack[Selection]
    ) -> list[SessionUsage]:
        """The sessions that were active in the selected time, the latest first. Each comes whole."""
        return self.history.sessions(self._query((), selection, scan, cancel), self._attribution())

    async def areport(
        self, by: str | Sequence[str] = "day", *, scan: bool = True, **selection: Unpack[Selection]
    ) -> Report:
        """`report` without blocking the event loop. Cancelling the task stops the scan."""
        from agentcode_usage.concurrency import cancellable

        return await cancellable(lambda cancel: self.report(by, scan=scan, cancel=cancel, **selection))

    async def asessions(self, *, scan: bool = True, **selection: Unpack[Selection]) -> list[SessionUsage]:
        """`sessions` without blocking the event loop. Cancelling the task stops the scan."""
        from agentcode_usage.concurrency import cancellable

        return await cancellable(lambda cancel: self.sessions(scan=scan, cancel=cancel, **selection))

    def spending(self, *, under: str | None = None, scan: bool = True) -> list[AgentSpending]:
        """Each agent's own cost, its subtree's and its remaining budget. `under` is the id of the topmost to list."""
        from agentcode_usage.spending import Accounts

        if scan:
            self.history.scan()
        return Accounts(self).statements(under)

    def _attribution(self) -> Attribution:
        """Reads the agents only if a report asks about one, and if there can be any."""
        from agentcode_usage.attribution import Owners

        @cache
        def owners() -> Owners:
            has_agents = self._access_store is not None or (self.environment.data_folder / "access.db").exists()
            return Owners(self.access.agents.list() if has_agents else ())

        return lambda lineage: owners().names(lineage)

    def _query(
        self, by: str | Sequence[str], selection: Selection, scan: bool, cancel: threading.Event | None
    ) -> Query:
        from agentcode_usage.history.reports.query import Query

        query = Query(self.environment, by, selection)  # a wrong call fails before a long scan
        if scan:
            self.history.scan(cancel=cancel)
        return query

    @cached_property
    def history(self) -> History:
        from agentcode_usage.history.history import History
        from agentcode_usage.history.ledger.schema import LEDGER

        return History(self.environment, self.config, self.plugins, self._file(LEDGER))

    @cached_property
    def quota(self) -> QuotaReader:
        from agentcode_usage.quota.reader import QuotaReader

        return QuotaReader(self.environment, self.config, self.switches, self.plugins)

    @cached_property
    def access(self) -> Access:
        from agentcode_usage.wiring import build_access

        return build_access(self, store=self._access_store, audit=self._audit_sink)

    def database(self, schema: Schema) -> Database:
        """The store with this schema. It is created when it is first used."""
        return self._file(schema)

    def store_time(self) -> datetime:
        """The time by which grants expire."""
        return self.environment.now()

    def _file(self, schema: Schema) -> SqliteDatabase:
        path = self.environment.data_folder / f"{schema.name}.db"
        return self._databases.setdefault(schema.name, SqliteDatabase(path, schema))

    def close(self) -> None:
        for database in self._databases.values():
            database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
