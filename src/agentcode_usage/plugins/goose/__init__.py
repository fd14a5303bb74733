"""goose: what it spent."""

from __future__ import annotations

from pathlib import Path

import agentcode_usage as core  # Its names load at first use, so a command that reads no history stays quick.

VERSION = 2

KNOWN_TABLES = (
    "sessions",
    "messages",
    "usage_ledger",
    "threads",
    "thread_messages",
    "provider_inventory_*",
    "schema_version",
)


@core.hookimpl
def usage(environment: core.Environment, locations: list[Path]) -> list[core.Source]:
    root = Path(environment.variables.get("GOOSE_PATH_ROOT", ""))
    variables = ["GOOSE_PATH_ROOT"] if root.is_absolute() else []  # goose ignores a relative one
    vendor = [environment.xdg_data, environment.application_support, environment.roaming_app_data]
    standard = [folder / "Block/goose" / data for folder in vendor for data in ("", "data")]
    folders = [root / "data"] if variables else [environment.xdg_data / "goose", *standard]
    places = [folder / "sessions" for folder in folders]
    places += map(_sessions_at, locations)
    databases = [path for path in places if path.suffix != ".jsonl"]
    return [
        core.Sqlite(
            places=databases,
            names=["sessions*.db"],  # A sync tool's conflict copy may hold another machine's sessions.
            variables=variables,
            version=VERSION,
            watch=folders,
            ignore=["*.jsonl", "models", "apps", "logs", "*auth*", "*token*", "*secret*"],
            tables=KNOWN_TABLES,
            parser=f"{__name__}.database:Database",
        ),
        core.JsonLines(
            places=places, names=["*.jsonl"], depth=0, version=VERSION, parser=f"{__name__}.legacy:LegacyLog"
        ),
    ]


@core.hookimpl
def launch(environment: core.Environment) -> core.Launcher:
    from agentcode_usage.plugins.goose.launcher import launcher

    return launcher(environment)


def _sessions_at(path: Path) -> Path:
    return next((folder for folder in (path / "data/sessions", path / "sessions") if folder.is_dir()), path)
