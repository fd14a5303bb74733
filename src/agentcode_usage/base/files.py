"""Files that several processes share: atomic writes and locks."""

import errno
import os
import sqlite3
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path


def write_atomically(path: Path, content: bytes) -> None:
    """Replace a file in one step, with one that only its owner can read."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    draft = path.with_name(f"{path.name}.{os.urandom(8).hex()}")
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(content)
        for _ in range(20):
            with suppress(PermissionError):  # Windows refuses while another process is reading the file
                draft.replace(path)
                return
            time.sleep(0.01)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def file_lock(path: Path, seconds: float, while_waiting: Callable[[], None] = lambda: None) -> Iterator[bool]:
    """Keep other threads and processes out of the body. Yields False if one of them still held it after `seconds`.

    These locks only save repeated work, so the body runs without one where the file cannot be made.
    """
    # An empty database is a lock that works on every system, ends with its process, and costs no import.
    is_free = True
    with ExitStack() as stack:
        with suppress(sqlite3.Error, OSError):
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            connection = stack.enter_context(closing(sqlite3.connect(path, timeout=0.05, isolation_level=None)))
            path.chmod(0o600)
            give_up = time.monotonic() + seconds
            while not (is_free := _acquire(connection) or not has_locks(path.parent)) and time.monotonic() < give_up:
                while_waiting()
        yield is_free


def has_locks(folder: Path) -> bool:
    """False on a file system that refuses all locks. SQLite takes that for a busy database, and waits in vain."""
    if sys.platform != "win32":
        import fcntl

        probe = folder / f"probe.{os.urandom(8).hex()}"  # closing a file that SQLite has open would drop its locks
        try:
            with open(probe, "xb") as file:
                probe.unlink()
                fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            return error.errno not in (errno.ENOLCK, errno.ENOSYS, errno.ENOTSUP)
    return True


def _acquire(connection: sqlite3.Connection) -> bool:
    try:
        connection.execute("PRAGMA journal_mode = OFF")
        connection.execute("BEGIN EXCLUSIVE")
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
            raise
        return False
    return True


def version_of(path: Path) -> tuple[int, int, int] | None:
    """A value that changes when the file or folder does. None if it is not there."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns
