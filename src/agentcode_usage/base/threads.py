"""The bridges between blocking and async code. Each is safe in any thread or event loop."""

import contextvars
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from typing import Any, TypeVar

T = TypeVar("T")


def start_thread(work: Callable[[], T]) -> Future[T]:
    """Start `work` in a new daemon thread. A pool would queue other work behind one that hangs, and delay the exit."""
    context, future = contextvars.copy_context(), Future[T]()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(context.run(work))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, name="agentcode-usage", daemon=True).start()
    return future


async def to_thread(work: Callable[[], T], cancel: threading.Event | None = None) -> T:
    """Await blocking `work`. It runs on if the awaiting task is cancelled, so it should watch `cancel`."""
    import asyncio

    try:
        return await asyncio.wrap_future(start_thread(work))
    finally:
        if cancel:
            cancel.set()


def start_coroutine(work: Coroutine[Any, Any, T]) -> Future[T]:
    """Start async `work` on an event loop of its own, because the calling thread may already run one."""
    import asyncio

    return start_thread(lambda: asyncio.run(work))
