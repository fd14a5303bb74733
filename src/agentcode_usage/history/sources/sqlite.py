"""A harness's SQLite database, read beside the running program without ever writing to it."""

from __future__ import annotations

import os
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from agentcode_usage.history.records import Session
from agentcode_usage.history.sources.base import Bookmark, Source, file_stamp, imported, read_file

if TYPE_CHECKING:
    import sqlite3

SETTLED_SECONDS = 2.0  # the coarsest clock of a common file system


class DatabaseParser(Struct):
    """Turns one database into sessions. Its fields are saved between scans."""

    def parse(self, db: sqlite3.Connection, path: Path) -> Iterable[Session]:
        """Yield what is new since the last call. `db` is within one transaction.

        The file may have been replaced meanwhile, so check a remembered row before trusting a remembered id.
        """
        raise NotImplementedError


class Sqlite(Source, kw_only=True):
    parser: type[DatabaseParser] | str


@file_stamp.register(Sqlite)
def _stamp_database(source: Sqlite, path: str, status: os.stat_result) -> str:
    # Between checkpoints only the write-ahead log changes, and it is overwritten in place.
    log = _write_ahead_log(Path(path))
    statuses = [status, log.stat()] if log else [status]
    if any(abs(time.time() - each.st_mtime) < SETTLED_SECONDS for each in statuses):
        return ""
    return " ".join(f"{each.st_size} {each.st_mtime_ns} {each.st_ino}" for each in statuses)


@read_file.register(Sqlite)
def _read_database(source: Sqlite, path: str, bookmark: Bookmark, *, resume: bool) -> Iterator[Iterable[Session]]:
    if not resume or bookmark.notes:  # only a full read can show that a gap was repaired
        bookmark.rewind()
    parser = bookmark.restore(imported(source.parser))
    with ExitStack() as stack:
        for session in parser.parse(_open(Path(path), stack), Path(path)):
            yield (session,)


def _write_ahead_log(path: Path) -> Path | None:
    log = Path(f"{path}-wal")
    return log if log.is_file() and log.stat().st_size else None


def _open(path: Path, stack: ExitStack) -> sqlite3.Connection:
    import sqlite3

    def connect(file: Path, options: str) -> sqlite3.Connection:
        db = stack.enter_context(closing(sqlite3.connect(f"{file.as_uri()}?{options}", uri=True, isolation_level=None)))
        db.text_factory = lambda raw: raw.decode("utf-8", "replace")
        db.execute("BEGIN")
        db.execute("SELECT count(*) FROM sqlite_master").fetchall()
        return db

    try:
        return connect(path, "mode=ro")
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode & 0xFF not in (sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY):
            raise
    # In a folder that cannot be written SQLite cannot index the log, and `immutable` would leave it out.
    log = _write_ahead_log(path)
    if not log:
        return connect(path, "immutable=1")
    import shutil
    import tempfile

    folder = stack.enter_context(tempfile.TemporaryDirectory())
    shutil.copyfile(log, Path(folder, log.name))
    return connect(shutil.copyfile(path, Path(folder, path.name)), "mode=ro")
