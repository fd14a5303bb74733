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
    server, unanswered = server_for(host, caller), _Unanswered()
    to_server, inbox = anyio.create_memory_object_stream[SessionMessage | Exception]()
    outbox, from_server = anyio.create_memory_object_stream[SessionMessage]()

    async with (
        stdio_server(stdout=anyio.wrap_file(output) if output else None) as (requests, replies),
        anyio.create_task_group() as relays,
    ):

        async def relay_requests() -> None:
            async with requests, to_server:
                async for request in requests:
                    unanswered.note(request)
                    await to_server.send(request)
                await unanswered.wait()  # at the end of its input the SDK drops them, though they may have spent a use

        async def relay_replies() -> None:
            async with replies, from_server:
                async for reply in from_server:
                    await replies.send(reply)
                    unanswered.note(reply)

        relays.start_soon(relay_requests)
        relays.start_soon(relay_replies)
        await server.run(inbox, outbox, server.create_initialization_options())


class _Unanswered:
    def __init__(self) -> None:
        self._ids: set[str] = set()

    def note(self, passing: SessionMessage | Exception) -> None:
        match passing:
            case SessionMessage(message=JSONRPCRequest(id=opened)):
                self._ids.add(str(opened))
            case SessionMessage(
                message=JSONRPCResponse(id=closed)
                | JSONRPCError(id=closed)
                | JSONRPCNotification(method="notifications/cancelled", params={"requestId": closed})
            ):
                self._ids.discard(str(closed))

    async def wait(self) -> None:
        with anyio.move_on_after(_LAST_REPLIES_SECONDS):
            while self._ids:
                await anyio.sleep(0.01)
