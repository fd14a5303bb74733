"""OpenClaw: what it spent."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path

import agentcode_usage as core


@core.hookimpl
def usage(environment: core.Environment, locations: list[Path]) -> list[core.Source]:
    home = environment.path("OPENCLAW_HOME") or environment.home
    roots = [environment.path("OPENCLAW_STATE_DIR") or home / ".openclaw", *locations]
    with suppress(OSError):  # Each profile has a folder of its own, and `.clawdbot` is the former name.
        roots += [home / name for name in sorted(os.listdir(home)) if name.startswith((".openclaw-", ".clawdbot"))]
    missing = [root for root in roots if not os.path.exists(root)]
    found = [core.Source(places=missing, names=(), variables=["OPENCLAW_HOME", "OPENCLAW_STATE_DIR"])]
    if present := [root for root in roots if root not in missing]:
        from agentcode_usage.plugins.openclaw.sources import sources

        found += [source for root in present for source in sources(root, environment, is_named=root in locations)]
    return found


@core.hookimpl
def launch() -> core.Launcher:
    from agentcode_usage.plugins.openclaw.launcher import launcher

    return launcher()
