"""A store in one SQLite file, private to its user."""

import errno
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
from agentcode_usage.base.files import file_lock, has_locks

LOWEST_VERSION = (3, 25)  # it has upserts and RENAME COLUMN

_CACHED_STATEMENTS = 40  # one that inserts many rows is large, and comes in many lengths
_CHECKPOINT_DELAY = 1.0
_NOT_WRITABLE = {sqlite3.SQLITE_READONLY, sqlite3.SQLITE_FULL, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_IOERR}
_DAMAGED = {sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB}


class SqliteDatabase:
    def __init__(self, path: Path, schema: Schema) -> None:
        self.path = path
        self._schema = schema
        self._idle: dict[int, list[sqlite3.Connection]] = {}  # by process: a connection must not cross a fork
        self._writer = threading.Lock()  # threads queue here, which is fairer than SQLite's polling
        self._copy: tuple[list[float], SqliteDatabase] | None = None
        self._checkpoint_due = 0.0
        self._checkpointer: threading.Thread | None = None
        self._is_behind, self._is_closing = threading.Event(), threading.Event()
        weakref.finalize(self, _close, self._idle)

    @classmethod
    def temporary(cls, schema: Schema) -> "SqliteDatabase":
        """A new store in a folder of its own, which is removed once the store is no longer used."""
        import shutil
        import tempfile

        try:
            folder = Path(tempfile.mkdtemp(prefix="agentcode-usage-"))
        except OSError as error:
            raise StoreNotWritableError(f"no temporary folder can be made: {describe(error)}") from error
        database = cls(folder / f"{schema.name}.db", schema)
        weakref.finalize(database, shutil.rmtree, folder, ignore_errors=True)
        return database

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
                before = connection.total_changes
                yield connection
                has_changed = connection.total_changes != before
            if has_changed:
                self._checkpoint()
        finally:
            self._writer.release()

    def erase_deleted_content(self) -> None:
        """Rewrite the file and empty its log, since both keep the bytes of deleted rows."""
        with self._transaction("") as connection:
            _vacuum(connection)

    def exists(self) -> bool:
        return os.path.exists(self.path)

    def close(self) -> None:
        if checkpointer := self._checkpointer:
            self._is_closing.set()
            checkpointer.join()
            with suppress(StoreError), self._transaction("") as connection:
                _move_log_to_file(connection)  # SQLite does this only if no other process has the file open
            self._checkpointer = None
        _close(self._idle)

    def temporary_copy(self) -> "SqliteDatabase":
        """A copy that can be written where this file cannot. It is removed once it is no longer used."""
        import shutil

        self.close()
        try:
            copy = SqliteDatabase.temporary(self._schema)
            for suffix in ("", "-wal"):
                with suppress(FileNotFoundError, NotADirectoryError):
                    shutil.copyfile(f"{self.path}{suffix}", f"{copy.path}{suffix}")
        except (OSError, StoreNotWritableError) as error:
            raise StoreNotWritableError(f"neither {self.path} nor a copy can be written: {describe(error)}") from error
        return copy

    def _checkpoint(self) -> None:
        """Move the write-ahead log into the file, so that a copy of the file alone is whole."""
        if time.monotonic() >= self._checkpoint_due:
            self._checkpoint_due = time.monotonic() + self._schema.checkpoint_seconds
            with suppress(StoreError), self._transaction("") as connection:
                if _move_log_to_file(connection):
                    return
        # Writes are coming quickly, or a reader still needs the older pages.
        self._is_behind.set()
        if not (self._checkpointer and self._checkpointer.is_alive()):
            self._is_closing.clear()
            self._checkpointer = threading.Thread(target=self._checkpoint_later, daemon=True)
            self._checkpointer.start()

    def _checkpoint_later(self) -> None:
        while not self._is_closing.wait(_CHECKPOINT_DELAY):
            self._is_behind.clear()
            is_done = True
            with suppress(StoreError), self._transaction("") as connection:
                is_done = _move_log_to_file(connection)
            with self._writer:
                if is_done and not self._is_behind.is_set():
                    self._checkpointer = None
                    return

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
            self._check_file()
            connection = sqlite3.connect(
                self.path,
                timeout=0,
                isolation_level=None,
                check_same_thread=False,
                cached_statements=_CACHED_STATEMENTS,
            )
            try:
                self._check_locks(connection)
                self._migrate(connection)
            except BaseException:
                connection.close()
                raise
        except (OSError, sqlite3.Error, StoreError) as error:
            raise self._explain(error) from error
        return connection

    def _check_file(self) -> None:
        if sqlite3.sqlite_version_info < LOWEST_VERSION:
            needed = ".".join(map(str, LOWEST_VERSION))
            raise StoreError(f"this Python has SQLite {sqlite3.sqlite_version}; install one that has {needed} or later")
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not self.exists():
            self._create_file()
        elif not self.path.stat().st_size:
            raise StoreError("the file is empty, so its content was lost; restore it, or delete it to start again")

    def _create_file(self) -> None:
        """The file appears with its header already written, so an empty one is always a loss."""
        target = Path(os.path.realpath(self.path))
        draft = target.with_name(f"{target.name}.{os.urandom(8).hex()}")
        try:
            draft.touch(mode=0o600)
            with closing(sqlite3.connect(draft, timeout=0)) as connection:
                self._check_locks(connection)
                connection.execute(f"PRAGMA page_size = {self._schema.page_bytes}")
                connection.execute("PRAGMA journal_mode = WAL")
            with file_lock(self.path.with_name("create.lock"), self._schema.lock_seconds):
                if not self.exists():
                    for suffix in ("-wal", "-shm"):  # those of a deleted file would be taken for the new one's
                        Path(f"{target}{suffix}").unlink(missing_ok=True)
                    draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)

    def _check_locks(self, connection: sqlite3.Connection) -> None:
        """Give a new connection its timeout, once it is clear that waiting for a lock can help."""
        try:
            connection.execute("PRAGMA user_version").fetchone()
        except sqlite3.OperationalError:
            if not has_locks(self.path.parent):
                reason = "its file system has no locks, so set XDG_DATA_HOME to a folder on a local disk"
                raise OSError(errno.ENOLCK, reason) from None
        connection.execute(f"PRAGMA busy_timeout = {round(self._schema.lock_seconds * 1000)}")

    def _migrate(self, connection: sqlite3.Connection) -> None:
        def version() -> int:
            return int(connection.execute("PRAGMA user_version").fetchone()[0])

        if self._schema.pending(version()):
            connection.execute("PRAGMA journal_mode = WAL")
            with connection:
                connection.execute("BEGIN IMMEDIATE")
                if version() == 0 and connection.execute("SELECT 1 FROM sqlite_master").fetchone():
                    raise StoreError("this is some other program's database; move it away")
                former = version()
                for statement in self._schema.pending(former):
                    connection.execute(statement)
                if convert_rows := self._schema.convert_rows:
                    convert_rows(connection, former)
                connection.execute(f"PRAGMA user_version = {len(self._schema.migrations)}")
            if convert_rows and 0 < former < len(self._schema.migrations):
                _vacuum(connection)  # the conversion masks secrets, which free pages would keep
            _move_log_to_file(connection)
        connection.execute("PRAGMA cache_size = -8000")  # in KiB
        connection.execute(f"PRAGMA wal_autocheckpoint = {self._schema.log_bytes // self._schema.page_bytes}")
        connection.execute(f"PRAGMA synchronous = {'FULL' if self._schema.durable else 'NORMAL'}")

    def _explain(self, error: Exception) -> StoreError:
        if _code(error) in _DAMAGED or isinstance(error, msgspec.DecodeError):
            return StoreError(f"{self.path} is damaged ({error}) and was left as it is; restore it or move it away")
        kind = StoreNotWritableError if isinstance(error, OSError) or _code(error) in _NOT_WRITABLE else StoreError
        return kind(f"{self.path}: {error if isinstance(error, sqlite3.Error) else describe(error)}")


def _move_log_to_file(connection: sqlite3.Connection) -> bool:
    """Returns whether all of it was moved. It waits for nobody."""
    is_busy, pages, moved = connection.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchone()
    return not is_busy and bool(pages == moved)


def _vacuum(connection: sqlite3.Connection) -> None:
    connection.execute("VACUUM")
    connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()


def _code(error: Exception) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def _close(idle: dict[int, list[sqlite3.Connection]]) -> None:
    for connection in idle.pop(os.getpid(), []):
        connection.close()
