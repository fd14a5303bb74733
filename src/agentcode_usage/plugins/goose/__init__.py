"""goose: what it spent."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from agentcode_usage import Environment, hookimpl

if TYPE_CHECKING:
    from agentcode_usage import Source


@hookimpl
def usage(environment: Environment, locations: list[Path]) -> list[Source]:
    from agentcode_usage import JsonLines, Sqlite

    root = Path(environment.variables.get("GOOSE_PATH_ROOT", ""))
    variables = ["GOOSE_PATH_ROOT"] if root.is_absolute() else []  # goose ignores a relative one
    places = [root / "data/sessions"] if variables else _standard_folders(environment)
    places += map(_sessions_at, locations)
    databases = [path for path in places if path.suffix != ".jsonl"]
    return [
        Sqlite(places=databases, names=["sessions.db"], variables=variables, parser=f"{__name__}.database:Database"),
        JsonLines(places=places, names=["*.jsonl"], depth=0, parser=f"{__name__}.legacy:LegacyLog"),
    ]


def _standard_folders(environment: Environment) -> list[Path]:
    return [
        environment.xdg_data / "goose/sessions",
        environment.application_support / "Block/goose/sessions",
        environment.application_support / "Block/goose/data/sessions",
        environment.roaming_app_data / "Block/goose/data/sessions",
    ]


def _sessions_at(path: Path) -> Path:
    return next((folder for folder in (path / "data/sessions", path / "sessions") if folder.is_dir()), path)
