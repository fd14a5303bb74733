"""MCP on standard input and output, for the one caller that the launcher chose."""

from typing import TextIO

import anyio
from mcp.server.stdio import stdio_server

from agentcode_usage.access import Caller
from agentcode_usage.host import Host
from agentcode_usage.server.handlers import server_for


async def serve_stdio(host: Host, caller: Caller, *, output: TextIO | None = None) -> None:
    """Serve until standard input ends. The replies go to `output`, if one is given."""
    server = server_for(host, caller)
    async with stdio_server(stdout=anyio.wrap_file(output) if output else None) as (requests, replies):
        await server.run(requests, replies, server.create_initialization_options())
