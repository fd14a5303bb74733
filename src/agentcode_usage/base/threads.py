"""Threads: the bridges between blocking and async code, which are safe in any event loop, and bounded waits."""

from __future__ import annotations

import contextvars
import threading
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeVar

from agentcode_usage.base.errors import StoreError

if TYPE_CHECKING:
    from concurrent.futures import Future

T = TypeVar("T")


def start_thread(work: Callable[[], T]) -> Future[T]:
    """Start `work` in a new daemon thread. A pool would queue other work behind one that hangs, and delay the exit."""
    from concurrent.futures import Future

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


async def to_thread_and_wait(work: Callable[[], T], cancel: threading.Event) -> T:
    """`to_thread` for work that must not be left running: a cancelled task sets `cancel` and waits for its end."""
    import asyncio

    future = asyncio.wrap_future(start_thread(work))
    try:
        return await asyncio.shield(future)
    finally:
        cancel.set()
        await asyncio.gather(future, return_exceptions=True)


def start_coroutine(work: Coroutine[Any, Any, T]) -> Future[T]:
    """Start async `work` on an event loop of its own, because the calling thread may already run one."""
    import asyncio

    return start_thread(lambda: asyncio.run(work))


@contextmanager
def holding(lock: threading.Semaphore | threading.RLock, seconds: float, busy: str) -> Iterator[None]:
    """Hold `lock` in the body, or raise `StoreError(busy)` if it is not free within `seconds`."""
    if not lock.acquire(timeout=seconds):
        raise StoreError(busy)
    try:
        yield
    finally:
        lock.release()
