"""Spreads a long scan over the processor's cores.

Workers are fresh interpreters: forking is unsafe in a threaded host, and `multiprocessing` would run an unguarded
script again. Each reads its share from the front while this process, between merges, takes from the backs. So
the work evens out without messages, and whatever a dead worker leaves is simply read here.
"""

import os
import pickle
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from queue import Empty, Queue

import msgspec

from agentcode_usage.history.ledger.batch import Intake
from agentcode_usage.history.scan.reading import Delivery, Job, read_parcel

# The worker takes this process's import path first, since a host may have changed it.
_START = (
    "import pickle, sys; sys.path[:] = pickle.load(sys.stdin.buffer); "
    "from agentcode_usage.history.scan.worker import main; main()"
)
_WAITING_DELIVERIES = 16

_Arrivals = Queue[tuple["_Worker", bytes | None]]


def read_in_parallel(parcels: list[list[Job]], home: Path, count: int) -> Iterator[Delivery | None]:
    """Deliveries of all `parcels`, largest first. None comes now and then while there is nothing to do but wait."""
    arrivals: _Arrivals = Queue(_WAITING_DELIVERIES)
    workers = [_Worker(parcels[index::count], home, arrivals) for index in range(count)]
    decode = msgspec.msgpack.Decoder(Delivery).decode
    intake = Intake(home)

    def receive(*, wait: bool) -> Iterator[Delivery]:
        with suppress(Empty):
            while True:
                worker, message = arrivals.get(wait, timeout=0.1)
                wait = False
                if message is None:
                    worker.is_alive = False
                elif worker.share:
                    delivery = decode(message)
                    if delivery.is_last:
                        worker.share.popleft()
                    yield delivery

    try:
        while any(worker.share for worker in workers):
            busiest = max(workers, key=lambda worker: worker.spare)
            if busiest.spare > 0:
                for delivery in read_parcel(busiest.share.pop(), intake):
                    yield delivery
                    yield from receive(wait=False)
            else:
                yield from receive(wait=True)
                yield None
            for worker in workers:
                if not worker.share:
                    worker.stop()
    finally:
        for worker in workers:
            worker.stop()
        while any(worker.thread.is_alive() for worker in workers):
            with suppress(Empty):
                arrivals.get(timeout=0.001)


class _Worker:
    def __init__(self, parcels: list[list[Job]], home: Path, arrivals: _Arrivals) -> None:
        self.share = deque(parcels)
        self.is_alive = True
        self._process: subprocess.Popen[bytes] | None = None
        task = b""
        with suppress(OSError, pickle.PicklingError, AttributeError, TypeError):  # then it is all read here
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", _START],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
            )
            task = pickle.dumps(sys.path) + pickle.dumps((home, parcels))
        self.thread = threading.Thread(target=self._relay, args=(task, arrivals), daemon=True)
        self.thread.start()

    @property
    def spare(self) -> int:
        """How many of its parcels can be taken away."""
        return len(self.share) - self.is_alive

    def stop(self) -> None:
        if self._process:
            self._process.kill()

    def _relay(self, task: bytes, arrivals: _Arrivals) -> None:
        if self._process:
            with suppress(OSError, EOFError, pickle.UnpicklingError), self._process as process:
                assert process.stdin
                assert process.stdout
                process.stdin.write(task)
                process.stdin.close()
                while True:
                    arrivals.put((self, pickle.load(process.stdout)))
        arrivals.put((self, None))


def spare_cores() -> int:
    if getattr(sys, "frozen", False) or not os.path.basename(sys.executable or "").lower().startswith("python"):
        return 0  # an application that embeds Python would be started again instead
    return (len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1) - 1
