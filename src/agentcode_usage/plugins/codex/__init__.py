"""Codex: what it spent, and what quota its login has left."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from agentcode_usage import Environment, hookimpl

if TYPE_CHECKING:
    from agentcode_usage import Launcher, QuotaProvider, Source

FOLDERS = ("sessions", "archived_sessions")
XCODE = "Library/Developer/Xcode/CodingAssistant/codex"

# What Codex keeps beside its rollouts. Its databases only index or repeat them.
NOT_ROLLOUTS = (
    *(".*", "auth.json", "history.jsonl", "models_cache.json", "session_index.jsonl", "sqlite"),
    *("goals_*", "logs_*", "memories*", "state_*", "thread_history_*", "turn_metadata_*"),
    *("cache", "log", "packages", "plugins", "shell_snapshots", "skills", "tmp", "vendor_imports", "worktrees"),
)


@hookimpl
def usage(environment: Environment, locations: list[Path]) -> list[Source]:
    from agentcode_usage import JsonLines

    homes = [environment.path("CODEX_HOME") or environment.home / ".codex", *_editor_homes(environment)]
    homes += [path for path in locations if any((path / folder).is_dir() for folder in FOLDERS)]
    places = [home / folder for home in homes for folder in FOLDERS] + [path for path in locations if path not in homes]
    rollouts = JsonLines(
        places=places,
        names=["*.jsonl", "*.jsonl.zst"],
        variables=["CODEX_HOME"],
        watch=homes,
        ignore=NOT_ROLLOUTS,
        parser=f"{__name__}.rollout:Rollout",
        version=2,
    )
    indexes = [home / "session_index.jsonl" for home in homes]
    return [rollouts, JsonLines(places=indexes, parser=f"{__name__}.rollout:ThreadNames")]


@hookimpl
def quota(environment: Environment) -> list[QuotaProvider]:
    from agentcode_usage.plugins.codex.limits import provider

    return [provider(environment)]


@hookimpl
def launch() -> Launcher:
    from agentcode_usage.plugins.codex.launcher import launcher

    return launcher()


def _editor_homes(environment: Environment) -> Iterator[Path]:
    """Xcode and each JetBrains IDE give Codex a home of its own."""
    if os.path.isdir(environment.home / XCODE):
        yield environment.home / XCODE
    linux = (environment.path("XDG_CACHE_HOME") or environment.home / ".cache", environment.xdg_data)
    for folder in (*linux, environment.home / "Library/Caches", environment.local_app_data):
        if os.path.isdir(folder / "JetBrains"):
            yield from sorted(folder.glob("JetBrains/*/aia/codex"))
