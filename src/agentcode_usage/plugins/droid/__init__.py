"""Factory Droid: what it spent."""

from __future__ import annotations

from pathlib import Path

import agentcode_usage as core


@core.hookimpl
def usage(environment: core.Environment, locations: list[Path]) -> list[core.Source]:
    sessions = (environment.path("FACTORY_HOME_OVERRIDE") or environment.home) / ".factory/sessions"
    source = core.Files(
        places=[sessions, *map(_sessions_at, locations)],
        names=["*.settings.json", "*.jsonl"],
        variables=["FACTORY_HOME_OVERRIDE"],
        watch=[sessions],  # The folder above holds API keys.
        parse=f"{__name__}.session:SessionFiles",
    )
    return [source]


def _sessions_at(path: Path) -> Path:
    return next((folder for folder in (path / ".factory/sessions", path / "sessions") if folder.is_dir()), path)


@core.hookimpl
def launch() -> core.Launcher:
    from agentcode_usage.plugins.droid.launcher import launcher

    return launcher()
