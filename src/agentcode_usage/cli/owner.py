"""Who is running the command: the owner, or the agent whose token is in `AGENTCODE_TOKEN`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from agentcode_usage.errors import InputError

if TYPE_CHECKING:
    from agentcode_usage.access import Agents
    from agentcode_usage.host import Host

TOKEN_VARIABLE = "AGENTCODE_TOKEN"


def is_owner(host: Host) -> bool:
    """False under any token, an empty one too: a launcher's unset variable must not make an agent the owner."""
    return TOKEN_VARIABLE not in host.environment.variables


def require_owner(host: Host) -> None:
    if not is_owner(host):
        raise InputError(f"this command is the owner's, and is refused while {TOKEN_VARIABLE} is set")


def acting_agents(host: Host) -> Agents:
    """The agents within this command's reach. Their `holder` is the token's agent, or None for the owner."""
    token = host.environment.variables.get(TOKEN_VARIABLE)
    try:
        return host.access.agents if token is None else host.access.agents.acting_as(token)
    except InputError as error:
        raise InputError(f"{TOKEN_VARIABLE}: {error}") from None
