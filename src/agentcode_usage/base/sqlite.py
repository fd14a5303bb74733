"""A store in one SQLite file, private to its user."""

import os
import sqlite3
import threading
import time
import weakref
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec

from agentcode_usage.base.database import Schema
from agentcode_usage.base.errors import StoreError, StoreNotWritableError, describe

_CACHED_STATEMENTS = 40  # one that inserts many rows is large, and comes in many lengths
_LOG_BYTES = 32 << 20  # each checkpoint waits for the disk
_NOT_WRITABLE = {sqlite3.SQLITE_READONLY, sqlite3.SQLITE_FULL, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_IOERR}
_DAMAGED = {sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB}


class SqliteDatabase:
    def __init__(self, path: Path, schema: Schema) -> None:
        self.path = path
        self._schema = schema
        self._idle: dict[int, list[sqlite3.Connection]] = {}  # by process: a connection must not cross a fork
        self._writer = threading.Lock()  # threads queue here, which is fairer than SQLite's polling
        self._copy: tuple[list[float], SqliteDatabase] | None = None
        weakref.finalize(self, _close, self._idle)

    def fetch(self, sql: str, parameters: Sequence[Any] = ()) -> list[Any]:
        with self.read() as db:
            return db.execute(sql, parameters).fetchall()

    @contextmanager
    def read(self) -> Iterator[sqlite3.Connection]:
        with ExitStack() as stack:
            try:
                connection = stack.enter_context(self._transaction("BEGIN"))
            except StoreNotWritableError:  # SQLite must write beside the file even to read it
                copy = self._readable_copy()
                connection = stack.enter_context(copy._transaction("BEGIN"))
            yield connection

    @contextmanager
    def write(self) -> Iterator[sqlite3.Connection]:
        if not self._writer.acquire(timeout=self._schema.lock_seconds):
            raise StoreError(f"{self.path}: database is locked")
        try:
            with self._transaction("BEGIN IMMEDIATE") as connection:
                yield connection
        finally:
            self._writer.release()

    def exists(self) -> bool:
        return os.path.exists(self.path)

    def close(self) -> None:
        _close(self._idle)

    def temporary_copy(self) -> "SqliteDatabase":
        """A copy that can be written where this file cannot. It is removed once it is no longer used."""
        import shutil
        import tempfile

        self.close()
        try:
            folder = Path(tempfile.mkdtemp(prefix="agentcode-usage-"))
            copy = SqliteDatabase(folder / self.path.name, self._schema)
            weakref.finalize(copy, shutil.rmtree, folder, ignore_errors=True)
            for suffix in ("", "-wal"):
                with suppress(FileNotFoundError, NotADirectoryError):
                    shutil.copyfile(f"{self.path}{suffix}", f"{copy.path}{suffix}")
        except OSError as error:
            raise StoreNotWritableError(f"neither {self.path} nor a copy can be written: {describe(error)}") from error
        return copy

    def _readable_copy(self) -> "SqliteDatabase":
        times = [os.path.getmtime(file) for file in (self.path, f"{self.path}-wal") if os.path.exists(file)]
        if not self._copy or self._copy[0] != times:
            self._copy = times, self.temporary_copy()
        return self._copy[1]

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[sqlite3.Connection]:
        idle = self._idle.setdefault(os.getpid(), [])
        try:
            connection = idle.pop()
        except IndexError:
            connection = self._connect()
        try:
            with connection:
                connection.execute(begin)
                yield connection
        except (sqlite3.Error, msgspec.DecodeError) as error:
            raise self._explain(error) from error
        finally:
            idle.append(connection)

    def _connect(self) -> sqlite3.Connection:
        try:
            self._create_file()
            connection = sqlite3.connect(
                self.path,
                timeout=self._schema.lock_seconds,
                isolation_level=None,
                check_same_thread=False,
                cached_statements=_CACHED_STATEMENTS,
            )
            try:
                self._migrate(connection)
            except BaseException:
                connection.close()
                raise
        except (OSError, sqlite3.Error, StoreError) as error:
            raise self._explain(error) from error
        return connection

    def _create_file(self) -> None:
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not self.exists():
            # SQLite makes the file itself: closing a descriptor of ours would drop another thread's locks on it.
            with closing(sqlite3.connect(self.path)), suppress(FileNotFoundError):
                self.path.chmod(0o600)

    def _migrate(self, connection: sqlite3.Connection) -> None:
        def version() -> int:
            return int(connection.execute("PRAGMA user_version").fetchone()[0])

        if self._schema.pending(version()):
            connection.execute(f"PRAGMA page_size = {self._schema.page_bytes}")
            self._enter_wal_mode(connection)
            with connection:
                connection.execute("BEGIN IMMEDIATE")
                if version() == 0 and connection.execute("SELECT 1 FROM sqlite_master").fetchone():
                    raise StoreError("this is some other program's database; move it away")
                for statement in self._schema.pending(version()):
                    connection.execute(statement)
                connection.execute(f"PRAGMA user_version = {len(self._schema.migrations)}")
        connection.execute("PRAGMA cache_size = -8000")  # in KiB
        connection.execute(f"PRAGMA wal_autocheckpoint = {_LOG_BYTES // self._schema.page_bytes}")
        connection.execute(f"PRAGMA synchronous = {'FULL' if self._schema.durable else 'NORMAL'}")

    def _enter_wal_mode(self, connection: sqlite3.Connection) -> None:
        # This one statement ignores the timeout, so processes that create the file together must retry it.
        deadline = time.monotonic() + self._schema.lock_seconds
        while True:
            try:
                connection.execute("PRAGMA journal_mode = WAL")
                return
            except sqlite3.OperationalError as error:
                if _code(error) != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise
                time.sleep(0.005)

    def _explain(self, error: Exception) -> StoreError:
        if _code(error) in _DAMAGED or isinstance(error, msgspec.DecodeError):
            return StoreError(f"{self.path} is damaged ({error}) and was left as it is; restore it or move it away")
        kind = StoreNotWritableError if isinstance(error, OSError) or _code(error) in _NOT_WRITABLE else StoreError
        return kind(f"{self.path}: {error if isinstance(error, sqlite3.Error) else describe(error)}")


def _code(error: Exception) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def _close(idle: dict[int, list[sqlite3.Connection]]) -> None:
    for connection in idle.pop(os.getpid(), []):
        connection.close()
