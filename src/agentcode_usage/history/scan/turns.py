"""Lets processes scan one after another, so that many callers do the work once.

Scans that overlap are still right, so a wait ends after a while and a lock that cannot be made is done without.
"""

import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

PATIENCE_SECONDS = 60


@contextmanager
def take_turn(lock: Path, while_waiting: Callable[[], None]) -> Iterator[None]:
    # An empty database is a lock that works on every system, ends with its process, and costs no import.
    with ExitStack() as stack:
        with suppress(sqlite3.Error, OSError):
            connection = stack.enter_context(closing(sqlite3.connect(lock, timeout=0.05, isolation_level=None)))
            lock.chmod(0o600)
            give_up = time.monotonic() + PATIENCE_SECONDS
            while not _acquire(connection) and time.monotonic() < give_up:
                while_waiting()
        yield


def _acquire(connection: sqlite3.Connection) -> bool:
    try:
        connection.execute("PRAGMA journal_mode = OFF")
        connection.execute("BEGIN EXCLUSIVE")
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
            raise
        return False
    return True
