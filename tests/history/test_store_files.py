"""A store's file is whole by itself, and one that cannot be used is refused with its cause."""

import errno
import shutil
import sqlite3
import sys
import time
from contextlib import closing

import pytest

from agentcode_usage import Host, Session, StoreError
from tests.history.logs import host_with, request
from tests.manual.pages import rows


def copy_of(host, name, tmp_path):
    """A host whose data folder has only a copy of that one file."""
    folder = tmp_path / f"copy {time.monotonic_ns()}"
    folder.mkdir()
    shutil.copy(host.environment.data_folder / name, folder)
    return Host(data_folder=folder, entry_points=False)


def test_a_copy_of_the_ledger_is_whole_while_a_host_is_open(claude, tmp_path):
    with Host() as host:
        for count in (1, 1001):
            claude.write(claude.answers(*range(1, count + 1)))
            host.history.scan()
            assert copy_of(host, "ledger.db", tmp_path).report().totals.requests == count


def test_a_store_that_is_written_quickly_is_whole_soon_afterwards(tmp_path):
    with Host(entry_points=False) as host:
        for name in "abc":
            host.access.agents.add(name, harness="any")
        deadline = time.monotonic() + 20
        while len(copy_of(host, "access.db", tmp_path).access.agents.list()) < 3:
            assert time.monotonic() < deadline
            time.sleep(0.2)


def test_an_empty_ledger_is_refused_until_it_is_deleted():
    with host_with(Session("s", [request()])) as host:
        host.history.scan()
    (path := host.environment.data_folder / "ledger.db").write_bytes(b"")
    with pytest.raises(StoreError, match=r"ledger\.db: the file is empty.*restore it, or delete it"):
        Host().report()
    path.unlink()
    assert Host().report().totals.requests == 0


def test_a_new_ledger_does_not_take_over_the_log_of_a_deleted_one():
    with host_with(Session("s", [request()])) as host:
        host.history.scan()
        log = host.environment.data_folder / "ledger.db-wal"
        content = log.read_bytes()
    log.with_name("ledger.db").unlink()
    log.write_bytes(content)
    assert Host().report().totals.requests == 0


def test_an_old_sqlite_is_named(monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 24, 0))
    monkeypatch.setattr(sqlite3, "sqlite_version", "3.24.0")
    with pytest.raises(StoreError, match=r"has SQLite 3\.24\.0; install one that has 3\.25 or later"):
        Host().report()


@pytest.mark.skipif(sys.platform == "win32", reason="needs fcntl")
def test_without_locks_a_report_comes_at_once_from_a_copy(claude, monkeypatch):
    """SQLite reports ENOLCK as a busy database, which a lock that is really held stands in for."""

    def refuse(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    claude.write(claude.answer(1))
    with Host() as host:
        host.history.scan()
    claude.append(claude.answer(2))
    monkeypatch.setattr("fcntl.lockf", refuse)
    with closing(sqlite3.connect(host.environment.data_folder / "ledger.db", isolation_level=None)) as db:
        db.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE")
        report = Host().report()
    assert (report.totals.requests, "its file system has no locks" in report.notes[0]) == (2, True)


def test_the_manual_explains_every_table_of_the_ledger():
    with Host() as host:
        host.history.scan()
    with closing(sqlite3.connect(host.environment.data_folder / "ledger.db")) as db:
        tables = {name for (name,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}
    explained = {name for (name,), *_ in rows("docs/ledger.md", "The tables")}
    assert explained == tables - {"sqlite_sequence"} | {"members", "dropped"}
