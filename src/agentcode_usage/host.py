"""`Host`: the one object an application holds."""

from __future__ import annotations

import os
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

from agentcode_usage import switches
from agentcode_usage.config import load_config
from agentcode_usage.environment import Clock, Environment, system_clock
from agentcode_usage.registry import Registry
from agentcode_usage.storage import Database, Schema, SqliteDatabase

if TYPE_CHECKING:
    from agentcode_usage.access import Access, AccessStore, AuditSink
    from agentcode_usage.quota.reader import QuotaReader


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
        self._databases: dict[str, Database] = {}
        self.switches = switches.Switches(self.database(switches.SCHEMA), self.config.switches)
        self.plugins = Registry(
            self.environment, self.config, self.switches, (plugins or {}).items(), entry_points=entry_points
        )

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
        path = self.environment.data_folder / f"{schema.name}.db"
        return self._databases.setdefault(schema.name, SqliteDatabase(path, schema))

    def close(self) -> None:
        for database in self._databases.values():
            database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
