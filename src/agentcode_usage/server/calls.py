"""Runs each tool call apart from the server's event loop, which all agents share."""

import asyncio
from collections.abc import Mapping
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

from agentcode_usage.access import Access, Caller, ToolResult
from agentcode_usage.access.gate import off_the_loop


async def call_apart(access: Access, caller: Caller, name: str, arguments: Mapping[str, Any] | None) -> ToolResult:
    """Call a tool in a thread. An async one gets a loop of its own there, on which it can still be cancelled."""
    abandoned: Future[None] = Future()

    async def call_until_abandoned() -> ToolResult:
        call = asyncio.create_task(access.acall(caller, name, arguments))
        asyncio.wrap_future(abandoned).add_done_callback(lambda _: call.cancel())
        return await call

    def call() -> ToolResult:
        try:
            if _is_async(access, name):
                return asyncio.run(call_until_abandoned())
            return access.call(caller, name, arguments)
        except BaseException as error:  # such as a `SystemExit` in one of the tool's tasks, which stops its loop
            if not abandoned.done():
                access.gate.report("a tool call failed", error)
            return ToolResult(content={"ok": False, "message": "The tool failed."}, is_error=True)

    try:
        return await off_the_loop(call)
    except asyncio.CancelledError:
        abandoned.set_result(None)
        raise


def _is_async(access: Access, name: str) -> bool:
    with suppress(Exception):  # an unknown name or a failing store is for the gate to refuse
        _, tool = access.domains.discovered().tools[name]
        return tool.is_async
    return False
