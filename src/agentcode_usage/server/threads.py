"""Threads for work that may never end. Other pools cap their threads, or wait for them at exit."""

import asyncio
import contextvars
import threading
from collections.abc import Callable
from concurrent.futures import Future
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")

_IDLE_SECONDS = 30


class Threads:
    """No work waits for a thread. An idle one is used again, which is cheaper than starting one."""

    def __init__(self) -> None:
        self._jobs: SimpleQueue[tuple[Callable[[], Any], Future[Any]]] = SimpleQueue()
        self._idle = threading.Semaphore(0)

    async def run(self, work: Callable[[], T]) -> T:
        if not self._idle.acquire(blocking=False):
            threading.Thread(target=self._serve, name="agentcode-usage", daemon=True).start()
        context, future = contextvars.copy_context(), Future[T]()
        future.set_running_or_notify_cancel()
        answer = asyncio.wrap_future(future)
        self._jobs.put((lambda: context.run(work), future))
        return await answer

    def _serve(self) -> None:
        while True:
            try:
                self._do(*self._jobs.get(timeout=_IDLE_SECONDS))
            except Empty:
                if self._idle.acquire(blocking=False):  # otherwise a job is on its way
                    return

    def _do(self, work: Callable[[], T], future: Future[T]) -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)
        self._idle.release()
