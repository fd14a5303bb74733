"""The two ways to start a worker process. Either reads its tasks and writes their chunks to a pipe."""

import gc
import marshal
import os
import pickle
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import IO

import msgspec

from agentcode_usage.history.ledger.batch import BatchBuilder
from agentcode_usage.history.scan.packing import PackedTask, unpack
from agentcode_usage.history.scan.reading import keep_freed_memory, read_task

NewBuilder = Callable[[], BatchBuilder]

_PIPE_BYTES = 1 << 20

# `multiprocessing` would run an unguarded script again. What a plugin prints must not land in the pipe, and a host may
# have changed the import path.
_PROGRAM = f"""
import os, pickle, sys
pipe = os.dup(1)
os.dup2(2, 1)
sys.path[:] = pickle.load(sys.stdin.buffer)
from {__name__} import work
work(*pickle.load(sys.stdin.buffer), pipe)
"""


def work(tasks: list[PackedTask], new_builder: NewBuilder, pipe: int) -> None:
    """The main function of a worker process."""
    gc.set_threshold(200_000)
    keep_freed_memory()
    if sys.platform == "linux":
        import fcntl

        with suppress(OSError):  # with room for a few chunks, the worker need not wait while a batch is merged
            fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
    builder = new_builder()
    with open(pipe, "wb") as output:
        for task in tasks:
            for chunk in read_task(unpack(task), builder):
                marshal.dump(msgspec.msgpack.encode(chunk), output)
                output.flush()


def _messages(pipe: IO[bytes]) -> Iterator[bytes]:
    with suppress(OSError, EOFError, ValueError):  # the worker has ended, perhaps within a message
        while isinstance(message := marshal.load(pipe), bytes):
            yield message


class Spawned:
    """A fresh interpreter, which is safe in any host."""

    def __init__(self, tasks: list[PackedTask], new_builder: NewBuilder) -> None:
        from subprocess import DEVNULL, PIPE, Popen

        self._input = pickle.dumps(sys.path) + pickle.dumps((tasks, new_builder))
        self._process = Popen([sys.executable, "-P", "-c", _PROGRAM], stdin=PIPE, stdout=PIPE, stderr=DEVNULL)

    def messages(self) -> Iterator[bytes]:
        if (process := self._process).stdin and process.stdout:
            with suppress(OSError), process:
                with process.stdin:
                    process.stdin.write(self._input)
                del self._input
                yield from _messages(process.stdout)

    def stop(self) -> None:
        self._process.kill()


class Forked:
    """A copy of this process, which is at work at once and shares most of its memory."""

    def __init__(self, tasks: list[PackedTask], new_builder: NewBuilder) -> None:
        if sys.platform == "win32":
            raise NotImplementedError
        ours, theirs = os.pipe()
        self._pipe = open(ours, "rb")  # noqa: SIM115
        try:
            self._pid = os.fork()
            if not self._pid:
                self._work(tasks, new_builder, theirs)
        finally:
            os.close(theirs)

    def messages(self) -> Iterator[bytes]:
        with self._pipe:
            yield from _messages(self._pipe)

    def stop(self) -> None:
        if sys.platform != "win32" and self._pid:
            os.kill(self._pid, signal.SIGKILL)  # until it is waited for, no other process can get its id
            os.waitpid(self._pid, 0)
            self._pid = 0

    def _work(self, tasks: list[PackedTask], new_builder: NewBuilder, pipe: int) -> None:
        try:
            gc.freeze()  # a collection would copy the parent's memory, and could close the parent's databases
            self._pipe.close()  # so that writing fails once the parent is gone
            for stream in (1, 2):
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
            work(tasks, new_builder, pipe)
        finally:
            os._exit(0)
