"""A harness's SQLite database, read beside the running program without ever writing to it."""

from __future__ import annotations

import os
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from fnmatch import fnmatchcase
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Self, cast
from urllib.parse import quote

from msgspec import Raw, Struct

from agentcode_usage.base.errors import AgentcodeError
from agentcode_usage.history.records import Session
from agentcode_usage.history.sources.base import Bookmark, Source, file_stamp, imported, read_file
from agentcode_usage.history.sources.unknown import holds_usage, unknown_format

if TYPE_CHECKING:
    import sqlite3

SETTLED_SECONDS = 2.0  # the coarsest clock of a common file system
SAMPLE_ROWS = 100
SIGNATURE = b"SQLite format 3\0"

_UNKNOWN_TABLES = "usage was found in tables that are not read: "


class DatabaseParser(Struct):
    """Turns one database into sessions. Its fields are saved between scans."""

    def parse(self, db: sqlite3.Connection, path: Path) -> Iterable[Session]:
        """Yield what is new since the last call. `db` is within one transaction.

        The file may have been replaced meanwhile, so check a remembered row before trusting a remembered id.
        """
        raise NotImplementedError

    def restarted(self) -> Self:
        """Return the parser that reads the database again from its start, after a gap. By default it is a new one."""
        return type(self)()

    def split(self, db: sqlite3.Connection, count: int) -> Sequence[Self]:
        """Return up to `count` parsers that share the first read of a large database. By default it is not shared.

        Each may run in another process, and see rows that were added after this call.
        """
        return ()

    def join(self, parts: Sequence[Self]) -> None:
        """Take over what the parsers from `split` remember. They come in any order, and `parse` is called next."""


class Sqlite(Source, kw_only=True):
    parser: type[DatabaseParser] | str
    tables: Sequence[str] = ("*",)
    """Shell patterns for the tables that are read, or known to hold nothing to count. Usage in others is a gap."""


@file_stamp.register(Sqlite)
def stamp_database(source: Source, path: str, status: os.stat_result) -> str:
    # Between checkpoints only the write-ahead log changes, and it is overwritten in place.
    log = _write_ahead_log(Path(path))
    statuses = [status, log.stat()] if log else [status]
    if any(abs(time.time() - each.st_mtime) < SETTLED_SECONDS for each in statuses):
        return ""
    return " ".join(f"{each.st_size} {each.st_mtime_ns} {each.st_ino}" for each in statuses)


@read_file.register(Sqlite)
def _read_database(source: Sqlite, path: str, bookmark: Bookmark, *, resume: bool) -> Iterator[Iterable[Session]]:
    import sqlite3

    if not resume:
        bookmark.rewind()
    parser = bookmark.restore(imported(source.parser))
    bookmark.notes = [note for note in bookmark.notes if not note.startswith(_UNKNOWN_TABLES)]
    if bookmark.notes:  # only a full read can show that a gap was repaired
        bookmark.rewind()
        parser = parser.restarted()
        bookmark.state = cast(Raw, parser)
    with open_database(Path(path)) as db:
        unknown = tables_with_usage(db, source.tables)
        try:
            for session in parser.parse(db, Path(path)):
                yield (session,)
        except sqlite3.OperationalError as error:
            if str(error).startswith(("no such table", "no such column")):
                raise AgentcodeError(unknown_format(str(error))) from None
            raise
    if unknown:
        bookmark.notes.append(unknown_format(_UNKNOWN_TABLES + ", ".join(unknown)))


def split_database(source: Sqlite, path: str, count: int) -> tuple[DatabaseParser, Sequence[DatabaseParser]]:
    """Return a new parser, and those into which it splits its first read."""
    parser = imported(source.parser)()
    with ExitStack() as stack:
        db = _open_shared(Path(path), stack)  # without locks, each part might have to copy the file
        return parser, parser.split(db, count) if db and not tables_with_usage(db, source.tables) else ()


def tables_with_usage(db: sqlite3.Connection, known: Sequence[str]) -> list[str]:
    """Name the tables whose newest rows hold usage. Those that match `known` are not queried at all."""
    tables = db.execute("SELECT name, sql FROM sqlite_master WHERE type = 'table' AND rootpage ORDER BY name")
    found = []
    for name, sql in tables.fetchall():  # a virtual table has no root page, and may need a module that we lack
        if any(fnmatchcase(name, pattern) for pattern in (*known, "sqlite_*")):
            continue
        quoted, order = name.replace('"', '""'), "" if "ROWID" in sql.upper() else "ORDER BY rowid DESC"
        rows = db.execute(f'SELECT * FROM "{quoted}" {order} LIMIT {SAMPLE_ROWS}')
        columns = [column[0] for column in rows.description]
        if any(holds_usage(dict(zip(columns, row, strict=True))) or any(map(holds_usage, row)) for row in rows):
            # The size makes later rows a new gap once this one is accepted. To count them all would be slow.
            (size,) = db.execute(f'SELECT {"max(rowid)" if order else "count(*)"} FROM "{quoted}"').fetchone()
            found.append(f"{name} (up to row {size:,})")
    return found


def _write_ahead_log(path: Path) -> Path | None:
    log = Path(f"{path}-wal")
    return log if log.is_file() and log.stat().st_size else None


@contextmanager
def open_database(path: Path) -> Iterator[sqlite3.Connection]:
    """Open a harness's database for reading, within one transaction. The harness may be writing to it."""
    with ExitStack() as stack:
        yield _open_shared(path, stack) or _open_without_locks(path, stack)


def _open_shared(path: Path, stack: ExitStack) -> sqlite3.Connection | None:
    """Return None where SQLite cannot lock the file, or index its write-ahead log."""
    import sqlite3

    if path.anchor.startswith(("\\\\", "//")):  # on a share such as \\wsl.localhost, it would wait for locks in vain
        return None
    try:
        return _connect(path, "mode=ro", stack)
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode & 0xFF in (sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY, sqlite3.SQLITE_IOERR):
            return None
        raise


def _open_without_locks(path: Path, stack: ExitStack) -> sqlite3.Connection:
    log = _write_ahead_log(path)
    if not log:
        return _connect(path, "immutable=1", stack)
    import shutil
    import tempfile

    # `immutable` would leave out what is in the write-ahead log, so both files are copied.
    folder = stack.enter_context(tempfile.TemporaryDirectory())
    shutil.copyfile(log, Path(folder, log.name))
    return _connect(shutil.copyfile(path, Path(folder, path.name)), "mode=ro", stack)


def _connect(path: Path, options: str, stack: ExitStack) -> sqlite3.Connection:
    import sqlite3

    db = stack.enter_context(
        closing(sqlite3.connect(f"{database_uri(path)}?{options}", uri=True, isolation_level=None))
    )
    db.text_factory = lambda raw: raw.decode("utf-8", "replace")
    db.execute("BEGIN")
    db.execute("SELECT count(*) FROM sqlite_master").fetchall()
    return db


def database_uri(path: PurePath) -> str:
    """SQLite refuses a host in a URI, so the server of a UNC path has to be a part of the URI's path."""
    name = path.as_posix()
    return f"file://{'' if name.startswith('/') else '/'}{quote(os.fsencode(name), safe='/:')}"
