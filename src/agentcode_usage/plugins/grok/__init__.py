"""Grok Build: what it spent, and what quota its login has left."""

from __future__ import annotations

import os
from pathlib import Path

import agentcode_usage as core


@core.hookimpl
def usage(environment: core.Environment, locations: list[Path]) -> list[core.Source]:
    roots = [environment.path("GROK_HOME") or environment.home / ".grok", *locations]
    missing = [root for root in roots if not os.path.exists(root)]
    found = [core.Source(places=missing, names=(), variables=["GROK_HOME"])]
    if present := [root for root in roots if root not in missing]:
        from agentcode_usage.plugins.grok.sources import sources

        found += [source for root in present for source in sources(root)]
    return found


@core.hookimpl
def quota(environment: core.Environment) -> list[core.QuotaProvider]:
    from .limits import provider

    return [provider(environment)]


@core.hookimpl
def launch() -> core.Launcher:
    from agentcode_usage.plugins.grok.launcher import launcher

    return launcher()
