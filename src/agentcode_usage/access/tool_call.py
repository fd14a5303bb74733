"""One call of a plugin's tool through the gate. Whatever goes wrong, the agent gets a result with fixed text."""

import asyncio
import inspect
import threading
from collections.abc import Mapping
from typing import Any

from agentcode_usage.access.audit import AuditEvent
from agentcode_usage.access.domains import Domains
from agentcode_usage.access.gate import Call, Gate
from agentcode_usage.access.refusals import RefusedError, failing_closed
from agentcode_usage.access.tools import CallContext, Tool, ToolError, ToolResult
from agentcode_usage.base.threads import start_coroutine, to_thread


class ToolCall:
    _tool: Tool
    _keywords: dict[str, Any]
    _decision: AuditEvent

    def __init__(
        self, gate: Gate, domains: Domains, context: CallContext, name: str, arguments: Mapping[str, Any]
    ) -> None:
        self._gate = gate
        self._domains = domains
        self._context = context
        self._name = name
        self._arguments = arguments
        self._is_cancelled = False

    def run(self) -> ToolResult:
        return self._admit() or self._run_blocking()

    async def run_async(self) -> ToolResult:
        def blocking_part() -> ToolResult | None:  # one trip to a thread is all that a sync tool costs
            return self._admit() or (None if self._tool.is_async or self._is_cancelled else self._run_blocking())

        try:
            return await to_thread(blocking_part) or await self._run_on_loop()
        except asyncio.CancelledError:
            self._is_cancelled = True
            raise

    def _admit(self) -> ToolResult | None:
        try:
            self._decision = self._gate.decide(self._resolve(), self._bind)
        except RefusedError as refusal:
            content = {"ok": False, "reason": refusal.reason, "message": str(refusal)}
            return ToolResult(content=content, is_error=True, refusal=refusal.reason)
        return None

    def _resolve(self) -> Call:
        caller = self._context.agent
        try:
            with failing_closed():
                found = self._domains.discovered().tools.get(self._name)
            if found is None or not found[0].supports(caller.harness):
                raise RefusedError("no_matching_grant", detail="no such tool")
        except RefusedError as refusal:
            self._gate.refuse(Call(caller=caller, kind="tool"), refusal)  # the name is the agent's text: not recorded
            raise
        domain, self._tool = found
        return Call(caller=caller, kind="tool", target=self._name, domain=domain.id)

    def _bind(self) -> None:
        self._keywords = self._tool.bind(self._arguments, self._context)

    def _run_blocking(self) -> ToolResult:
        try:
            returned = self._tool.function(**self._keywords)
            if inspect.iscoroutine(returned):  # this thread may be running a loop already
                returned = start_coroutine(returned).result()
            result = self._tool.result(returned)
        except BaseException as error:
            if isinstance(error, KeyboardInterrupt) and threading.current_thread() is threading.main_thread():
                self._gate.finish(self._decision, "interrupted")
                raise
            result = self._failure(error)
        return self._finish(result)

    async def _run_on_loop(self) -> ToolResult:
        try:
            result = self._tool.result(await self._tool.function(**self._keywords))
        except BaseException as error:
            if _stops_the_caller(error):
                await to_thread(lambda: self._gate.finish(self._decision, "interrupted"))
                raise
            result = self._failure(error)
        return await to_thread(lambda: self._finish(result))

    def _failure(self, error: BaseException) -> ToolResult:
        if isinstance(error, ToolError):
            if error.__cause__:
                self._gate.report(f"the tool {self._name} gave an error", error.__cause__)
            return ToolResult(content=error.content, is_error=True)
        self._gate.report(f"the tool {self._name} failed", error)
        return ToolResult(content={"ok": False, "message": "The tool failed."}, is_error=True)

    def _finish(self, result: ToolResult) -> ToolResult:
        if self._is_cancelled:
            self._gate.finish(self._decision, "interrupted")
        else:
            self._gate.finish(self._decision, "failed" if result.is_error else "succeeded")
        return result


def _stops_the_caller(error: BaseException) -> bool:
    """False for a `CancelledError` that only the tool's own work raised."""
    if isinstance(error, asyncio.CancelledError):
        task = asyncio.current_task()
        return task is not None and task.cancelling() > 0
    return isinstance(error, KeyboardInterrupt)
