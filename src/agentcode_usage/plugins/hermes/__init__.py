"""Hermes Agent: what it spent."""

from __future__ import annotations

import os
from pathlib import Path

import agentcode_usage as core


@core.hookimpl
def usage(environment: core.Environment, locations: list[Path]) -> list[core.Source]:
    roots = [_root(environment), *locations]
    missing = [root for root in roots if not os.path.exists(root)]
    found = [core.Source(places=missing, names=(), variables=["HERMES_HOME"])]
    if present := [root for root in roots if root not in missing]:
        from agentcode_usage.plugins.hermes.sources import sources

        found += [source for root in present for source in sources(root)]
    return found


@core.hookimpl
def launch(environment: core.Environment) -> core.Launcher:
    from agentcode_usage.plugins.hermes.launcher import launcher

    return launcher(_root(environment))


def _root(environment: core.Environment) -> Path:
    usual = environment.local_app_data / "hermes" if environment.platform == "win32" else environment.home / ".hermes"
    root = environment.path("HERMES_HOME") or usual
    return root.parent.parent if root.parent.name == "profiles" else root  # The variable may name a profile.
