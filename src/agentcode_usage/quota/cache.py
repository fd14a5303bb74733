"""What all processes share about one login: the last answer, the back-off, and the right to fetch."""

import hashlib
import os
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime, timedelta
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec import Struct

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


class Entry(Struct, frozen=True):
    shown: Outcome
    asked: Outcome | None
    """What came of asking the provider last."""
    basis: str
    """The hash of what else `shown` rests on. When that changes, it is out of date."""

    def is_current(self, basis: str, now: datetime) -> bool:
        return self.basis == basis and self.shown.at <= now < self.shown.at + TTL


class _Tenure(Struct, frozen=True):
    account: str
    since: datetime | None


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


class Cache:
    """Small files, each replaced whole, so reading takes no lock. Without a writable folder it is this host's alone."""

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
        draft = self._folder / f"{key}.{os.getpid()}.{threading.get_ident()}"
        try:
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not self._file(key).exists():
                self._forget_old_logins()
            draft.write_bytes(encoded)
            _replace(draft, self._file(key))
            self._unwritten.pop(key, None)
        except OSError:
            self._unwritten[key] = encoded

    def changed_hands_at(self, key: str, account: object, now: datetime) -> datetime | None:
        """When a folder was first seen with this account in place of another. None if it has had no other."""
        known = self.get(key, _Tenure)
        if account is not None and (known is None or known.account != digest(account)):
            known = _Tenure(digest(account), now if known else None)
        if known:
            self.put(key, known)  # also keeps it from being forgotten as old
        return known.since if known else None

    @contextmanager
    def fetching(self, key: str, seconds: float) -> Iterator[None]:
        """Be the only one to fetch, or raise `TimeoutError`. The system frees the lock of a process that dies."""
        from filelock import FileLock, Timeout

        with ExitStack() as held:
            lock = self._locks.setdefault(key, threading.Lock())
            if not lock.acquire(timeout=seconds):
                raise TimeoutError
            held.callback(lock.release)
            try:
                self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                held.enter_context(FileLock(self._folder / f"{key}.lock", timeout=seconds))
            except Timeout:
                raise
            except OSError:
                pass
            yield

    def _file(self, key: str) -> Path:
        return self._folder / f"{key}.json"

    def _forget_old_logins(self) -> None:
        """Every renewed token leaves an entry behind."""
        for file in self._folder.glob("*.json"):
            with suppress(OSError):
                if time.time() - file.stat().st_mtime > _KEEP_SECONDS:
                    for leftover in self._folder.glob(f"{file.stem}.*"):
                        leftover.unlink()


def _replace(draft: Path, file: Path) -> None:
    for _ in range(20):
        with suppress(PermissionError):  # Windows refuses while another process is reading the file
            draft.replace(file)
            return
        time.sleep(0.01)
    draft.replace(file)
