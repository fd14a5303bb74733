"""Spreads a long scan over worker processes.

Each worker reads its list of tasks from the front. Between merges, the scanning process takes tasks from the back of
the longest list. The work evens out without any messages to the workers, and a dead worker's tasks are read too.
"""

import gc
import marshal
import pickle
import sys
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from queue import Empty, Queue
from subprocess import DEVNULL, PIPE, Popen
from threading import Thread

import msgspec

from agentcode_usage.history.ledger.batch import BatchBuilder
from agentcode_usage.history.scan.reading import Chunk, Task, keep_freed_memory, read_task

_QUEUED_CHUNKS = 16

# A worker is a fresh interpreter, which is safe in any host: `multiprocessing` would run an unguarded script again.
# What a plugin prints must not land in the pipe, and a host may have changed the import path.
_PROGRAM = f"""
import os, pickle, sys
pipe = os.dup(1)
os.dup2(2, 1)
sys.path[:] = pickle.load(sys.stdin.buffer)
from {__name__} import work
work(*pickle.load(sys.stdin.buffer), pipe)
"""

_Inbox = Queue[tuple["_Worker", bytes | None]]
"""The workers' encoded chunks. None means that the worker has ended."""


def work(tasks: list[Task], new_builder: Callable[[], BatchBuilder], pipe: int) -> None:
    """The main function of a worker process."""
    gc.set_threshold(200_000)
    keep_freed_memory()
    builder = new_builder()
    with open(pipe, "wb") as output:
        for task in tasks:
            for chunk in read_task(task, builder):
                marshal.dump(msgspec.msgpack.encode(chunk), output)
                output.flush()


def read_with_workers(tasks: list[Task], new_builder: Callable[[], BatchBuilder], count: int) -> Iterator[Chunk]:
    """Read all `tasks`. While it waits it yields empty chunks, so that the caller can commit or cancel."""
    inbox: _Inbox = Queue(_QUEUED_CHUNKS)
    workers = [_Worker(tasks[index::count], new_builder, inbox) for index in range(count)]
    builder = new_builder()
    try:
        while any(worker.tasks for worker in workers):
            busiest = max(workers, key=lambda worker: worker.waiting_tasks)
            if busiest.waiting_tasks > 0:
                for chunk in read_task(busiest.tasks.pop(), builder):
                    yield chunk
                    yield from _receive(inbox)
            else:
                yield from _receive(inbox, seconds=0.1)
                yield Chunk()
            for worker in workers:
                if not worker.tasks:
                    worker.kill()
    finally:
        for worker in workers:
            worker.kill()
        while any(worker.thread.is_alive() for worker in workers):
            with suppress(Empty):
                inbox.get(timeout=0.001)


def _receive(inbox: _Inbox, seconds: float = 0) -> Iterator[Chunk]:
    """The chunks that have arrived. It waits up to `seconds` for the first."""
    with suppress(Empty):
        while True:
            worker, message = inbox.get(timeout=seconds)
            seconds = 0
            if message is None:
                worker.is_running = False
            elif worker.tasks:  # otherwise the scanning process has taken this task itself
                chunk = msgspec.msgpack.decode(message, type=Chunk)
                if chunk.ends_task:
                    worker.tasks.popleft()
                yield chunk


class _Worker:
    """A worker process, the tasks that are still left to it, and the thread that passes on its chunks."""

    def __init__(self, tasks: list[Task], new_builder: Callable[[], BatchBuilder], inbox: _Inbox) -> None:
        self.tasks = deque(tasks)
        self.is_running = True
        self._process: Popen[bytes] | None = None
        with suppress(Exception):  # if a source cannot be pickled or no process starts, the scanning process reads
            self._input = pickle.dumps(sys.path) + pickle.dumps((tasks, new_builder))
            self._process = Popen([sys.executable, "-P", "-c", _PROGRAM], stdin=PIPE, stdout=PIPE, stderr=DEVNULL)
        self.thread = Thread(target=self._pass_on, args=[inbox], daemon=True)
        self.thread.start()

    @property
    def waiting_tasks(self) -> int:
        return len(self.tasks) - self.is_running

    def kill(self) -> None:
        if self._process:
            self._process.kill()

    def _pass_on(self, inbox: _Inbox) -> None:
        try:
            if (process := self._process) and process.stdin and process.stdout:
                with suppress(OSError, EOFError, ValueError), process:
                    with process.stdin:
                        process.stdin.write(self._input)
                    del self._input
                    while isinstance(message := marshal.load(process.stdout), bytes):
                        inbox.put((self, message))
        finally:
            inbox.put((self, None))
