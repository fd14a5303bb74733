"""Moonshot, the Kimi API platform: what is left of a prepaid balance."""

from __future__ import annotations

from typing import TYPE_CHECKING

from agentcode_usage import Environment, hookimpl

if TYPE_CHECKING:
    from collections.abc import Mapping

    from agentcode_usage import QuotaProvider


@hookimpl
def quota(environment: Environment, settings: Mapping[str, object]) -> list[QuotaProvider]:
    from .limits import provider

    return [provider(environment, settings)]
