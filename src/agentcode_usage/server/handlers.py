"""One caller's MCP server. It keeps nothing: every request asks `Access` afresh."""

from collections.abc import Callable
from functools import cache, partial
from importlib.metadata import version
from typing import Any, TypeVar, cast

import mcp_types as types
from mcp import MCPError
from mcp.server import Server
from mcp.server.context import CallNext, HandlerResult, ServerRequestContext

from agentcode_usage.access import Access, Caller, RefusedError, Tool
from agentcode_usage.access.gate import off_the_loop
from agentcode_usage.access.refusals import failing_closed
from agentcode_usage.environment import APP
from agentcode_usage.host import Host
from agentcode_usage.server.calls import call_apart

T = TypeVar("T")

_HANDSHAKES = ("initialize", "server/discover")


def server_for(host: Host, caller: Caller) -> Server[Any]:
    """The SDK's low-level server, with the tools and instructions of this caller's domains and no others."""
    access = host.access

    async def list_tools(_context: object, _params: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[_listed(tool) for tool in await ask(access, partial(access.tools, caller))])

    async def call_tool(_context: object, params: types.CallToolRequestParams) -> types.CallToolResult:
        result = await call_apart(access, caller, params.name, params.arguments)
        return types.CallToolResult(
            content=[types.TextContent(text=result.text)],
            structured_content=None if result.is_error else result.content,  # an error fits no output schema
            is_error=result.is_error,
        )

    async def add_instructions(ctx: ServerRequestContext[Any, Any], call_next: CallNext) -> HandlerResult:
        """Read only for a handshake, since over HTTP every call builds a server."""
        result = await call_next(ctx)
        if ctx.method not in _HANDSHAKES or ctx.request_id is None:
            return result
        instructions = await ask(access, partial(access.instructions, caller))
        return {**cast("dict[str, Any]", result), "instructions": instructions} if instructions else result

    server: Server[Any] = Server(
        APP,
        version=_version(),
        on_list_tools=list_tools,
        on_call_tool=call_tool,
        get_tool_input_schema=lambda _name: None,  # or the SDK lists the tools before each call
    )
    server.middleware.append(add_instructions)
    return server


async def ask(access: Access, question: Callable[[], T]) -> T:
    """Ask the store off the loop. If it fails, the `MCPError` holds a fixed sentence."""
    try:
        with failing_closed():
            return await off_the_loop(question)
    except RefusedError as refusal:
        access.gate.report("a request was refused", refusal.__cause__ or refusal)
        raise MCPError(types.INTERNAL_ERROR, str(refusal)) from None


def _listed(tool: Tool) -> types.Tool:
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


@cache
def _version() -> str:
    return version(APP)
