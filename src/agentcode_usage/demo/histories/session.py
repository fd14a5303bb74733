"""What every harness's writer shares: a made-up conversation, its true totals, and the two kinds of storage."""

import sqlite3
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from datetime import UTC, datetime
from operator import add
from pathlib import Path
from typing import Any, ClassVar, Self

from msgspec import Struct, json, structs

from agentcode_usage.demo.histories.dice import Dice

Json = dict[str, Any]

PACE = 45_000
"""Milliseconds from one request to the next, on average."""

_CONTEXT_LIMIT = 160_000
_FOLLOW_UPS = ("Run the tests again", "Handle the empty case too", "Simplify that", "Go on", "Update the docs")
_INPUT_USD_PER_MILLION = {"claude-opus-4-8": 5, "claude-sonnet-4-6": 3, "claude-haiku-4-5": 1}


class Totals(Struct, frozen=True):
    """Counted as a report counts them: `input` excludes the cache."""

    requests: int = 0
    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0

    def __add__(self, other: "Totals") -> "Totals":
        return Totals(*map(add, structs.astuple(self), structs.astuple(other)))

    @property
    def prompt(self) -> int:
        return self.input + self.cache_read + self.cache_write

    def costs(self, model: str) -> dict[str, float]:
        """Dollars for each count, for the harnesses that record a price."""
        rate = _INPUT_USD_PER_MILLION[model] / 1e6
        factors = {"input": 1, "output": 5, "cache_read": 0.1, "cache_write": 1.25}
        return {count: getattr(self, count) * factor * rate for count, factor in factors.items()}


class Plan(Struct, frozen=True, kw_only=True):
    """What a session is about, and how bulky its log is."""

    project: str = "/home/dev/shop"
    title: str = "Fix the cart total"
    instructions: int = 1000
    """Characters in each of the long texts, such as the system prompt, that open a log."""
    tool_output: int = 200
    """Characters in a tool's result, on average."""


class Step(Struct, frozen=True):
    """One request. The first of a turn has a `prompt`; all but the last call a tool, which gives a `result`."""

    at: int
    prompt: str | None
    answer: str
    result: str | None
    usage: Totals


class Session(ABC):
    """Writes one session as its harness would. Times are epoch milliseconds."""

    harness: ClassVar[str]
    models: ClassVar[tuple[str, ...]] = ("claude-sonnet-4-6", "claude-opus-4-8", "claude-haiku-4-5")
    bills_cache_writes: ClassVar[bool] = True
    path: Path

    def __init__(
        self, home: Path, plan: Plan, *, seed: int, start: int, parent: Self | None = None, origin: Self | None = None
    ) -> None:
        """A subagent has a `parent`, and a fork an `origin`."""
        self.home, self.plan, self.parent, self.origin = home, plan, parent, origin
        self.dice = Dice(f"{self.harness} {seed}")
        self.now = start
        self.model = self.dice.choices(self.models, weights=(5, 4, 1))[0]
        self.totals = Totals()
        self._context = 0
        with self._transaction():
            self._begin()

    def append(self, requests: int) -> Totals:
        """Write this many more requests, over `PACE` milliseconds each, and give what they spent."""
        steps = list(self._steps(requests))
        spent = sum((step.usage for step in steps), Totals())
        self.totals += spent
        with self._transaction():
            self._write(steps)
        return spent

    def _transaction(self) -> AbstractContextManager[None]:
        return nullcontext()

    @abstractmethod
    def _begin(self) -> None:
        """Write what comes before the first request."""

    @abstractmethod
    def _write(self, steps: list[Step]) -> None:
        """Write these requests, which `totals` already includes."""

    def _steps(self, requests: int) -> Iterator[Step]:
        dice = self.dice
        while requests:
            turn = min(dice.about(8), requests)
            requests -= turn
            self.now += turn * PACE
            at = self.now - turn * PACE // 4  # a long pause, then a burst
            for index in range(turn):
                at += dice.randrange(PACE // 20, PACE // 4)
                prompt = dice.choice(_FOLLOW_UPS) if self._context else self.plan.title
                result = dice.code(dice.about(self.plan.tool_output)) if index < turn - 1 else None
                yield Step(at, None if index else prompt, dice.prose(dice.about(150)), result, self._spend())

    def _spend(self) -> Totals:
        """Each request reads the context so far from the cache and adds to it, until it is full and starts over."""
        dice = self.dice
        cached = self._context if self._context < _CONTEXT_LIMIT else 0
        added = dice.about(1500) if cached else dice.randrange(12_000, 24_000)
        written = added if self.bills_cache_writes else 0
        self._context = cached + added
        return Totals(1, added - written + dice.about(20), dice.about(450), cached, written)


class LogSession(Session):
    """A session that is one JSON Lines file. `_begin` sets its `path`."""

    def _write(self, steps: list[Step]) -> None:
        self._log(line for step in steps for line in self._lines(step))

    @abstractmethod
    def _lines(self, step: Step) -> Iterator[Json]: ...

    def _log(self, lines: Iterable[Json], path: Path | None = None) -> None:
        path = path or self.path
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("ab") as file:
            file.writelines(json.encode(line) + b"\n" for line in lines)

    def _logged(self) -> list[Json]:
        return [json.decode(line) for line in self.path.read_bytes().splitlines()]


class DatabaseSession(Session):
    """A session that is rows in a SQLite database. The first session creates the database from `schema`."""

    path_in_home: ClassVar[str]
    schema: ClassVar[str]

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        self.path = self.home / self.path_in_home
        is_new = not self.path.exists()
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(self.path)) as self._db, self._db:
            self._db.execute("PRAGMA synchronous = OFF")
            if is_new:
                self._db.executescript(f"PRAGMA journal_mode = WAL; BEGIN; {self.schema} COMMIT;")
            yield
        del self._db  # or the session could not be pickled

    def _insert(self, table: str, **row: object) -> None:
        """Lists and dicts are stored as JSON text."""
        values = [json.encode(value).decode() if isinstance(value, list | dict) else value for value in row.values()]
        self._db.execute(f"INSERT INTO {table} ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})", values)


def iso(at: int) -> str:
    return datetime.fromtimestamp(at / 1000, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
