"""Codex: what it spent, and what quota its login has left."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from agentcode_usage import Environment, hookimpl

if TYPE_CHECKING:
    from agentcode_usage import QuotaProvider, Source

FOLDERS = ("sessions", "archived_sessions")


@hookimpl
def usage(environment: Environment, locations: list[Path]) -> list[Source]:
    from agentcode_usage import JsonLines

    homes = [environment.path("CODEX_HOME") or environment.home / ".codex"]
    homes += [path for path in locations if any((path / folder).is_dir() for folder in FOLDERS)]
    places = [home / folder for home in homes for folder in FOLDERS] + [path for path in locations if path not in homes]
    rollout = f"{__name__}.rollout:Rollout"
    return [
        JsonLines(places=places, names=["*.jsonl", "*.jsonl.zst"], variables=["CODEX_HOME"], parser=rollout),
        JsonLines(places=[home / "session_index.jsonl" for home in homes], parser=f"{__name__}.rollout:ThreadNames"),
    ]


@hookimpl
def quota(environment: Environment) -> list[QuotaProvider]:
    from agentcode_usage.plugins.codex.limits import provider

    return [provider(environment)]
