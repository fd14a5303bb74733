"""One call of a plugin's tool through the gate. Whatever goes wrong, the agent gets a result with fixed text."""

import asyncio
import inspect
import threading
from collections.abc import Awaitable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

from agentcode_usage.access.audit import Outcome
from agentcode_usage.access.domain_types import tools_of
from agentcode_usage.access.domains import Domains
from agentcode_usage.access.gatekeeper import Gatekeeper
from agentcode_usage.access.model import Call
from agentcode_usage.access.refusals import NO_TOOL, RefusedError, failing_closed
from agentcode_usage.access.tools import CallContext, ToolError, ToolResult, checked_arguments, checked_result
from agentcode_usage.base.threads import start_coroutine, to_thread


@dataclass
class ToolCall:
    _keeper: Gatekeeper
    _domains: Domains
    _context: CallContext
    _name: str
    _arguments: Mapping[str, Any]
    _cancelled: Future[None] = field(default_factory=Future)

    def run(self) -> ToolResult:
        return self._admit() or self._run_in_this_thread()

    async def run_async(self, own_loop: bool) -> ToolResult:
        def blocking_part() -> ToolResult | None:  # a sync tool costs only this one trip to a thread
            if (refusal := self._admit()) or self._cancelled.done():
                return refusal
            needs_thread = own_loop or not inspect.iscoroutinefunction(self._tool.function)
            return self._run_in_this_thread() if needs_thread else None

        try:
            return await to_thread(blocking_part) or await self._run_on_this_loop()
        except asyncio.CancelledError:
            self._cancelled.set_result(None)
            raise

    def _admit(self) -> ToolResult | None:
        try:
            self._decision, _ = self._keeper.decide(self._find_tool(), self._check_arguments)
        except RefusedError as refusal:
            content = {"ok": False, "reason": refusal.reason, "message": str(refusal)}
            return ToolResult(content=content, is_error=True, refusal=refusal.reason)
        return None

    def _find_tool(self) -> Call:
        caller = self._context.agent
        try:
            with failing_closed():
                for domain in self._domains.offered().values():
                    for tool in tools_of(domain):
                        if tool.name == self._name and domain.supports(caller.harness):
                            self._tool = tool
                            return Call(caller=caller, kind="tool", target=tool.name, domain=domain.id)
            raise RefusedError("no_matching_grant", detail=NO_TOOL)
        except RefusedError as refusal:
            self._keeper.refuse(Call(caller=caller, kind="tool"), refusal)  # an unknown name is the agent's own text
            raise

    def _check_arguments(self) -> None:
        self._keywords = checked_arguments(self._tool, self._arguments, self._context)

    def _run_in_this_thread(self) -> ToolResult:
        try:
            returned = self._tool.function(**self._keywords)
            if inspect.iscoroutine(returned):
                returned = start_coroutine(self._until_cancelled(returned)).result()
            result = checked_result(self._tool, returned)
        except BaseException as error:
            is_ctrl_c = isinstance(error, KeyboardInterrupt) and threading.current_thread() is threading.main_thread()
            if is_ctrl_c or (isinstance(error, asyncio.CancelledError) and self._cancelled.done()):
                self._keeper.finish(self._decision, "interrupted")
                raise
            result = self._failure(error)
        return self._finish(result)

    async def _until_cancelled(self, work: Awaitable[object]) -> object:
        task = asyncio.ensure_future(work)
        asyncio.wrap_future(self._cancelled).add_done_callback(lambda _: task.cancel())
        return await task

    async def _run_on_this_loop(self) -> ToolResult:
        try:
            result = checked_result(self._tool, await self._tool.function(**self._keywords))
        except BaseException as error:
            task = asyncio.current_task()  # a tool may raise `CancelledError` although nobody cancelled the call
            is_cancelled = isinstance(error, asyncio.CancelledError) and task and task.cancelling()
            if is_cancelled or isinstance(error, KeyboardInterrupt):
                await to_thread(lambda: self._keeper.finish(self._decision, "interrupted"))
                raise
            result = self._failure(error)
        return await to_thread(lambda: self._finish(result))

    def _failure(self, error: BaseException) -> ToolResult:
        if not isinstance(error, ToolError):
            self._keeper.report(f"the tool {self._name} failed", error)
            error = ToolError("The tool failed.")
        elif error.__cause__:
            self._keeper.report(f"the tool {self._name} gave an error", error.__cause__)
        return ToolResult(content=error.content, is_error=True)

    def _finish(self, result: ToolResult) -> ToolResult:
        outcome: Outcome = "failed" if result.is_error else "succeeded"
        self._keeper.finish(self._decision, "interrupted" if self._cancelled.done() else outcome)
        return result
