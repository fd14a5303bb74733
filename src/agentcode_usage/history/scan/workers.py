"""Spreads a long scan over worker processes.

Each worker reads its list of tasks from the front. Between merges, the scanning process takes tasks from the back of
the longest list. The work evens out without any messages to the workers, and a dead worker's tasks are read too.
"""

from collections import deque
from collections.abc import Generator, Iterator
from contextlib import suppress
from queue import Empty, Queue
from threading import Thread

import msgspec

from agentcode_usage.history.scan.packing import PackedTask, unpack
from agentcode_usage.history.scan.processes import Forked, NewBuilder, Spawned
from agentcode_usage.history.scan.reading import Chunk, read_task

_QUEUED_CHUNKS = 16

_Kind = type[Forked | Spawned]
_Inbox = Queue[tuple["_Worker", bytes | None]]
"""The workers' encoded chunks. None means that the worker has ended."""


def read_with_workers(tasks: list[PackedTask], new_builder: NewBuilder, kind: _Kind, count: int) -> Generator[Chunk]:
    """Read all `tasks`. While it waits it yields empty chunks, so that the caller can commit or cancel."""
    inbox: _Inbox = Queue(_QUEUED_CHUNKS)
    workers: list[_Worker] = []
    builder = new_builder()
    try:
        for index in range(count):
            workers.append(_Worker(tasks[index::count], new_builder, kind, inbox))
        for worker in workers:  # only now, since a process with threads must not fork
            worker.thread.start()
        while any(worker.tasks for worker in workers):
            busiest = max(workers, key=lambda worker: worker.waiting_tasks)
            if busiest.waiting_tasks > 0:
                for chunk in read_task(unpack(busiest.tasks.pop()), builder):
                    yield chunk
                    yield from _receive(inbox)
            else:
                yield from _receive(inbox, seconds=0.1)
                yield Chunk()
            for worker in workers:
                if not worker.tasks:
                    worker.stop()
    finally:
        for worker in workers:
            worker.stop()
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

    def __init__(self, tasks: list[PackedTask], new_builder: NewBuilder, kind: _Kind, inbox: _Inbox) -> None:
        self.tasks = deque(tasks)
        self.is_running = True
        self._process: Forked | Spawned | None = None
        with suppress(Exception):  # if a source cannot be pickled or no process starts, the scanning process reads
            self._process = kind(tasks, new_builder)
        self.thread = Thread(target=self._pass_on, args=[inbox], daemon=True)

    @property
    def waiting_tasks(self) -> int:
        return len(self.tasks) - self.is_running

    def stop(self) -> None:
        if self._process:
            self._process.stop()

    def _pass_on(self, inbox: _Inbox) -> None:
        try:
            for message in self._process.messages() if self._process else ():
                inbox.put((self, message))
        finally:
            inbox.put((self, None))
