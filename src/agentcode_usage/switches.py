"""On-or-off settings: `plugins.NAME`, `quota.PROVIDER`, `domains.ID.HARNESS` and `agents.NAME.ID`."""

from collections.abc import Mapping
from contextlib import suppress

from agentcode_usage.errors import InputError, StoreError
from agentcode_usage.storage import Database, Schema

SCHEMA = Schema("settings", ["CREATE TABLE switches (name TEXT PRIMARY KEY, is_on INTEGER NOT NULL)"])
LAST_KNOWN = Schema("fleet-settings", SCHEMA.migrations)


class Switches:
    """Kept in the store. One that `config.toml` sets wins, and is locked."""

    def __init__(self, database: Database, locked: Mapping[str, bool]) -> None:
        self._database = database
        self._locked = locked

    def all(self) -> dict[str, bool]:
        """Every switch that has been set. The others are at their shipped defaults."""
        return self._stored() | {**self._locked}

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

    def _stored(self) -> dict[str, bool]:
        return _load(self._database)


class FleetSwitches(Switches):
    """Kept on the server, and as last known while it is away.

    What was switched off on this machine before it joined stays off here, until it is set again.
    """

    def __init__(self, shared: Database, last_known: Database, own: Database, locked: Mapping[str, bool]) -> None:
        super().__init__(shared, locked)
        self._last_known = last_known
        self._own = own

    def set(self, name: str, on: bool | None) -> None:
        super().set(name, on)
        if name in _load(self._own):
            Switches(self._own, {}).set(name, None)
        self._stored()

    def _stored(self) -> dict[str, bool]:
        try:
            shared = _load(self._database)
        except StoreError:
            shared = _load(self._last_known)
        else:
            with suppress(StoreError):  # a full disk must not hide what the server said
                self._remember(shared)
        return {name: on for name, on in _load(self._own).items() if not on} | shared

    def _remember(self, shared: dict[str, bool]) -> None:
        if shared != _load(self._last_known):
            with self._last_known.write() as db:
                db.execute("DELETE FROM switches")
                db.executemany("INSERT INTO switches VALUES (?, ?)", shared.items())


def _load(database: Database) -> dict[str, bool]:
    rows = database.fetch("SELECT name, is_on FROM switches") if database.exists() else []
    return {name: bool(on) for name, on in rows}
