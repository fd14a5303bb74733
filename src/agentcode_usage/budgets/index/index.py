"""Opens the index, and brings it up to date with the ledger, the agents and the prices."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import msgspec
from msgspec import Struct

from agentcode_usage.base.database import Connection
from agentcode_usage.base.environment import Environment
from agentcode_usage.base.errors import StoreError, StoreNotWritableError
from agentcode_usage.base.sqlite import SqliteDatabase
from agentcode_usage.budgets.index.charging import Charger
from agentcode_usage.budgets.index.schema import INDEX, TABLE_NAMES, TABLES
from agentcode_usage.budgets.index.tables import Tables
from agentcode_usage.budgets.index.updating import Update
from agentcode_usage.history.ledger import feed
from agentcode_usage.history.ledger.schema import Profile, StoredGap, digest, identify, pack
from agentcode_usage.history.ledger.tables import load_bodies
from agentcode_usage.history.ledgers import Ledgers
from agentcode_usage.history.prices.book import PriceBook
from agentcode_usage.history.reports.pricing import schedules_of

if TYPE_CHECKING:
    from agentcode_usage.access.model import Changes

T = TypeVar("T")

AgentFeed = Callable[[str | None], "Changes | None"]
"""Gives the agents that have changed since a cursor, or None if none has."""

VERSION = 1
"""Raise this with any change to the rules or to a row's body, so that no index of an earlier release is used."""

_FOLDER_PREFIX = "budgets-"
_UNUSED_SECONDS = 30 * 24 * 60 * 60


class _Progress(Struct):
    """What the index was made from."""

    sessions: feed.Cursor | None = None
    agents: str | None = None
    rates: dict[int, int] = {}
    """For each profile, a hash of the rates that its requests were charged at."""


class Index:
    def __init__(
        self,
        environment: Environment,
        machine: str,
        ledgers: Ledgers,
        prices: PriceBook,
        agents: AgentFeed,
        settings: object | None,
    ) -> None:
        """Hosts with equal `settings` share one file. With None, this host has a temporary file to itself."""
        self._platform = environment.platform
        self._cache_folder = environment.cache_folder
        self._machine = machine
        self._ledgers = ledgers
        self._prices = prices
        self._agents = agents
        name = digest(VERSION, TABLES, bytes(environment.data_folder), environment.platform, machine, settings)
        path = environment.cache_folder / f"{_FOLDER_PREFIX}{name}" / f"{INDEX.name}.db"
        self._file = SqliteDatabase.temporary(INDEX) if settings is None else SqliteDatabase(path, INDEX)

    def ask(self, question: Callable[[Tables, list[StoredGap]], T]) -> T:
        """`question` gets the tables, with all that has been stored so far, and the open gaps."""
        self._ledgers.contribute()
        file = self._file
        try:
            return self._ask(file, question)
        except StoreError:
            # If a new file works, this one was damaged or could not be written. It held nothing of its own.
            answer = self._ask(fresh := SqliteDatabase.temporary(INDEX), question)
        self._file = fresh
        file.close()
        _remove(file.path)
        return answer

    @contextmanager
    def as_it_is(self) -> Iterator[Tables]:
        """The tables as `ask` last left them. This waits for nobody."""
        with self._file.read() as db:
            yield Tables(db, self._machine)

    def close(self) -> None:
        self._file.close()

    def _ask(self, file: SqliteDatabase, question: Callable[[Tables, list[StoredGap]], T]) -> T:
        """The lock is taken before the feeds are read, so that an older reading never follows a newer one."""
        with file.write() as db:
            row = db.execute("SELECT body FROM progress").fetchone()
            progress = msgspec.msgpack.decode(row[0], type=_Progress) if row else _Progress()
            if not progress.sessions:
                self._remove_unused_files(file.path)
            tables = Tables(db, self._machine)
            gaps = self._update(db, tables, progress)
            return question(tables, gaps)

    def _update(self, db: Connection, tables: Tables, before: _Progress) -> list[StoredGap]:
        with self._read_ledger() as ledger:
            profiles = load_bodies(ledger, "profiles", Profile)
            schedules = schedules_of(self._prices, profiles)
            rates = {id: identify(schedule) for id, schedule in schedules.items()}
            sessions, agents = feed.read(ledger, before.sessions), self._agents(before.agents)
            if sessions.since is None or not before.rates.items() <= rates.items() or _lacks_any(db, agents):
                for table in TABLE_NAMES:
                    db.execute(f"DELETE FROM {table}")
                sessions.since, agents = None, agents if agents and agents.is_complete else self._agents(None)
            after = _Progress(sessions.cursor, agents.cursor if agents else before.agents, rates)
            update, gaps = Update(tables, self._platform), self._ledgers.load_gaps(ledger)
            if after != before or sessions.since is None:
                update.save_sessions(ledger, sessions.since)
                update.save_agents(agents.agents if agents else ())
                update.charge(Charger(tables, ledger, profiles, schedules))
                db.execute("REPLACE INTO progress (rowid, body) VALUES (1, ?)", (pack(after),))
        update.save_gaps(gaps)
        return gaps

    @contextmanager
    def _read_ledger(self) -> Iterator[Connection]:
        ledger = self._ledgers.whole
        with ledger.read() as db:
            if feed.is_started(db):
                yield db
                return
        with suppress(StoreNotWritableError):  # without the feed, the index is made anew each time
            feed.start(ledger)
        with ledger.read() as db:
            yield db

    def _remove_unused_files(self, in_use: Path) -> None:
        """Each change of the settings leaves one behind."""
        with suppress(OSError):
            for path in self._cache_folder.glob(f"{_FOLDER_PREFIX}*/{in_use.name}"):
                if path != in_use and path.stat().st_mtime < time.time() - _UNUSED_SECONDS:
                    _remove(path)


def _lacks_any(db: Connection, changes: Changes | None) -> bool:
    """Whether the access store lacks an agent that the index has, so that it must be another or a restored one."""
    if not changes or not changes.is_complete:
        return False
    return not {id for (id,) in db.execute("SELECT id FROM members")} <= {agent.id for agent in changes.agents}


def _remove(path: Path) -> None:
    for suffix in ("", "-wal", "-shm"):
        with suppress(OSError):
            Path(f"{path}{suffix}").unlink()
