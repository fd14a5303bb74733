"""Crew's MCP server for one worker: its own `hire`, beside the tools of the worker's domains."""

import asyncio

import mcp_types as types
from mcp.server import Server
from pydantic import BaseModel, ValidationError

from agentcode_usage import InputError, RefusedError
from agentcode_usage.server import mcp_result, mcp_tool
from crew.team import Team, Worker


class Hire(BaseModel):
    name: str
    skills: list[str]


HIRE = types.Tool(name="hire", description="Hire a worker under you.", input_schema=Hire.model_json_schema())


def build_server(team: Team, worker: Worker) -> Server:
    access, caller = team.host.access, worker.badge.caller

    def hire(arguments: object) -> tuple[str, bool]:
        try:
            wanted = Hire.model_validate(arguments)
            with access.gate.enter(caller, "tool", HIRE.name):
                badge = team.hire(wanted.name, wanted.skills, boss=worker).badge
        except (ValidationError, InputError, RefusedError) as refusal:
            return str(refusal), True
        return badge.model_dump_json(include={"granted", "dropped"}), False

    async def list_tools(_context: object, _params: object) -> types.ListToolsResult:
        held = await asyncio.to_thread(access.tools, caller)
        return types.ListToolsResult(tools=[HIRE, *map(mcp_tool, held)])

    async def call_tool(_context: object, params: types.CallToolRequestParams) -> types.CallToolResult:
        if params.name != HIRE.name:
            return mcp_result(await access.acall(caller, params.name, params.arguments))
        text, is_error = await asyncio.to_thread(hire, params.arguments)
        return types.CallToolResult(content=[types.TextContent(text=text)], is_error=is_error)

    return Server("crew", instructions=access.instructions(caller), on_list_tools=list_tools, on_call_tool=call_tool)
