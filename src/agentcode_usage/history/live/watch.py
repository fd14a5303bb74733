"""`Watch` and `AsyncWatch`: iterators of the requests that are logged from now on."""

from __future__ import annotations

import asyncio
import math
import os
import threading
import time
import weakref
from collections import deque
from concurrent.futures import Future
from contextlib import suppress
from typing import TYPE_CHECKING, Self

from agentcode_usage.base.errors import Cancelled
from agentcode_usage.base.threads import start_thread
from agentcode_usage.history.live.files import FileWatcher

if TYPE_CHECKING:
    from agentcode_usage.history.live.follower import Follower
    from agentcode_usage.history.reports.arrived import LiveRequest

PAUSE_SECONDS = 0.2
"""The least time between two looks. A database's commit shows a little after its last write, so one more follows."""
POLL_SECONDS, POLL_SHARE = 0.5, 0.05
"""Where something cannot be watched, scans come this often, but take at most this share of the time."""
RECHECK_SECONDS, RECHECK_SHARE = 30, 0.001
"""The same where all is watched. A network's file system reports no changes, and a plugin may name new places."""


class Watch:
    """The requests that are logged from now on, each once. One thread reads it, and any thread may close it."""

    def __init__(self, follower: Follower) -> None:
        self._follower = follower
        self._files = FileWatcher()
        self._closed = threading.Event()
        self._stop = weakref.finalize(self, self._files.close)
        self._reading = threading.RLock()
        self._ready: deque[LiveRequest] = deque()
        self._is_started = self._must_poll = False
        self._scans_due = self._looks_due = 0
        self._looked_at = self._scanned_at = self._scan_seconds = 0.0

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> LiveRequest:
        if not self._fill(None):
            raise StopIteration
        return self._ready.popleft()

    def poll(self, timeout: float | None = None) -> list[LiveRequest]:
        """The next requests, as soon as there are any. The list is empty after `timeout` seconds, or once closed."""
        return [self._ready.popleft() for _ in range(len(self._ready))] if self._fill(timeout) else []

    def close(self) -> None:
        """End the iteration, also in a thread that is waiting or scanning."""
        self._closed.set()
        self._stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _start(self) -> None:
        with self._reading, suppress(Cancelled):
            if not self._is_started:
                self._ready += self._follower.start(self._closed)
                self._watch_places()
                self._is_started, self._scans_due = True, 1

    def _fill(self, timeout: float | None) -> bool:
        deadline = math.inf if timeout is None else time.monotonic() + timeout
        with self._reading, suppress(Cancelled):
            self._start()
            while not self._ready and not self._closed.is_set():
                self._wait(deadline)
                if not self._closed.is_set():
                    self._look()
                if time.monotonic() >= deadline:
                    break
        return bool(self._ready) and not self._closed.is_set()

    def _wait(self, deadline: float) -> None:
        self._closed.wait(self._looked_at + PAUSE_SECONDS - time.monotonic())
        is_polling = self._must_poll or not self._files.is_complete
        least, share = (POLL_SECONDS, POLL_SHARE) if is_polling else (RECHECK_SECONDS, RECHECK_SHARE)
        next_scan = self._scanned_at + max(least, self._scan_seconds / share)
        is_due = self._scans_due or self._looks_due
        changed = self._files.wait(0 if is_due else min(deadline, next_scan) - time.monotonic())
        ledger = os.path.realpath(self._follower.ledger_path)
        if changed:
            self._looks_due = 2
        if any(not path.startswith(ledger) for path in changed):
            self._scans_due = 2
        elif time.monotonic() >= next_scan:
            self._scans_due = self._scans_due or 1

    def _look(self) -> None:
        if not (self._scans_due or self._looks_due):
            return
        self._looked_at = time.monotonic()
        if self._scans_due:
            # Watching comes first, so that nothing falls between the two.
            scans_left = 1 if self._watch_places() else self._scans_due - 1
            began = time.monotonic()
            self._follower.scan(self._closed)
            self._scans_due, self._scanned_at = scans_left, time.monotonic()
            self._scan_seconds = min(self._scanned_at - began, 2 * self._scan_seconds or math.inf)  # not one slow scan
        self._ready += self._follower.read()
        self._looks_due = max(self._looks_due - 1, 0)

    def _watch_places(self) -> bool:
        places, self._must_poll = self._follower.places()
        return self._files.watch(places | {self._follower.ledger_path: False})


def started(watch: Watch) -> Watch:
    try:
        watch._start()
    except BaseException:
        watch.close()
        raise
    return watch


class AsyncWatch:
    """A `Watch` that does not block the event loop. Cancelling a wait loses no request."""

    def __init__(self, watch: Watch) -> None:
        self._watch = watch
        self._starting = start_thread(lambda: started(watch))
        self._polling: Future[list[LiveRequest]] | None = None
        self._ready: deque[LiveRequest] = deque()
        weakref.finalize(self, watch.close)  # a waiting thread keeps the `Watch` alive

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> LiveRequest:
        await asyncio.wrap_future(self._starting)
        if not self._ready:
            self._polling = self._polling or start_thread(self._watch.poll)
            try:
                self._ready += await asyncio.wrap_future(self._polling)
            except Exception:
                self._polling = None
                raise
            self._polling = None
        if not self._ready:
            raise StopAsyncIteration
        return self._ready.popleft()

    async def aclose(self) -> None:
        self._ready.clear()
        self._watch.close()

    async def __aenter__(self) -> Self:
        try:
            await asyncio.wrap_future(self._starting)
        except BaseException:
            self._watch.close()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()
