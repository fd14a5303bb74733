"""Gemini CLI: what it spent, and what quota its login has left."""

from __future__ import annotations

from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

from agentcode_usage import Environment, hookimpl

if TYPE_CHECKING:
    from agentcode_usage import Launcher, QuotaProvider, Source

# What Gemini CLI keeps beside its chats.
NOT_CHATS = (
    *(".*", "*.unreadable-*", "bin", "checkpoint*", "history", "logs", "logs.json", "otel", "tool*output*"),
    *("extensions", "skills", "antigravity*", "*oauth*", "*cred*", "*token*", "*accounts*", "settings.json"),
)


@hookimpl
def usage(environment: Environment, locations: list[Path]) -> list[Source]:
    from agentcode_usage import Files, JsonLines

    home = environment.path("GEMINI_CLI_HOME") or environment.home
    roots = [home / ".gemini/tmp", home / ".cache/.gemini/tmp"]  # the second is the macOS sandbox's
    places = [folder for root in roots for folder in _chat_folders(root)]
    for path in locations:
        places += _chats_at(path)
    logs = [path for path in places if path.suffix != ".json"]
    common: dict[str, Any] = {"watch": [root.parent for root in roots], "retention": timedelta(days=30), "version": 2}
    return [
        JsonLines(
            places=logs,
            names=["*.jsonl"],
            ignore=[*NOT_CHATS, "*.json"],
            variables=["GEMINI_CLI_HOME"],
            parser=f"{__name__}.chat:Chat",
            **common,
        ),
        Files(
            places=places,
            names=["*.json"],
            ignore=[*NOT_CHATS, "*.jsonl*"],
            parse=f"{__name__}.chat:read_document",
            **common,
        ),
    ]


@hookimpl
def launch(environment: Environment) -> Launcher:
    from agentcode_usage.plugins.gemini.launcher import launcher

    return launcher(environment)


@hookimpl
def quota(environment: Environment) -> list[QuotaProvider]:
    from .limits import provider

    return [provider(environment)]


def _chat_folders(projects: Path) -> list[Path]:
    """Beside `chats`, a project's folder holds other JSON: checkpoints, typed prompts and tools' output."""
    return [project / "chats" for project in projects.iterdir()] if projects.is_dir() else [projects]


def _chats_at(path: Path) -> list[Path]:
    """`path` may be any folder from a home down to `chats`, or one chat."""
    for projects in (path / ".gemini/tmp", path / "tmp"):
        if projects.is_dir():
            return _chat_folders(projects)
    return [*path.glob("chats"), *path.glob("*/chats")] or [path]
