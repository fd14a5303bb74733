"""The cache that all processes share: each login's last answer, its back-off, and a lock on fetching."""

import hashlib
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec import Struct

from agentcode_usage.base.files import file_lock, write_atomically
from agentcode_usage.quota.errors import QuotaErrorKind
from agentcode_usage.quota.pace import Observation

T = TypeVar("T")

TTL = timedelta(seconds=30)

_FORMAT = "quota-v1"
_KEEP_SECONDS = 30 * 86400


class Outcome(Struct, frozen=True):
    """A reading, or an error with the last good reading, if there is one."""

    at: datetime
    observation: Observation | None = None
    error: QuotaErrorKind | None = None
    source: str | None = None
    """The source that failed."""
    next_at: datetime | None = None
    """The provider is not asked again before this."""
    message: str | None = None
    """The error's fixed text."""
    is_local: bool = False
    """The error lies in this process, so it is not cached for others."""


class Entry(Struct, frozen=True):
    shown: Outcome
    asked: Outcome | None
    """The outcome of the last time that the provider was asked."""
    basis: str
    """A hash of the received reading and the switches. When they change, `shown` is out of date."""

    def is_current(self, basis: str, now: datetime) -> bool:
        return self.basis == basis and self.shown.at <= now < self.shown.at + TTL


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


class Cache:
    """Each file is replaced whole, so reading takes no lock. Without a writable folder, entries stay in memory."""

    def __init__(self, cache_folder: Path) -> None:
        self._folder = cache_folder / _FORMAT
        self._unwritten: dict[str, bytes] = {}
        self._locks: dict[str, threading.Lock] = {}

    def get(self, key: str, type: type[T]) -> T | None:
        with suppress(OSError, ValueError, msgspec.DecodeError):
            return msgspec.json.decode(self._unwritten.get(key) or self._file(key).read_bytes(), type=type)
        return None

    def put(self, key: str, value: Struct) -> None:
        encoded = msgspec.json.encode(value)
        try:
            if not self._file(key).exists():
                self._forget_old_logins()
            write_atomically(self._file(key), encoded)
            self._unwritten.pop(key, None)
        except OSError:
            self._unwritten[key] = encoded

    @contextmanager
    def fetch_lock(self, key: str, seconds: float) -> Iterator[None]:
        """Be the only one to fetch, or raise `TimeoutError`. The thread lock holds where no file can be made."""
        with self._locks.setdefault(key, threading.Lock()), file_lock(self._folder / f"{key}.lock", seconds) as is_free:
            if not is_free:
                raise TimeoutError
            yield

    def _file(self, key: str) -> Path:
        return self._folder / f"{key}.json"

    def _forget_old_logins(self) -> None:
        """Every renewed token and every session leaves an entry behind."""
        for file in self._folder.glob("*.json"):
            with suppress(OSError):
                if time.time() - file.stat().st_mtime > _KEEP_SECONDS:
                    for leftover in self._folder.glob(f"{file.stem}.*"):
                        leftover.unlink()
