"""On-or-off settings: `plugins.NAME`, `quota.PROVIDER`, `domains.ID.HARNESS` and `agents.NAME.ID`."""

from collections.abc import Mapping

from agentcode_usage.base.database import Database, Schema
from agentcode_usage.base.errors import InputError

SETTINGS = Schema("settings", ["CREATE TABLE switches (name TEXT PRIMARY KEY, is_on INTEGER NOT NULL)"])


class Switches:
    """They are kept in a store. A switch that `config.toml` sets wins over the store, and is locked."""

    def __init__(self, database: Database, locked: Mapping[str, bool]) -> None:
        self._database = database
        self._locked = locked

    def all(self) -> dict[str, bool]:
        """Every switch that has been set. The others are at their shipped defaults."""
        return self._stored() | {**self._locked}

    def lock(self, locked: Mapping[str, bool]) -> None:
        """Take these in place of the switches that `config.toml` had set."""
        self._locked = locked

    def is_locked(self, name: str) -> bool:
        return name in self._locked

    def set(self, name: str, on: bool | None) -> None:
        """Switch `name` on or off. None returns it to its shipped default."""
        if self.is_locked(name):
            raise InputError(f"{name} is set in config.toml; change it there")
        with self._database.write() as db:
            db.execute("DELETE FROM switches WHERE name = ?", (name,))
            if on is not None:
                db.execute("INSERT INTO switches VALUES (?, ?)", (name, int(on)))

    def replace_all(self, switches: Mapping[str, bool]) -> None:
        with self._database.write() as db:
            db.execute("DELETE FROM switches")
            db.executemany("INSERT INTO switches VALUES (?, ?)", [(name, int(on)) for name, on in switches.items()])

    def _stored(self) -> dict[str, bool]:
        rows = self._database.fetch("SELECT name, is_on FROM switches") if self._database.exists() else []
        return {name: bool(on) for name, on in rows}
