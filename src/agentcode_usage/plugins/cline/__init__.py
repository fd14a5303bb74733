"""Cline, the CLI and the editor extension: what it spent."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path

import agentcode_usage as core

EXTENSION = "saoudrizwan.claude-dev"
EDITORS = ("Code", "Code - Insiders", "VSCodium", "Cursor", "Windsurf")
REMOTE_EDITORS = (".vscode-server", ".vscode-server-insiders", ".vscodium-server", ".cursor-server", ".windsurf-server")

IGNORED = (
    *(".*", "settings", "*secret*", "globalState.json", "*auth*", "connectors", "locks"),  # These may hold keys.
    *("db", "teams", "logs"),  # These repeat counts.
    *("cache", "checkpoints", "state", "tasks", "workspaces"),
)


@core.hookimpl
def usage(environment: core.Environment, locations: list[Path]) -> list[core.Source]:
    named = environment.path("CLINE_DATA_DIR")
    data = named or (environment.path("CLINE_DIR") or environment.home / ".cline") / "data"
    folders = [data, *editor_folders(environment, EXTENSION)]
    sessions, tasks = [environment.path("CLINE_SESSION_DATA_DIR") or data / "sessions"], list[Path]()
    for path in locations:
        folder = next((each for each in (path / ".cline/data", path / "data") if each.is_dir()), path)
        if (folder / "sessions").is_dir() or (folder / "tasks").is_dir():
            folders.append(folder)
            sessions.append(folder / "sessions")
        else:
            (tasks if folder.name == "tasks" else sessions).append(folder)
    return [
        core.Files(
            places=sessions,
            names=["*.json"],
            exclude=["*.compaction*.json"],  # It repeats messages.
            depth=1,
            variables=["CLINE_DATA_DIR" if named else "CLINE_DIR", "CLINE_SESSION_DATA_DIR"],
            watch=[data],
            ignore=IGNORED,
            parse=f"{__name__}.sessions:read_file",
        ),
        core.Files(
            places=[*tasks, *(folder / name for folder in folders for name in ("tasks", "state"))],
            names=["ui_messages*.json", "taskHistory.json"],
            depth=1,
            parse=f"{__name__}.tasks:read_file",
        ),
    ]


def editor_folders(environment: core.Environment, extension: str) -> Iterator[Path]:
    """The folders in which VS Code and its relatives keep an extension's data."""
    bases = filter(
        os.path.isdir, (environment.xdg_config, environment.application_support, environment.roaming_app_data)
    )
    editors = [f"{base}/{editor}" for base in bases for editor in EDITORS]
    editors += [f"{environment.home}/{editor}/data" for editor in REMOTE_EDITORS]
    return map(Path, filter(os.path.isdir, (f"{editor}/User/globalStorage/{extension}" for editor in editors)))


@core.hookimpl
def launch(environment: core.Environment) -> core.Launcher:
    from agentcode_usage.plugins.cline.launcher import launcher

    return launcher(environment)
