"""MCP on standard input and output, for the one caller that the launcher chose."""

from typing import TextIO

import anyio
from mcp.server.stdio import stdio_server
from mcp.shared.message import SessionMessage
from mcp_types import JSONRPCError, JSONRPCNotification, JSONRPCRequest, JSONRPCResponse

from agentcode_usage import Caller, Host
from agentcode_usage.server.handlers import server_for

_LAST_REPLIES_SECONDS = 15


async def serve_stdio(host: Host, caller: Caller, *, output: TextIO | None = None) -> None:
    """Serve until standard input ends and its requests are answered. The replies go to `output`, if one is given."""
    server, unanswered = server_for(host, caller), set[str]()
    to_server, inbox = anyio.create_memory_object_stream[SessionMessage | Exception]()
    outbox, from_server = anyio.create_memory_object_stream[SessionMessage]()

    async with (
        stdio_server(stdout=anyio.wrap_file(output) if output else None) as (requests, replies),
        anyio.create_task_group() as relays,
    ):

        async def relay_requests() -> None:
            async with requests, to_server:
                async for request in requests:
                    _track(unanswered, request)
                    await to_server.send(request)
                # At the end of its input the SDK drops the open requests, though they may have spent a use.
                with anyio.move_on_after(_LAST_REPLIES_SECONDS):
                    while unanswered:
                        await anyio.sleep(0.01)

        async def relay_replies() -> None:
            async with replies, from_server:
                async for reply in from_server:
                    await replies.send(reply)
                    _track(unanswered, reply)

        relays.start_soon(relay_requests)
        relays.start_soon(relay_replies)
        await server.run(inbox, outbox, server.create_initialization_options())


def _track(unanswered: set[str], message: SessionMessage | Exception) -> None:
    match getattr(message, "message", None):
        case JSONRPCRequest(id=opened):
            unanswered.add(str(opened))
        case (
            JSONRPCResponse(id=closed)
            | JSONRPCError(id=closed)
            | JSONRPCNotification(method="notifications/cancelled", params={"requestId": closed})
        ):
            unanswered.discard(str(closed))
