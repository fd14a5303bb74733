"""`Access` for the server's event loop, which all agents share: no store or tool ever runs on it."""

import asyncio
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, TypeVar

from mcp import MCPError
from mcp_types import INTERNAL_ERROR

from agentcode_usage import Access, Caller, RefusedError, Tool, ToolResult
from agentcode_usage.access.refusals import failing_closed
from agentcode_usage.base.threads import to_thread

T = TypeVar("T")


class Backend:
    """When the store fails, `call` gives a refusal and the others raise `MCPError`, with the same fixed sentence."""

    def __init__(self, access: Access) -> None:
        self._access = access

    async def authenticate(self, token: str) -> Caller | None:
        return await self._ask(lambda: self._access.authenticate(token))

    async def tools(self, caller: Caller) -> list[Tool]:
        return await self._ask(lambda: self._access.tools(caller))

    async def instructions(self, caller: Caller) -> str:
        return await self._ask(lambda: self._access.instructions(caller))

    async def call(self, caller: Caller, name: str, arguments: Mapping[str, Any] | None) -> ToolResult:
        """An async tool may block too, so it gets a loop of its own, on which it can still be cancelled."""
        abandoned: Future[None] = Future()

        async def call_until_abandoned() -> ToolResult:
            call = asyncio.create_task(self._access.acall(caller, name, arguments))
            asyncio.wrap_future(abandoned).add_done_callback(lambda _: call.cancel())
            return await call

        def call() -> ToolResult:
            try:
                if self._is_async(name):
                    return asyncio.run(call_until_abandoned())
                return self._access.call(caller, name, arguments)
            except BaseException as error:  # such as a `SystemExit` in one of the tool's tasks, which stops its loop
                if not abandoned.done():
                    self._access.gate.report("a tool call failed", error)
                return ToolResult(content={"ok": False, "message": "The tool failed."}, is_error=True)

        try:
            return await to_thread(call)
        except asyncio.CancelledError:
            abandoned.set_result(None)
            raise

    def _is_async(self, name: str) -> bool:
        with suppress(Exception):  # an unknown name or a failing store is for the gate to refuse
            _, tool = self._access.domains.discovered().tools[name]
            return tool.is_async
        return False

    async def _ask(self, question: Callable[[], T]) -> T:
        try:
            with failing_closed():
                return await to_thread(question)
        except RefusedError as refusal:
            self._access.gate.report("a request was refused", refusal.__cause__ or refusal)
            raise MCPError(INTERNAL_ERROR, str(refusal)) from None
