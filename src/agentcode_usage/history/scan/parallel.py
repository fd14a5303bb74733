"""Spreads a long scan over the processor's cores.

Each worker reads its share from the front while this process, between merges, takes from the backs. So the work
evens out without messages, and whatever a dead worker leaves is simply read here.
"""

import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from queue import Empty, Queue

import msgspec

from agentcode_usage.history.ledger.batch import Intake
from agentcode_usage.history.scan.jobs import Parcel
from agentcode_usage.history.scan.reading import Delivery, read_parcel
from agentcode_usage.history.scan.worker import Worker

_WAITING_DELIVERIES = 16

_Arrivals = Queue[tuple["_Share", bytes | None]]
Start = Callable[[list[Parcel], Path], Worker]


def read_in_parallel(parcels: list[Parcel], home: Path, start: Start, count: int) -> Iterator[Delivery | None]:
    """Deliveries of all `parcels`. None comes once the workers have started, and while there is only waiting to do."""
    arrivals: _Arrivals = Queue(_WAITING_DELIVERIES)
    shares = [_Share(parcels[index::count], home, start, arrivals) for index in range(count)]
    decode = msgspec.msgpack.Decoder(Delivery).decode
    intake = Intake(home)

    def receive(*, wait: bool) -> Iterator[Delivery]:
        with suppress(Empty):
            while True:
                share, message = arrivals.get(wait, timeout=0.1)
                wait = False
                if message is None:
                    share.is_worked_on = False
                elif share.parcels:
                    delivery = decode(message)
                    if delivery.is_last:
                        share.parcels.popleft()
                    yield delivery

    try:
        for share in shares:  # only now, since a process with threads must not fork
            share.relay.start()
        yield None
        while any(share.parcels for share in shares):
            yield from receive(wait=False)
            largest = max(shares, key=lambda share: share.spare)
            if largest.spare > 0:
                for delivery in read_parcel(largest.parcels.pop(), intake):
                    yield delivery
                    yield from receive(wait=False)
            elif any(share.parcels for share in shares):
                yield from receive(wait=True)
                yield None
            for share in shares:
                if not share.parcels:
                    share.stop()
    finally:
        for share in shares:
            share.stop()
        while any(share.relay.is_alive() for share in shares):
            with suppress(Empty):
                arrivals.get(timeout=0.001)
        for share in shares:
            if share.worker:
                share.worker.close()


class _Share:
    """One worker's parcels, but for those that it has delivered or that were taken away."""

    def __init__(self, parcels: list[Parcel], home: Path, start: Start, arrivals: _Arrivals) -> None:
        self.parcels = deque(parcels)
        self.is_worked_on = True
        self.worker: Worker | None = None
        with suppress(Exception):  # no process to be had, or a source that cannot be pickled: it is all read here
            self.worker = start(parcels, home)
        self.relay = threading.Thread(target=self._relay, args=[arrivals], daemon=True)

    @property
    def spare(self) -> int:
        """How many of its parcels can be taken away."""
        return len(self.parcels) - self.is_worked_on

    def stop(self) -> None:
        if self.worker:
            self.worker.kill()

    def _relay(self, arrivals: _Arrivals) -> None:
        try:
            for message in self.worker.messages() if self.worker else ():
                arrivals.put((self, message))
        finally:
            arrivals.put((self, None))
