"""A worker process: it reads its parcels, and writes their deliveries to a pipe."""

import gc
import marshal
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, Protocol

import msgspec

from agentcode_usage.history.ledger.batch import Intake
from agentcode_usage.history.scan.jobs import Parcel
from agentcode_usage.history.scan.reading import prepare_for_long_read, read_parcel

# What a plugin prints must not land among the deliveries. A host may have changed the import path.
_START = f"""
import os, pickle, sys
pipe = os.dup(1)
os.dup2(2, 1)
sys.path[:] = pickle.load(sys.stdin.buffer)
from {__name__} import work
work(*pickle.load(sys.stdin.buffer), pipe)
"""


class Worker(Protocol):
    def messages(self) -> Iterator[bytes]:
        """Its deliveries, until it ends."""

    def kill(self) -> None: ...

    def close(self) -> None:
        """Wait until it has ended."""


class Spawned:
    """A fresh interpreter, which is safe in any host. `multiprocessing` would run an unguarded script again."""

    def __init__(self, parcels: list[Parcel], home: Path) -> None:
        import pickle
        from subprocess import DEVNULL, PIPE, Popen

        self._task = pickle.dumps(sys.path) + pickle.dumps((parcels, home))
        self._process = Popen([sys.executable, "-P", "-c", _START], stdin=PIPE, stdout=PIPE, stderr=DEVNULL)

    def messages(self) -> Iterator[bytes]:
        assert self._process.stdin
        assert self._process.stdout
        with suppress(OSError), self._process.stdout as output:
            with self._process.stdin as orders:
                orders.write(self._task)
            self._task = b""
            yield from _received(output)

    def kill(self) -> None:
        self._process.kill()

    def close(self) -> None:
        self._process.wait()


class Forked:
    """A copy of this process, which is at work at once and shares its memory."""

    def __init__(self, parcels: list[Parcel], home: Path) -> None:
        parent, (readable, writable) = os.getpid(), os.pipe()
        self._output = open(readable, "rb")  # noqa: SIM115 - `messages` closes it
        try:
            self._pid = os.fork()
            if not self._pid:
                self._output.close()  # so that it ends at its next write if the parent is killed
                os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
                os.dup2(1, 2)
                work(parcels, home, writable)
        finally:
            if os.getpid() != parent:
                os._exit(0)  # with no cleanup: all that is open, the ledger above all, is still the parent's
            os.close(writable)

    def messages(self) -> Iterator[bytes]:
        with self._output:
            yield from _received(self._output)

    def kill(self) -> None:
        with suppress(ProcessLookupError):
            os.kill(self._pid, 9)

    def close(self) -> None:
        with suppress(ChildProcessError):
            os.waitpid(self._pid, 0)


def work(parcels: list[Parcel], home: Path, pipe: int) -> None:
    gc.set_threshold(200_000)
    prepare_for_long_read()
    intake = Intake(home)
    with open(pipe, "wb") as output:
        for parcel in parcels:
            for delivery in read_parcel(parcel, intake):
                marshal.dump(msgspec.msgpack.encode(delivery), output)
                output.flush()


def _received(output: IO[bytes]) -> Iterator[bytes]:
    with suppress(EOFError, ValueError):
        while isinstance(message := marshal.load(output), bytes):
            yield message
