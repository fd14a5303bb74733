"""The checks grow a SQLite sample, and fail a parser that misses what was added."""

import sqlite3
from contextlib import closing
from types import SimpleNamespace

import pytest

from agentcode_usage import DatabaseParser, Request, Session, Sqlite, from_ms, hookimpl
from agentcode_usage.testing import ContractError, check_appends, check_usage

SAMPLE = """
PRAGMA page_size = 1024;
PRAGMA journal_mode = WAL;
CREATE TABLE "odd ""name" (key TEXT PRIMARY KEY, value) WITHOUT ROWID;
INSERT INTO "odd ""name" VALUES ('a', x'ff');
CREATE TABLE chats (id TEXT PRIMARY KEY, updated_at TEXT);
INSERT INTO chats VALUES ('s', '2026-12-01 10:00'), ('t', '2026-12-01 09:00');
CREATE TABLE answers (id INTEGER PRIMARY KEY, name TEXT, chat TEXT, output INTEGER);
INSERT INTO answers VALUES (1, 'a', 's', 10), (2, 'b', 't', 20), (3, 'c', 't', 30), (4, 'd', 's', 40);
CREATE TRIGGER kept BEFORE DELETE ON answers BEGIN SELECT raise(ABORT, 'answers are kept'); END;
"""


@pytest.fixture
def sample(home):
    with closing(sqlite3.connect(home / "acme.db")) as db:
        db.executescript(SAMPLE)
    return home


def plugins(parser):
    hook = hookimpl(lambda environment: Sqlite(places=[environment.home / "acme.db"], parser=parser))
    return {"acme": SimpleNamespace(usage=hook)}


def answers(db, condition, *values):
    query = f"SELECT name, chat, output FROM answers JOIN chats ON chats.id = chat WHERE {condition}"
    return [Session(chat, [Request(name, from_ms(1e12), None, 1, n)]) for name, chat, n in db.execute(query, values)]


class AfterTheLastRow(DatabaseParser):
    last: int = 0

    def parse(self, db, path):
        yield from answers(db, "answers.id > ?", self.last)
        self.remember(db.execute("SELECT coalesce(max(id), 0) FROM answers").fetchone()[0])

    def remember(self, last):
        self.last = last


class ChangedChats(DatabaseParser):
    changed: str = ""

    def parse(self, db, path):
        yield from answers(db, "updated_at > ?", self.changed)
        (self.changed,) = db.execute("SELECT coalesce(max(updated_at), '') FROM chats").fetchone()


class OffByOne(AfterTheLastRow):
    def remember(self, last):
        self.last = last + 1


class OnlyOnce(DatabaseParser):
    is_done: bool = False

    def parse(self, db, path):
        yield from answers(db, "NOT ?", self.is_done)
        self.is_done = True


class OnlyNewChats(DatabaseParser):
    last: int = 0

    def parse(self, db, path):
        yield from answers(db, "chats.rowid > ?", self.last)
        (self.last,) = db.execute("SELECT count(*) FROM chats").fetchone()


@pytest.mark.parametrize("parser", [AfterTheLastRow, ChangedChats])
def test_a_parser_that_resumes_soundly_passes(sample, parser):
    assert check_usage(plugins(parser), sample=sample).totals.output == 100


@pytest.mark.parametrize(
    ("check", "parser"),
    [(check_usage, OnlyOnce), (check_appends, OnlyOnce), (check_appends, OffByOne), (check_appends, OnlyNewChats)],
)
def test_a_parser_that_misses_later_rows_fails(sample, check, parser):
    with pytest.raises(ContractError, match=r"(?s)rows were added to the table \w+ of acme.db.*Fix: .*last row"):
        check(plugins(parser), sample=sample)
