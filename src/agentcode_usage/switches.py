"""On-or-off settings: `plugins.NAME`, `quota.PROVIDER` and `domains.ID.HARNESS`."""

from collections.abc import Mapping

from agentcode_usage.errors import InputError
from agentcode_usage.storage import Database, Schema

SCHEMA = Schema("settings", ["CREATE TABLE switches (name TEXT PRIMARY KEY, is_on INTEGER NOT NULL)"])


class Switches:
    """Kept in the store. One that `config.toml` sets wins, and is locked."""

    def __init__(self, database: Database, locked: Mapping[str, bool]) -> None:
        self._database = database
        self._locked = locked

    def all(self) -> dict[str, bool]:
        """Every switch that has been set. The others are at their shipped defaults."""
        if not self._database.exists():
            return dict(self._locked)
        with self._database.read() as db:
            return {name: bool(on) for name, on in db.execute("SELECT name, is_on FROM switches")} | {**self._locked}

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
