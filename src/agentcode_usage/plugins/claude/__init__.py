"""Claude Code: what it spent, and what quota its login has left."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING

from agentcode_usage import Environment, hookimpl

if TYPE_CHECKING:
    from agentcode_usage import Launcher, QuotaProvider, Source

XCODE = "Library/Developer/Xcode/CodingAssistant/ClaudeAgentConfig"
DESKTOP_APPS = ("Claude", "Claude-3p")  # the second is for other providers than Anthropic

# What Claude Code keeps beside its transcripts. Its figures of usage there repeat the transcripts'.
NOT_TRANSCRIPTS = (
    *(".*", "history.jsonl", "settings*.json", "stats-cache.json", "__store.db", "usage.db", "usage-data"),
    *("agents", "cache", "commands", "debug", "file-history", "hooks", "ide", "local", "paste-cache", "plans"),
    *("plugins", "session-env", "shell-snapshots", "skills", "statsig", "tasks", "telemetry", "todos", "worktrees"),
    *("*.meta.json", "*.superseded*", "memory", "tool-results", "workflows"),
)


@hookimpl
def usage(environment: Environment, locations: list[Path]) -> list[Source]:
    from agentcode_usage import JsonLines

    named = environment.path("CLAUDE_CONFIG_DIR")
    own = [named] if named else [environment.home / ".claude", environment.xdg_config / "claude"]
    places = [folder / "projects" for folder in (*own, environment.home / XCODE, *_desktop_tasks(environment))]
    places += [path / "projects" if os.path.isdir(path / "projects") else path for path in locations]
    source = JsonLines(
        places=places,
        names=["*.jsonl", "calls.jsonl.record"],
        variables=["CLAUDE_CONFIG_DIR"],
        watch=own,
        ignore=NOT_TRANSCRIPTS,
        retention=_retention(own[0]),
        parser=f"{__name__}.transcript:Transcript",
        version=2,
    )
    return [source]


@hookimpl
def quota(environment: Environment) -> list[QuotaProvider]:
    from agentcode_usage.plugins.claude.limits import provider

    return [provider(environment)]


@hookimpl
def launch(environment: Environment) -> Launcher:
    from agentcode_usage.plugins.claude.launcher import launcher

    return launcher(environment)


def _desktop_tasks(environment: Environment) -> Iterator[Path]:
    """The desktop app gives each Cowork task a configuration folder of its own."""
    packages = environment.local_app_data / "Packages"
    packaged = packages.glob("Claude_*/LocalCache/*") if os.path.isdir(packages) else ()
    windows = (environment.roaming_app_data, environment.local_app_data, *packaged)
    for data in (environment.application_support, environment.xdg_config, *windows):
        for app in DESKTOP_APPS:
            tasks = data / app / "local-agent-mode-sessions"
            if os.path.isdir(tasks):
                yield from tasks.glob("*/*/local_*/.claude")
                yield from tasks.glob("*/*/agent/local_*/.claude")


def _retention(folder: Path) -> timedelta:
    from agentcode_usage import decode_json

    with suppress(OSError, ValueError, KeyError, TypeError, OverflowError):
        if os.path.isfile(settings := folder / "settings.json"):
            return timedelta(days=max(decode_json(settings.read_bytes(), dict)["cleanupPeriodDays"], 0))
    return timedelta(days=30)
