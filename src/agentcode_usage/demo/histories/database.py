"""What the writers of SQLite stores share."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from msgspec import json


@contextmanager
def transaction(path: Path, schema: str) -> Iterator[sqlite3.Connection]:
    """One commit to a database, which is created from `schema` if it is new."""
    is_new = not path.exists()
    path.parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("PRAGMA synchronous = OFF")
        if is_new:
            connection.executescript(f"PRAGMA journal_mode = WAL; BEGIN; {schema} COMMIT;")
        yield connection


def insert(connection: sqlite3.Connection, table: str, **row: object) -> None:
    """Lists and dicts are stored as JSON text."""
    values = [json.encode(value).decode() if isinstance(value, list | dict) else value for value in row.values()]
    connection.execute(f"INSERT INTO {table} ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})", values)
