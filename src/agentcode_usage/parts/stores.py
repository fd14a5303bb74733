"""A host's stores: files of this machine, or tables on a fleet's server. None is opened before it is used."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

from agentcode_usage.base.config import Config
from agentcode_usage.base.database import Database, Schema
from agentcode_usage.base.environment import Environment
from agentcode_usage.base.errors import ConfigError
from agentcode_usage.base.sqlite import SqliteDatabase
from agentcode_usage.loading.switches import SETTINGS, Switches

if TYPE_CHECKING:
    from agentcode_usage.fleet.connections import PostgresServer
    from agentcode_usage.history.ledgers import Ledgers


class Stores:
    def __init__(self, environment: Environment, config: Config, address: str | None) -> None:
        """`address` is that of a fleet's server, in place of the one in `config.toml`."""
        self._environment, self._config = environment, config
        address = config.store.text if address is None and config.store else address
        self.server = None if address is None else _server_at(address)
        self.now = self.server.now if self.server else environment.now
        """The clock by which grants and reservations expire."""
        self._files: dict[str, SqliteDatabase] = {}
        self._shared: dict[str, Database] = {}
        self.switches = self._open_switches()

    def open(self, schema: Schema) -> Database:
        """The store with this schema: on the fleet's server if there is one, and otherwise in a file."""
        if not self.server:
            return self._file(schema)
        from agentcode_usage.fleet.postgres import PostgresDatabase

        return self._shared.setdefault(schema.name, PostgresDatabase(self.server, schema))

    @cached_property
    def ledgers(self) -> Ledgers:
        from agentcode_usage.history.ledger.schema import LEDGER
        from agentcode_usage.history.ledgers import Ledgers

        own = self._file(LEDGER)
        if not self.server:
            return Ledgers(own, None)
        from agentcode_usage.fleet.schema import FLEET_LEDGER
        from agentcode_usage.fleet.sync import Fleet

        return Ledgers(own, Fleet(own, self.open(FLEET_LEDGER), self._config.machine_name))

    def close(self) -> None:
        for database in (*self._files.values(), *self._shared.values()):
            database.close()

    def _open_switches(self) -> Switches:
        own, locked = self._file(SETTINGS), self._config.switches
        if not self.server:
            return Switches(own, locked)
        from agentcode_usage.fleet.switches import LAST_KNOWN, FleetSwitches

        return FleetSwitches(self.open(SETTINGS), self._file(LAST_KNOWN), own, locked)

    def _file(self, schema: Schema) -> SqliteDatabase:
        path = self._environment.data_folder / f"{schema.name}.db"
        return self._files.setdefault(schema.name, SqliteDatabase(path, schema))


def _server_at(address: str) -> PostgresServer:
    try:
        from agentcode_usage.fleet.connections import PostgresServer
    except ImportError as error:
        raise ConfigError("`store` needs the extra [postgres], which is: pip install 'psycopg[binary]'") from error
    return PostgresServer(address)
