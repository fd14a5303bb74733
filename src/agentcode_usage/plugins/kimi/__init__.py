"""Kimi Code, and its forerunner kimi-cli: what they spent, and what quota a Kimi for Coding plan has left."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path

import agentcode_usage as core


@core.hookimpl
def usage(environment: core.Environment, locations: list[Path]) -> list[core.Source]:
    roots = [_code_home(environment), environment.path("KIMI_SHARE_DIR") or environment.home / ".kimi", *locations]
    missing = [root for root in roots if not os.path.exists(root)]
    found = [core.Source(places=missing, names=(), variables=["KIMI_CODE_HOME", "KIMI_SHARE_DIR"])]
    if present := [root for root in roots if root not in missing]:
        from agentcode_usage.plugins.kimi.sources import sources

        found += [source for root in present for source in sources(root)]
    return found


@core.hookimpl
def quota(environment: core.Environment, settings: Mapping[str, object]) -> list[core.QuotaProvider]:
    from .limits import provider

    return [provider(environment, settings)]


@core.hookimpl
def launch(environment: core.Environment) -> core.Launcher:
    from agentcode_usage.plugins.kimi.launcher import launcher

    return launcher(_code_home(environment))


def _code_home(environment: core.Environment) -> Path:
    return environment.path("KIMI_CODE_HOME") or environment.home / ".kimi-code"
