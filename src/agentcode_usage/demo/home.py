"""The sample home behind `--demo`."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from functools import cached_property
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from msgspec.structs import replace

from agentcode_usage import Host
from agentcode_usage.base.environment import system_clock
from agentcode_usage.demo.histories import (
    ClaudeSession,
    CodexSession,
    GooseSession,
    History,
    PiDurableSession,
    PiSession,
    Shape,
)
from agentcode_usage.demo.quota import DemoQuota

if TYPE_CHECKING:
    from agentcode_usage import Access

_DAYS = 60
_SHAPE = Shape(
    writers={ClaudeSession: 10, CodexSession: 6, GooseSession: 2, PiSession: 2, PiDurableSession: 1},
    requests=28,
    subagents=0.2,
    forks=0,
    instructions=100,
    tool_output=40,
)


@contextmanager
def demo_host() -> Iterator[Host]:
    """A host on a temporary home that holds 60 days of work, up to now. It sees no real log, key or provider."""
    variables = {"TZ": os.environ["TZ"]} if "TZ" in os.environ else {}
    with TemporaryDirectory(prefix="agentcode-demo-") as folder:
        home = Path(folder)
        _write_history(home, system_clock().astimezone())
        with _DemoHost(home=home, env=variables, plugins={"demo": DemoQuota()}) as host:
            host.environment.data_folder.mkdir(parents=True, exist_ok=True)
            (host.environment.data_folder / "access.db").touch()  # or a report by agent would not look for any
            yield host


class _DemoHost(Host):
    """Its agents are added when they are first asked for, which most reports never do."""

    @cached_property
    def access(self) -> Access:
        from agentcode_usage.demo.agents import add_agents

        add_agents(self.environment.home, self.environment.now())
        return super().access


def _write_history(home: Path, now: datetime) -> None:
    history, random = History(home), Random(0)
    for days_ago in range(_DAYS - 1, 0, -1):
        morning = (now - timedelta(days=days_ago)).replace(hour=10)
        is_weekend = morning.weekday() >= 5
        for _ in range(random.choice((0, 0, 1) if is_weekend else (1, 2, 2, 3))):
            history.add(_SHAPE, end=morning + timedelta(hours=8) * random.random())
    for index, writer in enumerate(_SHAPE.writers):  # every harness was at work just now
        history.add(replace(_SHAPE, writers={writer: 1}, requests=8), end=now - timedelta(minutes=20) * index)
