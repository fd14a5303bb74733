"""The `spend` domain: an agent reads what it and its descendants spent, and nobody else's figures."""

from typing import TYPE_CHECKING

from agentcode_usage import hookimpl

if TYPE_CHECKING:
    from agentcode_usage import Domain

INSTRUCTIONS = """\
Call spend_read before you start costly work or add a child. The first entry is yours; the rest are descendants. \
remaining_usd is the least that is left of any budget over that agent, and null where there is none. \
At 0, turns and new children are refused, and overrun_usd is by how much that budget was exceeded. \
refusal says why your next turn would be refused, and is null if it would not. \
Where partial is true, or cost_usd is null, more was spent than is shown. \
Where remaining_partial is true, less may be left than is shown. \
A request is counted only once its harness has logged it, so leave a margin."""


@hookimpl
def mcp_domains() -> "list[Domain]":
    from agentcode_usage import Domain, Tool
    from agentcode_usage.plugins.spend_domain.tool import spend_read

    domain = Domain(
        id="spend",
        title="Spend",
        description="Read the tokens, cost and remaining budget of this agent and its descendants.",
        instructions=INSTRUCTIONS,
        tools=[Tool(spend_read, title="Read own spending", read_only=True, open_world=False)],
    )
    return [domain]
