"""MCP over streamable HTTP. There are no sessions: each request's token says who is calling."""

from collections import Counter
from collections.abc import Collection

from mcp import MCPError
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp_types import INTERNAL_ERROR, INVALID_REQUEST
from starlette.datastructures import Headers
from starlette.responses import JSONResponse, Response
from starlette.types import Receive, Scope, Send

from agentcode_usage import Caller, Host
from agentcode_usage.server.handlers import ask, server_for
from agentcode_usage.server.host_check import LOOPBACK, HostCheck

MAX_OPEN_REQUESTS = 512
"""The limit for one agent. Each request may hold a thread, and one agent must not use them all up."""


class McpApp:
    """An ASGI app for all of a host's agents. It answers on whatever path it is given, and needs no lifespan."""

    def __init__(self, host: Host, *, allowed_hosts: Collection[str] = LOOPBACK) -> None:
        self._host = host
        self._access = host.access
        self._checked = HostCheck(self._answer, allowed_hosts)
        self._open_requests: Counter[str | None] = Counter()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._checked(scope, receive, send)

    async def _answer(self, scope: Scope, receive: Receive, send: Send) -> None:
        caller = await self._admit(Headers(scope=scope))
        if isinstance(caller, Response):
            return await caller(scope, receive, send)
        self._open_requests[caller.id] += 1
        try:
            manager = StreamableHTTPSessionManager(server_for(self._host, caller), stateless=True, json_response=True)
            async with manager.run():
                await manager.handle_request(scope, receive, send)
        finally:
            self._open_requests -= Counter([caller.id])  # this drops the agents that have none left

    async def _admit(self, headers: Headers) -> Caller | Response:
        scheme, _, token = headers.get("authorization", "").partition(" ")
        caller = None
        if scheme.lower() == "bearer":
            try:
                caller = await ask(self._host, lambda: self._access.authenticate(token))
            except MCPError as outage:
                return _refusal(503, outage.message, code=INTERNAL_ERROR)
        if caller is None:
            return _refusal(401, "Send a live agent's token as a bearer token.", {"WWW-Authenticate": "Bearer"})
        if self._open_requests[caller.id] >= MAX_OPEN_REQUESTS:
            return _refusal(429, f"This agent has {MAX_OPEN_REQUESTS} requests open. Wait for one to end.")
        return caller


def _refusal(status: int, message: str, headers: dict[str, str] | None = None, code: int = INVALID_REQUEST) -> Response:
    return JSONResponse({"jsonrpc": "2.0", "id": None, "error": {"code": code, "message": message}}, status, headers)
