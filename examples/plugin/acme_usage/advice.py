"""A domain whose tool tells an agent which provider to hand work to."""

from typing import TYPE_CHECKING

from agentcode_usage import hookimpl

if TYPE_CHECKING:
    from agentcode_usage import Domain


@hookimpl
def mcp_domains() -> "Domain":
    from agentcode_usage import Domain, Tool, ToolContext, ToolError  # here, or every report would import pydantic

    def advice_provider(context: ToolContext, min_remaining_percent: float = 10) -> dict[str, str | float | None]:
        """Name the provider that has the most quota left."""
        best = context.quota.read().choose(min_remaining=min_remaining_percent)
        if best is None:
            raise ToolError("No provider is known to have that much left.")
        return {"provider": best.provider, "remaining_percent": best.remaining_percent}

    return Domain(
        id="advice",
        title="Advice",
        description="Choose a provider by the quota it has left.",
        instructions="Call advice_provider before you hand work to another agent.",
        tools=[Tool(advice_provider, read_only=True)],
    )
