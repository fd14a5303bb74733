"""The four hooks. They also work on a bare `pluggy.PluginManager("agentcode")`.

An implementation asks only for the arguments it needs, and returns one result or several, or yields them.
`settings` is the plugin's own `[plugins.NAME]` table.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import pluggy

if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping
    from datetime import datetime
    from pathlib import Path

    from agentcode_usage.access.domain_types import Domain
    from agentcode_usage.base.environment import Environment
    from agentcode_usage.budgets.running.launcher import Launcher
    from agentcode_usage.history.records import Session
    from agentcode_usage.history.sources.base import Source
    from agentcode_usage.quota.provider import QuotaProvider

PROJECT = "agentcode"

hookspec = pluggy.HookspecMarker(PROJECT)
hookimpl = pluggy.HookimplMarker(PROJECT)


@hookspec
def usage(
    environment: Environment,
    settings: Mapping[str, Any],
    locations: list[Path],
    since: datetime | None,
    deadline: datetime,
) -> Iterable[Source | Session] | Source | Session | None:
    """Return what a harness spent: sources for the host to read, or finished sessions. It may be `async`.

    `locations` are the plugin's paths under `[locations]`. Sessions that were idle `since` the
    last good call may be left out. An `async` implementation is cancelled at the `deadline`.
    """


@hookspec
def quota(environment: Environment, settings: Mapping[str, Any]) -> Iterable[QuotaProvider] | QuotaProvider | None:
    """Return the providers whose quota the host can read."""


@hookspec
def mcp_domains(environment: Environment, settings: Mapping[str, Any]) -> Iterable[Domain] | Domain | None:
    """Return optional groups of MCP tools."""


@hookspec
def launch(environment: Environment, settings: Mapping[str, Any]) -> Launcher | None:
    """Return how to run the harness that has the plugin's name."""
