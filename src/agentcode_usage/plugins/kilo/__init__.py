"""Kilo: what it spent. It is built on OpenCode, and its earlier editor extension on a relative of Cline."""

from __future__ import annotations

from pathlib import Path

import agentcode_usage as core
from agentcode_usage.plugins.cline import editor_folders
from agentcode_usage.plugins.opencode import sources

EXTENSION = "kilocode.kilo-code"


@core.hookimpl
def usage(environment: core.Environment, locations: list[Path]) -> list[core.Source]:
    tasks = [folder / "tasks" for folder in (*editor_folders(environment, EXTENSION), *locations)]
    return [
        *sources("kilo", "KILO_DB", environment, locations, parser=f"{__name__}.database:Database"),
        core.Files(places=tasks, names=["ui_messages.json"], depth=1, parse=f"{__name__}.tasks:read_task"),
    ]


@core.hookimpl
def launch() -> core.Launcher:
    from agentcode_usage.plugins.kilo.launcher import launcher

    return launcher()
