"""Reads and writes many rows in few statements."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain
from typing import Any, TypeVar

import msgspec

from agentcode_usage.base.database import Connection
from agentcode_usage.history.ledger.schema import RecordGroup

T = TypeVar("T")

ROWS_PER_STATEMENT = 200

KEEP = "ON CONFLICT DO NOTHING"


def replacing(*columns: str) -> str:
    return f"ON CONFLICT (id) DO UPDATE SET {', '.join(f'{column} = excluded.{column}' for column in columns)}"


def insert(db: Connection, table: str, rows: Sequence[Sequence[Any]], on_conflict: str = "") -> None:
    for part in parts(rows):
        values = ", ".join([_placeholders(len(part[0]))] * len(part))
        db.execute(f"INSERT INTO {table} VALUES {values} {on_conflict}", list(chain.from_iterable(part)))


def among(db: Connection, sql: str, values: Iterable[int]) -> list[Any]:
    """Run a query that ends in `IN` for all `values`."""
    return [row for part in parts(list(values)) for row in db.execute(f"{sql} {_placeholders(len(part))}", part)]


def delete(db: Connection, table: str, ids: Iterable[int]) -> None:
    for part in parts(list(ids)):
        db.execute(f"DELETE FROM {table} WHERE id IN {_placeholders(len(part))}", part)


def literal_list(numbers: Iterable[int]) -> str:
    """For a condition that has to stay in one statement, however many numbers it names."""
    return f"({', '.join(str(int(number)) for number in numbers) or 'NULL'})"


def load_bodies(db: Connection, table: str, shape: type[T], ids: Collection[int] | None = None) -> dict[int, T]:
    """The JSON bodies of the rows with these ids, or of all."""
    decode = msgspec.json.Decoder(shape).decode
    sql = f"SELECT id, body FROM {table}"
    return {id: decode(body) for id, body in (db.execute(sql) if ids is None else among(db, f"{sql} WHERE id IN", ids))}


def save_bodies(db: Connection, table: str, bodies: Iterable[tuple[int, object]]) -> None:
    insert(db, table, [(id, msgspec.json.encode(body).decode()) for id, body in bodies], replacing("body"))


def load_groups(db: Connection, ids: Iterable[int]) -> dict[int, RecordGroup]:
    return {id: RecordGroup(*columns) for id, *columns in among(db, "SELECT * FROM record_groups WHERE id IN", ids)}


def parts(rows: Sequence[T], size: int = ROWS_PER_STATEMENT) -> Iterator[Sequence[T]]:
    return (rows[start : start + size] for start in range(0, len(rows), size))


def _placeholders(count: int) -> str:
    return f"({', '.join('?' * count)})"
