"""An agent's view of a host, over real MCP and without a socket."""

from mcp import Client

from agentcode_usage import Caller, Host, NewAgent
from agentcode_usage.server import server_for


def mcp_client(host: Host, agent: NewAgent | Caller) -> Client:
    """The MCP SDK's client for this agent, to be used with `async with`."""
    return Client(server_for(host, agent.caller if isinstance(agent, NewAgent) else agent))
