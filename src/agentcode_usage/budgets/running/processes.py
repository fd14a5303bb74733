"""The worker's processes, as `run` controls them through the keeper."""

import json
import os
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from agentcode_usage.base.errors import AgentcodeError, InputError
from agentcode_usage.base.threads import start_thread
from agentcode_usage.budgets.running import keeper

Stream = IO[Any] | int | None


class Processes:
    """Starts a worker. `ended` gets its status once it and all that it started are gone."""

    def __init__(
        self,
        plan: Mapping[str, Any],
        directory: Path,
        variables: Mapping[str, str],
        streams: tuple[Stream, Stream, Stream],
        *,
        inherit_files: bool,
    ) -> None:
        """`plan` is what the keeper reads, and `variables` are the keeper's own."""
        self._channel, theirs = socket.socketpair()
        with theirs:
            self._keeper = subprocess.Popen(
                [sys.executable, "-I", "-S", keeper.__file__, str(theirs.fileno())],
                cwd=directory,
                env=variables,
                stdin=streams[0],
                stdout=streams[1],
                stderr=streams[2],
                pass_fds=[theirs.fileno(), *(_inherited_files() if inherit_files else ())],
            )
        self._news = self._channel.makefile("rb")
        self._order(plan)
        news = self._next_news()
        if "pid" not in news:
            self.close()
            if "error" in news:
                raise InputError(f"{plan['command'][0]} cannot be started: {news['error']}")
            raise AgentcodeError("the process that watches the program ended before it had started it")
        self.ended = start_thread(self._wait_for_status)

    def ids(self) -> list[int]:
        return keeper.descendants(self._keeper.pid)

    def stop(self) -> None:
        """Signal them all, and kill those that are left after a moment."""
        self._order("stop")

    @contextmanager
    def paused(self) -> Iterator[None]:
        self._order("pause")
        try:
            yield
        finally:
            self._order("resume")

    def pass_on(self, number: int) -> None:
        self._order(number)

    def close(self) -> None:
        """Let the keeper go. Until now it would have ended the agent if this process had died."""
        self._order("leave")
        self._keeper.wait()
        self._news.close()
        self._channel.close()

    def _wait_for_status(self) -> int:
        status: int | None = self._next_news().get("status")
        return -signal.SIGKILL if status is None else status

    def _order(self, order: object) -> None:
        with suppress(OSError):  # the keeper is gone, which `ended` reports
            self._channel.sendall(json.dumps(order).encode() + b"\n")

    def _next_news(self) -> dict[str, Any]:
        try:
            return dict(json.loads(self._news.readline() or "{}"))
        except OSError:
            return {}


class SignalRelay:
    """Passes this process's signals on to a worker. Those that come while the worker is being started wait for it."""

    def __init__(self) -> None:
        self._waiting: list[int] = []
        self._pass_on: Callable[[int], None] = self._waiting.append

    @contextmanager
    def catching(self) -> Iterator[None]:
        with ExitStack() as stack:
            if threading.current_thread() is threading.main_thread():
                for number in keeper.signals_to_pass_on():
                    stack.callback(signal.signal, number, signal.signal(number, lambda got, _: self._pass_on(got)))
            yield

    def connect(self, processes: Processes) -> None:
        self._pass_on = processes.pass_on
        for number in self._waiting:
            processes.pass_on(number)


@contextmanager
def restoring_terminal() -> Iterator[None]:
    """A full-screen program that is killed leaves the terminal without echo, and perhaps without a cursor."""
    import termios

    before = None
    with suppress(OSError, termios.error):
        if os.tcgetpgrp(0) == os.getpgrp():
            before = termios.tcgetattr(0)
    try:
        yield
    finally:
        with suppress(OSError, termios.error):
            if before and os.tcgetpgrp(0) == os.getpgrp() and termios.tcgetattr(0) != before:
                termios.tcsetattr(0, termios.TCSADRAIN, before)
                if os.isatty(1):  # main screen, cursor on, and no reports of the mouse or of pasting
                    os.write(1, b"\x1b[?1049l\x1b[?25h\x1b[?1000l\x1b[?1002l\x1b[?1003l\x1b[?1006l\x1b[?2004l")


def _inherited_files() -> Iterator[int]:
    """What the shell opened for the command, as for `<(...)`."""
    for number in map(int, os.listdir("/dev/fd")):
        with suppress(OSError):  # the listing's own
            if number > 2 and os.get_inheritable(number):
                yield number
