"""Gemini CLI: what it spent."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from agentcode_usage import Environment, hookimpl

if TYPE_CHECKING:
    from agentcode_usage import Source

VARIABLES = ["GEMINI_CLI_HOME"]


@hookimpl
def usage(environment: Environment, locations: list[Path]) -> list[Source]:
    from agentcode_usage import Files, JsonLines

    home = environment.path("GEMINI_CLI_HOME") or environment.home
    places = _chat_folders(home / ".gemini/tmp") + _chat_folders(home / ".cache/.gemini/tmp")  # the macOS sandbox's
    for path in locations:
        places += _chats_at(path)
    logs = [path for path in places if path.suffix != ".json"]
    return [
        JsonLines(places=logs, names=["*.jsonl"], variables=VARIABLES, parser=f"{__name__}.chat:Chat"),
        Files(places=places, names=["*.json"], parse=f"{__name__}.chat:read_document"),
    ]


def _chat_folders(projects: Path) -> list[Path]:
    """Beside `chats`, a project's folder holds other JSON: checkpoints, typed prompts and tools' output."""
    return [project / "chats" for project in projects.iterdir()] if projects.is_dir() else [projects]


def _chats_at(path: Path) -> list[Path]:
    """`path` may be any folder from a home down to `chats`, or one chat."""
    for projects in (path / ".gemini/tmp", path / "tmp"):
        if projects.is_dir():
            return _chat_folders(projects)
    return [*path.glob("chats"), *path.glob("*/chats")] or [path]
