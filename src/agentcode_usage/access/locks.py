"""A wait for a lock ends in a refusal, never in a hang."""

import threading

from agentcode_usage.base.errors import StoreError


class BoundedLock:
    """Re-entrant. Unbounded, a queued thread would sit out the store's timeout once for each thread before it."""

    def __init__(self, seconds: float) -> None:
        self._lock = threading.RLock()
        self._seconds = seconds

    def __enter__(self) -> None:
        if not self._lock.acquire(timeout=self._seconds):
            raise StoreError(f"the store was busy for {self._seconds:g} seconds")

    def __exit__(self, *_: object) -> None:
        self._lock.release()
