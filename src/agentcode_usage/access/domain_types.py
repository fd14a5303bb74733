"""Domains: optional groups of tools, as plugins declare them and as a settings screen lists them."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Annotated, Any, Self, cast

from pydantic import BeforeValidator, ConfigDict, Field, model_validator

from agentcode_usage.access.tools import Tool
from agentcode_usage.base.models import Model

if TYPE_CHECKING:
    ToolOrFunction = Tool | Callable[..., Any]
else:
    ToolOrFunction = Annotated[Tool, BeforeValidator(lambda given: Tool(given) if callable(given) else given)]


class _Traits(Model):
    id: str = Field(pattern=r"^[a-z][a-z0-9_-]{0,63}$")
    title: str
    description: str = ""
    instructions: str = ""
    """Sent to the agents that hold the domain, and to no others."""
    on_by_default: bool = False
    parent_held_only: bool = True
    """Only an agent that holds it can give it to a child."""
    needs_confirmation: bool = False
    """The owner confirms it for one agent at a time. It is never a default, and never passes to a child."""
    configurable: bool = Field(default_factory=lambda given: not given.get("needs_confirmation"))
    """Whether Settings may change its default."""
    harnesses: tuple[str, ...] | None = None
    """The harnesses that it works with; None for all."""


class Domain(_Traits):
    """What the `mcp_domains` hook returns. A plain function among `tools` becomes a `Tool`."""

    model_config = ConfigDict(arbitrary_types_allowed=True)

    tools: Sequence[ToolOrFunction] = ()

    @model_validator(mode="after")
    def _confirmed_one_at_a_time(self) -> Self:
        if self.needs_confirmation and (self.on_by_default or self.configurable):
            raise ValueError("a domain that needs confirmation can be neither on by default nor configurable")
        return self

    def supports(self, harness: str | None) -> bool:
        return harness is None or self.harnesses is None or harness in self.harnesses


def tools_of(domain: Domain) -> Sequence[Tool]:
    return cast("Sequence[Tool]", domain.tools)  # validation has wrapped the plain functions


class HarnessDefault(Model):
    on: bool
    locked: bool
    """Set in `config.toml`, or not configurable."""


class ToolInfo(Model):
    name: str
    description: str
    read_only: bool
    destructive: bool


class DomainInfo(_Traits):
    """One row of a settings screen. `defaults` has a cell for each known harness that the domain works with."""

    plugin: str
    package: str | None
    tools: list[ToolInfo]
    defaults: dict[str, HarnessDefault]
