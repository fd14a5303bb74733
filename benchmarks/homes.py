"""Generated homes, kept between runs."""

import hashlib
import os
import pickle
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

import click

from agentcode_usage.demo import histories
from agentcode_usage.demo.histories import (
    ClaudeSession,
    CodexSession,
    GooseSession,
    History,
    LegacyCodexSession,
    PiDurableSession,
    PiSession,
    Plan,
    Session,
    Shape,
)
from benchmarks import WORK, recorded

APPENDED_REQUESTS = 10

Recipe = Callable[[History, int], None]
"""Fills a history up to a number of bytes."""


@dataclass
class Home:
    history: History
    miscounts: dict[str, str] = field(default_factory=dict)
    """By how much each peer that got the totals wrong was off."""

    @property
    def path(self) -> Path:
        return self.history.home

    @property
    def files(self) -> set[Path]:
        return {session.path for session in self.history.sessions}

    def append(self) -> None:
        with self.changing() as history:
            history.sessions[0].append(APPENDED_REQUESTS)

    @contextmanager
    def changing(self) -> Iterator[History]:
        """A change that is interrupted leaves no saved truth, so the home is generated anew."""
        _state_file(self.path).unlink(missing_ok=True)
        yield self.history
        _state_file(self.path).write_bytes(pickle.dumps(self.history))

    def verdict(self, program: str) -> str:
        return f"**wrong**: {self.miscounts[program]}" if program in self.miscounts else "exact"

    def label(self, program: str) -> str:
        return f"{program}, which miscounts" if program in self.miscounts else program

    def __str__(self) -> str:
        size = sum(file.stat().st_size for file in self.files) / 2**20
        return f"{size:,.0f} MiB, {len(self.files):,} file(s), {self.history.totals.requests:,} requests"


def open_home(recipe: str, mebibytes: int) -> Home:
    """The home of that recipe and size, with its files in the page cache."""
    path = WORK / "homes" / f"{recipe}-{mebibytes}"
    if _state_file(path).exists():
        home = Home(pickle.loads(_state_file(path).read_bytes()))
    else:
        click.echo(f"Generating {path.name}", err=True)
        shutil.rmtree(path, ignore_errors=True)
        home = Home(History(path))
        with home.changing() as history:
            RECIPES[recipe](history, mebibytes << 20)
        os.sync()  # or writing it out would compete with the first contender
    for file in home.files:
        with file.open("rb") as source, open(os.devnull, "wb") as nowhere:
            shutil.copyfileobj(source, nowhere)
    return home


def _state_file(home: Path) -> Path:
    """Named after the home's place and the code that wrote it, so a change to either generates it anew."""
    sources = [Path(__file__), Path(recorded.__file__), *sorted(Path(histories.__file__).parent.glob("*.py"))]
    digest = hashlib.sha256(b"".join([bytes(home), *map(Path.read_bytes, sources)]))
    return home / f"history-{digest.hexdigest()[:12]}.pickle"


def _sessions(shape: Shape) -> Recipe:
    def fill(history: History, size: int) -> None:
        sizes: dict[Path, int] = {}
        while size > 0:
            for path in {session.path for session in history.add(shape)}:
                before, sizes[path] = sizes.get(path, 0), path.stat().st_size
                size -= sizes[path] - before

    return fill


def _long_logs(*writers: type[Session]) -> Recipe:
    def fill(history: History, size: int) -> None:
        plan, start = Plan(tool_output=Shape().tool_output), int(datetime(2026, 6, 1, tzinfo=UTC).timestamp() * 1000)
        for seed, writer in enumerate(writers):
            session = writer(history.home, plan, seed=seed, start=start)
            history.sessions.append(session)
            while session.path.stat().st_size < size / len(writers):
                session.append(50)

    return fill


def _recordings(harness: str, writer: type[Session]) -> Recipe:
    def fill(history: History, size: int) -> None:
        history.add(Shape(writers={writer: 1}))  # only a generated log can be appended to
        history.sessions += recorded.multiply(harness, history.home, size)

    return fill


def _many_requests(history: History, size: int) -> None:
    """A million lean requests for each GiB asked for. They take several times that room."""
    shape = Shape(requests=400, instructions=100, tool_output=20)
    requests = 1_000_000 * size >> 30
    while requests > 0:
        requests -= sum(session.totals.requests for session in history.add(shape))


RECIPES: dict[str, Recipe] = {
    "mixed": _sessions(Shape()),
    "small-files": _sessions(Shape(requests=3, instructions=8000)),
    "huge-files": _long_logs(ClaudeSession, ClaudeSession, CodexSession, CodexSession),
    "forks": _sessions(Shape(writers={LegacyCodexSession: 6, ClaudeSession: 3, PiSession: 1}, requests=150, forks=8)),
    "claude": _sessions(Shape(writers={ClaudeSession: 1})),
    "codex": _sessions(Shape(writers={CodexSession: 2, LegacyCodexSession: 1})),
    "claude-recorded": _recordings("claude", ClaudeSession),
    "codex-recorded": _recordings("codex", CodexSession),
    "goose": _sessions(Shape(writers={GooseSession: 1})),
    "pi": _sessions(Shape(writers={PiSession: 1})),
    "pi-durable": _sessions(Shape(writers={PiDurableSession: 1})),
    "claude-log": _long_logs(ClaudeSession),
    "codex-log": _long_logs(CodexSession),
    "many-requests": _many_requests,
}
