"""Bridges between blocking and async code that are safe in any thread or event loop."""

import asyncio
import threading
from collections.abc import AsyncGenerator, Callable, Coroutine
from concurrent.futures import Future
from typing import Any, TypeVar

from agentcode_usage.errors import AgentcodeError

T = TypeVar("T")


def in_daemon_thread(work: Callable[[], T]) -> Future[T]:
    """Start `work` in a thread that, if it hangs, holds up neither other work nor the process's exit."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, name="agentcode-usage", daemon=True).start()
    return future


def run_apart(work: Coroutine[Any, Any, Any] | AsyncGenerator[Any], seconds: float) -> Any:
    """Finish async work on a loop of its own, since the caller's thread may already run one."""

    async def finish() -> Any:
        async with asyncio.timeout(seconds):
            return [item async for item in work] if isinstance(work, AsyncGenerator) else await work

    try:
        return in_daemon_thread(lambda: asyncio.run(finish())).result(seconds + 1)
    except TimeoutError:
        raise AgentcodeError(f"no answer within {seconds:g} seconds") from None
    except asyncio.CancelledError:
        raise AgentcodeError("it cancelled itself") from None


async def cancellable(work: Callable[[threading.Event], T]) -> T:
    """Run blocking `work` in a thread. The event it is handed is set when the awaiting task is cancelled."""
    cancel = threading.Event()
    try:
        return await asyncio.to_thread(work, cancel)
    finally:
        cancel.set()
