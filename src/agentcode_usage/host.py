"""`Host`: the one object an application holds."""

from __future__ import annotations

import os
import threading
from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self, Unpack

from msgspec.structs import replace

from agentcode_usage import switches
from agentcode_usage.config import Secret, load_config
from agentcode_usage.environment import Clock, Environment, system_clock
from agentcode_usage.errors import ConfigError
from agentcode_usage.registry import Registry
from agentcode_usage.storage import Database, Schema, SqliteDatabase

if TYPE_CHECKING:
    from pluggy import PluginManager

    from agentcode_usage.access import Access, AccessStore, AuditSink
    from agentcode_usage.history.history import History
    from agentcode_usage.history.reports.lineage import Attribution
    from agentcode_usage.history.reports.query import Query, Selection
    from agentcode_usage.history.reports.results import Report, SessionUsage
    from agentcode_usage.quota.reader import QuotaReader
    from agentcode_usage.spending import AgentSpending
    from agentcode_usage.storage.server import Server


class Host:
    """Plugins, and what they tell. A part that is not used opens no file and imports nothing."""

    def __init__(
        self,
        *,
        home: str | os.PathLike[str] | None = None,
        env: Mapping[str, str] | None = None,
        clock: Clock = system_clock,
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
        own_data = None if data_folder is None else Path(data_folder).absolute()
        self.environment = Environment(home, variables, clock, own_data=own_data)
        self.config = load_config(self.environment.config_file)
        if store is not None:
            self.config = replace(self.config, store=Secret(store))
        self._server = _server_at(self.config.store) if self.config.store else None
        self._access_store = access_store
        self._audit_sink = audit_sink
        self._databases: dict[str, SqliteDatabase] = {}
        self._shared: dict[str, Database] = {}
        self.switches = self._switches()
        self.plugins = Registry(self.environment, self.config, self.switches, plugins or {}, entry_points=entry_points)

    def report(
        self,
        by: str | Sequence[str] = "day",
        *,
        scan: bool = True,
        cancel: threading.Event | None = None,
        **selection: Unpack[Selection],
    ) -> Report:
        """What was spent, in all and `by` day, week, month, harness, model, machine, project, agent or session.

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
            is_elsewhere = self._access_store is not None or self._server is not None
            has_agents = is_elsewhere or (self.environment.data_folder / "access.db").exists()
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
        from agentcode_usage.history.ledger.schema import FLEET_LEDGER, LEDGER

        shared = self.database(FLEET_LEDGER) if self._server else None
        return History(self.environment, self.config, self.plugins, self._file(LEDGER), shared)

    @cached_property
    def quota(self) -> QuotaReader:
        from agentcode_usage.quota.reader import QuotaReader

        return QuotaReader(self.environment, self.config, self.switches, self.plugins)

    @cached_property
    def access(self) -> Access:
        from agentcode_usage.wiring import build_access

        return build_access(self, store=self._access_store, audit=self._audit_sink)

    def database(self, schema: Schema) -> Database:
        """The store with this schema: on the fleet's server, if there is one. It is created when it is first used."""
        if not self._server:
            return self._file(schema)
        from agentcode_usage.storage.postgres import PostgresDatabase

        return self._shared.setdefault(schema.name, PostgresDatabase(self._server, schema))

    def store_time(self) -> datetime:
        """The time by which grants expire: in a fleet, the server's."""
        return self._server.now() if self._server else self.environment.now()

    def _switches(self) -> switches.Switches:
        own, locked = self._file(switches.SCHEMA), self.config.switches
        if not self._server:
            return switches.Switches(own, locked)
        return switches.FleetSwitches(self.database(switches.SCHEMA), self._file(switches.LAST_KNOWN), own, locked)

    def _file(self, schema: Schema) -> SqliteDatabase:
        path = self.environment.data_folder / f"{schema.name}.db"
        return self._databases.setdefault(schema.name, SqliteDatabase(path, schema))

    def close(self) -> None:
        for database in (*self._databases.values(), *self._shared.values()):
            database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _server_at(address: Secret) -> Server:
    try:
        from agentcode_usage.storage.server import Server
    except ImportError as error:
        raise ConfigError("`store` needs the extra [postgres], which is: pip install 'psycopg[binary]'") from error
    return Server(address.text)
