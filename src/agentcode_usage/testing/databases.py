"""Turns a copy of a harness's database back to an earlier state, knowing nothing about its schema."""

import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

_CHANGE_TIMES = re.compile("updat|modif|chang", re.IGNORECASE)
_PROGRESS = re.compile("updat|modif|chang|last|next|count|total|accumulated", re.IGNORECASE)


def filled_tables(path: Path) -> list[str]:
    with closing(sqlite3.connect(path)) as db:
        return _filled_tables(db)


@contextmanager
def rows_removed(path: Path, table: str, *, whole_database: bool) -> Iterator[None]:
    """Within the body, the table lacks the later half of its rows.

    With `whole_database`, the other tables are turned back too, as far as can be guessed: they lose the rows that
    refer to the deleted ones, and their times of change and counters are reset.
    """
    with closing(sqlite3.connect(path, isolation_level=None)) as db, closing(sqlite3.connect(":memory:")) as whole:
        db.execute("PRAGMA synchronous = OFF")
        db.backup(whole)
        for (trigger,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'trigger'").fetchall():
            db.execute(f"DROP TRIGGER {_quoted(trigger)}")
        others = [other for other in _filled_tables(db) if other != table] if whole_database else []
        references = [(other, column, key) for other in others for column, key in _references(db, other, table)]
        name = _quoted(table)
        _delete_from(
            db,
            table,
            f"rowid IN (SELECT rowid FROM {name} ORDER BY 1 LIMIT -1 OFFSET (SELECT count(*) / 2 FROM {name}))",
        )
        for other, column, key in references:
            _delete_from(db, other, f"{column} NOT IN (SELECT {key} FROM {name})")
        for other in others:
            _reset(db, other, _PROGRESS)
        if whole_database:
            _reset(db, table, _CHANGE_TIMES)
        yield
        whole.backup(db)


def _filled_tables(db: sqlite3.Connection) -> list[str]:
    tables = db.execute("SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage AND name NOT GLOB 'sqlite_*'")
    return [name for (name,) in tables.fetchall() if db.execute(f"SELECT 1 FROM {_quoted(name)} LIMIT 1").fetchall()]


def _references(db: sqlite3.Connection, child: str, parent: str) -> list[tuple[str, str]]:
    """The child's columns that hold nothing but the parent's ids, each with that column of the parent."""
    keys = db.execute("SELECT name FROM pragma_table_info(?) WHERE pk = 1 OR lower(name) = 'id'", [parent]).fetchall()
    return [
        (column, key)
        for key in (_quoted(name) for (name,) in keys)
        for column in (_quoted(name) for name in _columns(db, child) if name.lower() != "id")
        if db.execute(
            f"SELECT min({column} IN (SELECT {key} FROM {_quoted(parent)})) FROM {_quoted(child)}"
        ).fetchone()[0]
    ]


def _delete_from(db: sqlite3.Connection, table: str, condition: str) -> None:
    """Delete the first row that meets `condition`, and all that were inserted after it."""
    name = _quoted(table)
    try:
        db.execute(f"DELETE FROM {name} WHERE rowid >= (SELECT min(rowid) FROM {name} WHERE {condition})")
    except sqlite3.OperationalError:  # a table without rowids does not say which rows came later
        db.execute(f"DELETE FROM {name}")


def _reset(db: sqlite3.Connection, table: str, names: re.Pattern[str]) -> None:
    """Set the numbers in these columns to 0, and move their dates to 1972, which has a 29 February."""
    for column in map(_quoted, filter(names.search, _columns(db, table))):
        update = f"UPDATE OR IGNORE {_quoted(table)} SET {column}"
        with suppress(sqlite3.OperationalError):  # a generated column cannot be set
            db.execute(f"{update} = 0 WHERE typeof({column}) IN ('integer', 'real')")
            db.execute(f"{update} = '1972' || substr({column}, 5) WHERE {column} GLOB '2[0-9][0-9][0-9]-*'")


def _columns(db: sqlite3.Connection, table: str) -> list[str]:
    return [name for (name,) in db.execute("SELECT name FROM pragma_table_info(?)", [table])]


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
