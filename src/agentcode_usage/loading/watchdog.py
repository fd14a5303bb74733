"""Runs plugins' code with a time limit, and remembers a hang so that later calls do not wait for it again."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec
from msgspec import Struct

from agentcode_usage.base.environment import Environment
from agentcode_usage.base.errors import AgentcodeError
from agentcode_usage.base.files import write_atomically

if TYPE_CHECKING:
    from concurrent.futures import Future

T = TypeVar("T")

_BRIEF_SECONDS = 0.5
_SHORTEST_PAUSE = 120
_LONGEST_PAUSE = 1800


class NoAnswerError(AgentcodeError):
    def __init__(self, seconds: float) -> None:
        super().__init__(
            f"no answer within {seconds:g} seconds; if it is only slow, raise `plugin_timeout` in config.toml"
        )


class _Hang(Struct):
    """The first and the latest of a run of calls that all exceeded `limit`. Times are seconds since 1970."""

    first: float
    latest: float
    limit: float

    def is_recent(self, now: float) -> bool:
        """The longer a plugin has been hanging, the more rarely it is given the full time again."""
        return 0 <= now - self.latest < min(max(self.latest - self.first, _SHORTEST_PAUSE), _LONGEST_PAUSE)


class Watchdog:
    """A thread cannot be stopped, so a call that hangs is left behind, and is not repeated while it runs.

    The hang is also noted in the cache folder, because each command is a new process. For a while those processes
    wait only briefly for that plugin, which is still enough to notice that it works again.
    """

    def __init__(self, environment: Environment, seconds: float) -> None:
        self._environment = environment
        self._seconds = seconds
        self._hangs: dict[Path, _Hang] = {}
        self._left_behind: dict[Path, Future[Any]] = {}

    def run_each(self, step: str, work: Mapping[str, Callable[[], T]]) -> dict[str, T | BaseException]:
        """Each plugin's result or error. They run in order, but the next does not wait long for one that is slow."""
        started = {plugin: self._start(self._note(plugin, step), each) for plugin, each in work.items()}
        return {plugin: finish() for plugin, finish in started.items()}

    def _start(self, note: Path, work: Callable[[], T]) -> Callable[[], T | BaseException]:
        from concurrent.futures import wait

        from agentcode_usage.base.threads import start_thread

        began, hang = time.monotonic(), self._load(note)
        is_suspect = hang is not None and hang.is_recent(self._environment.now().timestamp())
        if is_suspect and note in self._left_behind and not self._left_behind[note].done():
            return lambda: NoAnswerError(self._seconds)
        patience = min(_BRIEF_SECONDS, self._seconds) if is_suspect else self._seconds

        def run() -> T:
            try:
                return work()
            finally:
                if hang and time.monotonic() - began < self._seconds:
                    self._forget(note)

        def finish() -> T | BaseException:
            wait([future], began + patience - time.monotonic())
            if future.done() and not isinstance(future.exception(), NoAnswerError):
                return future.exception() or future.result()
            self._left_behind[note] = future
            if not is_suspect:
                self._save(note, hang)
            return NoAnswerError(self._seconds)

        future = start_thread(run)
        wait([future], min(_BRIEF_SECONDS, patience))
        return finish

    def _note(self, plugin: str, step: str) -> Path:
        return self._environment.cache_folder / "hung-plugins" / f"{step}-{os.fsencode(plugin).hex()}"

    def _load(self, note: Path) -> _Hang | None:
        try:
            hang: _Hang | None = msgspec.json.decode(note.read_bytes(), type=_Hang)
        except (OSError, msgspec.MsgspecError):
            hang = self._hangs.get(note)
        return hang if hang and hang.limit >= self._seconds else None  # a limit that was raised deserves a new try

    def _save(self, note: Path, earlier: _Hang | None) -> None:
        now = self._environment.now().timestamp()
        self._hangs[note] = hang = _Hang(earlier.first if earlier else now, now, self._seconds)
        with suppress(OSError):
            write_atomically(note, msgspec.json.encode(hang))

    def _forget(self, note: Path) -> None:
        self._hangs.pop(note, None)
        with suppress(OSError):
            note.unlink()
