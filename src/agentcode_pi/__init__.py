"""Pi: what its command line and its durable agents spent. Uses only the public names of `agentcode_usage`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from agentcode_usage import Environment, hookimpl

if TYPE_CHECKING:
    from agentcode_usage import Source


@hookimpl
def usage(environment: Environment, locations: list[Path]) -> list[Source]:
    from agentcode_pi.sources import sources

    return sources(environment, locations)
