"""The sample behind `--demo`: made-up logs, agents and quota."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from functools import cached_property
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from agentcode_usage import (
    Balance,
    Environment,
    Host,
    QuotaError,
    QuotaProvider,
    QuotaSource,
    Reading,
    Window,
    hookimpl,
)
from agentcode_usage.base.environment import system_clock
from agentcode_usage.demo.histories import ClaudeSession, CodexSession, GooseSession, PiDurableSession, PiSession
from agentcode_usage.demo.histories.history import History, Shape

if TYPE_CHECKING:
    from agentcode_usage import QuotaReader

_DAYS = 60
_SHAPE = Shape(
    writers={ClaudeSession: 10, CodexSession: 6, GooseSession: 2, PiSession: 2, PiDurableSession: 1},
    requests=28,
    subagents=0.2,
    forks=0,
    instructions=100,
    tool_output=40,
)
_BOTH = ["usage", "spend"]
_AGENTS: list[tuple[str, str, str, dict[str, Any]]] = [
    ("lead", "claude", "storefront", {"domains": _BOTH, "budget_usd": 120}),
    ("billing", "claude", "billing-api", {"parent": "lead", "domains": ["spend"], "budget_usd": 30, "max_uses": 500}),
    ("billing-tests", "codex", "billing-api", {"parent": "billing", "domains": _BOTH}),
    ("pipeline", "claude", "data-pipeline", {"parent": "lead", "domains": _BOTH, "budget_usd": 25}),
    ("reviewer", "codex", "storefront", {"parent": "lead", "domains": ["usage"], "expires": timedelta(days=63.3)}),
    ("mobile", "goose", "mobile-app", {"domains": _BOTH, "budget_usd": 60}),
    ("mobile-qa", "codex", "mobile-app", {"parent": "mobile", "domains": ["usage"], "max_uses": 50, "launched": True}),
    ("ci-upgrade", "codex", "infra", {"domains": ["usage"], "budget_usd": 10}),
]
_CALLS = [
    (2900, "ci-upgrade", "usage"),  # minutes ago; by then it has been revoked
    (310, "mobile-qa", "usage"),
    (95, "billing", "spend"),
    (64, "billing-tests", "usage"),  # the domain that it was not given
    (63, "billing-tests", "spend"),
    (7, "lead", "usage"),
]


@contextmanager
def demo_host() -> Iterator[Host]:
    """A host on a temporary home that holds 60 days of work, up to now. It sees no real log, key or provider."""
    variables = {"TZ": os.environ["TZ"]} if "TZ" in os.environ else {}
    with TemporaryDirectory(prefix="agentcode-demo-") as folder:
        home = Path(folder)
        _write_history(home, system_clock().astimezone())
        _add_agents(home, system_clock())
        with _DemoHost(home=home, env=variables, plugins={"demo": _DemoQuota()}) as host:
            yield host


class _DemoHost(Host):
    @cached_property
    def quota(self) -> QuotaReader:
        """The installed providers that have no sample are switched off."""
        reader = super().quota
        for provider in reader.providers():
            if provider.package:
                reader.switch(provider.name, False)
        return reader


def _write_history(home: Path, now: datetime) -> None:
    history, random = History(home), Random(0)
    for days_ago in range(_DAYS - 1, 0, -1):
        morning = (now - timedelta(days=days_ago)).replace(hour=10)
        is_weekend = morning.weekday() >= 5
        for _ in range(random.choice((0, 0, 1) if is_weekend else (1, 2, 2, 3))):
            history.add(_SHAPE, end=morning + timedelta(hours=8) * random.random())
    for index, writer in enumerate(_SHAPE.writers):  # every harness was at work just now
        history.add(replace(_SHAPE, writers={writer: 1}, requests=8), end=now - timedelta(minutes=20) * index)


def _add_agents(home: Path, now: datetime) -> None:
    """The host's clock is turned back, because an agent owns only the requests that are made while it lives."""
    from agentcode_usage import RefusedError

    then = now - timedelta(days=61)
    with Host(home=home, clock=lambda: then) as host:
        access = host.access
        access.budgets.meter = None  # nothing had been spent yet
        callers = {}
        for name, harness, project, grant in _AGENTS:
            callers[name] = access.agents.add(name, harness=harness, directory=f"/home/dev/{project}", **grant).caller
            then += timedelta(seconds=47)
        then = now - timedelta(days=2, hours=3)
        access.agents.revoke("ci-upgrade")
        for minutes_ago, name, domain in _CALLS:
            then = now - timedelta(minutes=minutes_ago)
            with suppress(RefusedError), access.gate.enter(callers[name], "tool", f"{domain}_read", domain=domain):
                pass


class _DemoQuota:
    """Replaces the installed providers with two that have room, one near its limit, one that fails, and a balance."""

    @hookimpl
    def quota(self, environment: Environment) -> list[QuotaProvider]:
        def window(percent: int, hours: int, minutes_left: int, *scope: Any) -> Window:
            return Window(percent, hours * 3600, environment.now() + timedelta(minutes=minutes_left), *scope)

        claude = [window(34, 5, 161), window(52, 168, 4050), window(18, 168, 4050, "model-family", "Sonnet")]
        return [
            _provider("claude", "Claude", Reading(claude, "max")),
            _provider("codex", "Codex", Reading([window(61, 5, 72), window(96, 168, 1830)], "pro")),
            _provider("grok", "Grok", None),
            _provider("zai", "z.ai", Reading([window(3, 5, 235), window(11, 168, 5910)], "lite")),
            _provider("deepseek", "DeepSeek", Reading([], credits=Balance(18.42, "USD"))),
        ]


def _provider(name: str, label: str, reading: Reading | None) -> QuotaProvider:
    def read(_probe: object) -> Reading:
        if reading is None:
            raise QuotaError("login_expired")
        return reading

    sources = [QuotaSource("Sample data", read, "program")]
    return QuotaProvider(
        name=name, label=label, sources=sources, login=lambda: "demo", pays_for=lambda route: route.harness == name
    )
