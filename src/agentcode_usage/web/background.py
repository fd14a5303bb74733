"""Slow work that a page starts, and waits for only a moment."""

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from typing import Generic, TypeVar

from agentcode_usage.base.threads import start_thread

T = TypeVar("T")
Progress = Callable[[int, int], None]

_WAIT_SECONDS = 0.5
_COMES_BACK_WITHIN_SECONDS = 5
_STOP_SECONDS = 3


class Background(Generic[T]):
    """One run at a time. Whoever asks meanwhile shares it."""

    def __init__(self, work: Callable[[Progress], T]) -> None:
        self._work = work
        self._starting = threading.Lock()
        self._run: Future[T] | None = None
        self._kept_until = 0.0
        self.has_finished_once = False
        self.latest: T | None = None
        self.progress = (0, 0)

    def join(self, *, must_wait: bool) -> Future[T]:
        """The current run, which is done unless it is slow and `must_wait` is false."""
        return Background.join_all([self], must_wait=must_wait)[0]

    @staticmethod
    def join_all(works: Sequence["Background[T]"], *, must_wait: bool) -> list[Future[T]]:
        """`join` for several at once, with one wait for all."""
        started = [work._start(must_wait) for work in works]
        wait([run for run, is_expected in started if not is_expected], None if must_wait else _WAIT_SECONDS)
        for work, (run, _) in zip(works, started, strict=True):
            work._kept_until = 0 if run.done() else time.monotonic() + _COMES_BACK_WITHIN_SECONDS
        return [run for run, _ in started]

    def wait_for_stop(self) -> None:
        """Give a run that was told to stop the time to do so."""
        wait([self._run] if self._run else [], _STOP_SECONDS)

    def _start(self, must_wait: bool) -> tuple[Future[T], bool]:
        with self._starting:
            # A page that was told to come back gets the run that it waited for, or slow work would never be seen done.
            is_expected = not must_wait and time.monotonic() < self._kept_until
            if self._run is None or (self._run.done() and not is_expected):
                self.progress = (0, 0)
                self._run = start_thread(self._perform)
            return self._run, is_expected

    def _perform(self) -> T:
        result = self._work(lambda done, total: setattr(self, "progress", (done, total)))
        self.has_finished_once, self.latest = True, result
        return result
