"""Where Claude Code keeps its transcripts."""

import os
from collections.abc import Iterator
from pathlib import Path

from agentcode_usage import Environment, JsonLines, Source

PARSER = f"{__package__}.transcript:Transcript"
XCODE = "Library/Developer/Xcode/CodingAssistant/ClaudeAgentConfig"


def sources(environment: Environment, locations: list[Path]) -> list[Source]:
    named = environment.path("CLAUDE_CONFIG_DIR")
    folders = [named] if named else [environment.home / ".claude", environment.xdg_config / "claude"]
    folders += [environment.home / XCODE, *_desktop_tasks(environment)]
    places = [folder / "projects" for folder in folders]
    places += [path / "projects" if os.path.isdir(path / "projects") else path for path in locations]
    names = ["*.jsonl", "calls.jsonl.record"]
    return [JsonLines(places=places, names=names, variables=["CLAUDE_CONFIG_DIR"], parser=PARSER)]


def _desktop_tasks(environment: Environment) -> Iterator[Path]:
    """The desktop app gives each Cowork task a configuration folder of its own."""
    packages = environment.local_app_data / "Packages"
    packaged = packages.glob("Claude_*/LocalCache/Roaming") if os.path.isdir(packages) else ()
    for data in (environment.application_support, environment.roaming_app_data, environment.xdg_config, *packaged):
        tasks = data / "Claude/local-agent-mode-sessions"
        if os.path.isdir(tasks):
            yield from tasks.glob("*/*/local_*/.claude")
            yield from tasks.glob("*/*/agent/local_*/.claude")
