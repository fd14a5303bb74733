"""Claude Code: what it spent, and what quota its login has left."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from agentcode_usage import Environment, hookimpl

if TYPE_CHECKING:
    from agentcode_usage import QuotaProvider, Source


@hookimpl
def usage(environment: Environment, locations: list[Path]) -> list[Source]:
    from agentcode_usage.plugins.claude.sources import sources

    return sources(environment, locations)


@hookimpl
def quota(environment: Environment) -> QuotaProvider:
    from agentcode_usage.plugins.claude.limits import provider

    return provider(environment)
