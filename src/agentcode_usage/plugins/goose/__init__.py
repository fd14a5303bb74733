"""goose: what it spent."""

from __future__ import annotations

from pathlib import Path

import agentcode_usage as core  # Its names load at first use, so a command that reads no history stays quick.

DATABASE = f"{__name__}.database:Database"


@core.hookimpl
def usage(environment: core.Environment, locations: list[Path]) -> list[core.Source]:
    root = Path(environment.variables.get("GOOSE_PATH_ROOT", ""))
    variables = ["GOOSE_PATH_ROOT"] if root.is_absolute() else []  # goose ignores a relative one
    macos, windows = environment.application_support / "Block/goose", environment.roaming_app_data / "Block/goose"
    standard = [environment.xdg_data / "goose", macos, macos / "data", windows / "data"]
    places = [folder / "sessions" for folder in ([root / "data"] if variables else standard)]
    places += map(_sessions_at, locations)
    databases = [path for path in places if path.suffix != ".jsonl"]
    return [
        core.Sqlite(places=databases, names=["sessions.db"], variables=variables, parser=DATABASE),
        core.JsonLines(places=places, names=["*.jsonl"], depth=0, parser=f"{__name__}.legacy:LegacyLog"),
    ]


def _sessions_at(path: Path) -> Path:
    return next((folder for folder in (path / "data/sessions", path / "sessions") if folder.is_dir()), path)
