"""Claude Code: what it spent, and what quota its login has left."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from agentcode_usage import Environment, hookimpl

if TYPE_CHECKING:
    from agentcode_usage import QuotaProvider, Source

XCODE = "Library/Developer/Xcode/CodingAssistant/ClaudeAgentConfig"


@hookimpl
def usage(environment: Environment, locations: list[Path]) -> list[Source]:
    from agentcode_usage import JsonLines

    named = environment.path("CLAUDE_CONFIG_DIR")
    folders = [named] if named else [environment.home / ".claude", environment.xdg_config / "claude"]
    folders += [environment.home / XCODE, *_desktop_tasks(environment)]
    places = [folder / "projects" for folder in folders]
    places += [path / "projects" if os.path.isdir(path / "projects") else path for path in locations]
    names, parser = ["*.jsonl", "calls.jsonl.record"], f"{__name__}.transcript:Transcript"
    return [JsonLines(places=places, names=names, variables=["CLAUDE_CONFIG_DIR"], parser=parser)]


@hookimpl
def quota(environment: Environment) -> list[QuotaProvider]:
    from agentcode_usage.plugins.claude.limits import provider

    return [provider(environment)]


def _desktop_tasks(environment: Environment) -> Iterator[Path]:
    """The desktop app gives each Cowork task a configuration folder of its own."""
    packages = environment.local_app_data / "Packages"
    packaged = packages.glob("Claude_*/LocalCache/Roaming") if os.path.isdir(packages) else ()
    for data in (environment.application_support, environment.roaming_app_data, environment.xdg_config, *packaged):
        tasks = data / "Claude/local-agent-mode-sessions"
        if os.path.isdir(tasks):
            yield from tasks.glob("*/*/local_*/.claude")
            yield from tasks.glob("*/*/agent/local_*/.claude")
