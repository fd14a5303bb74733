"""One caller's MCP server. It keeps nothing: every request asks `Access` afresh."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from typing import Any, TypeVar, cast

import mcp_types as types
from mcp import MCPError
from mcp.server import Server
from mcp.server.context import CallNext, HandlerResult, ServerRequestContext

from agentcode_usage import Caller, Host, RefusedError, Tool, ToolResult
from agentcode_usage.base.environment import APP
from agentcode_usage.base.threads import to_thread

T = TypeVar("T")

_HANDSHAKES = ("initialize", "server/discover")
_version = cache(version)


def server_for(host: Host, caller: Caller) -> Server[Any]:
    """The SDK's low-level server, with the tools and instructions of this caller's domains and no others."""
    access = host.access

    async def list_tools(_context: object, _params: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[mcp_tool(tool) for tool in await ask(host, lambda: access.tools(caller))])

    async def call_tool(_context: object, params: types.CallToolRequestParams) -> types.CallToolResult:
        return mcp_result(await access.acall(caller, params.name, params.arguments, own_loop=True))

    async def add_instructions(ctx: ServerRequestContext[Any, Any], call_next: CallNext) -> HandlerResult:
        """The instructions are read only for a handshake, since over HTTP every call builds a server."""
        result = await call_next(ctx)
        if ctx.method not in _HANDSHAKES or ctx.request_id is None:
            return result
        instructions = await ask(host, lambda: access.instructions(caller))
        return {**cast("dict[str, Any]", result), "instructions": instructions} if instructions else result

    server: Server[Any] = Server(
        APP,
        version=_version(APP),
        on_list_tools=list_tools,
        on_call_tool=call_tool,
        get_tool_input_schema=lambda _name: None,  # or the SDK lists the tools before each call
    )
    server.middleware = [add_instructions]  # in place of the SDK's tracing: the audit trail is the record
    return server


async def ask(host: Host, question: Callable[[], T]) -> T:
    """Read the store off the event loop, which all agents share. A failure becomes a fixed sentence."""
    try:
        return await to_thread(question)
    except Exception as error:
        with suppress(Exception):
            host.access.gate.on_error("a request was refused", error.__cause__ or error)
        refusal = error if isinstance(error, RefusedError) else RefusedError("usage_store_unavailable")
        raise MCPError(types.INTERNAL_ERROR, str(refusal)) from None


def mcp_result(result: ToolResult) -> types.CallToolResult:
    """A call's result, for a server of your own."""
    return types.CallToolResult(
        content=[types.TextContent(text=result.text)],
        structured_content=None if result.is_error else result.content,  # an error fits no output schema
        is_error=result.is_error,
    )


def mcp_tool(tool: Tool) -> types.Tool:
    """A tool as `tools/list` shows it, for a server of your own."""
    return types.Tool(
        name=tool.name,
        title=tool.title,
        description=tool.description,
        input_schema=tool.input_schema,
        output_schema=tool.output_schema,
        annotations=types.ToolAnnotations(
            read_only_hint=tool.read_only,
            destructive_hint=tool.destructive,
            idempotent_hint=tool.idempotent,
            open_world_hint=tool.open_world,
        ),
    )
