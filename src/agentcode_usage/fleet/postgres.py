"""A store on a PostgreSQL server that several machines share."""

import re
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import lru_cache
from itertools import count
from typing import Any, TypeVar
from zlib import crc32

from psycopg import ClientCursor, RawCursor
from psycopg.errors import UndefinedTable

from agentcode_usage.base.database import Connection, Rows, Schema
from agentcode_usage.base.errors import StoreError
from agentcode_usage.base.threads import holding
from agentcode_usage.fleet.connections import ANSWER_SECONDS, NAMESPACE, PostgresConnection, PostgresServer

T = TypeVar("T")

READERS = 3

# These last for one transaction only, so that they work behind a pooler and never reach its next client.
_SETTINGS = (
    f"SET LOCAL search_path = {NAMESPACE}; SET LOCAL jit = off; SET LOCAL work_mem = '32MB';"
    "SET LOCAL plan_cache_mode = force_custom_plan"  # a plan made for an empty table must not outlive its filling
)

_TYPES = {
    "INTEGER PRIMARY KEY AUTOINCREMENT": "BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY",
    "INTEGER": "BIGINT",
    "BLOB": "BYTEA",
    "WITHOUT ROWID": "",
}


class PostgresDatabase:
    """Uses at most `READERS` connections and one to write, so that a busy store starves no other."""

    def __init__(self, server: PostgresServer, schema: Schema) -> None:
        self._server = server
        self._schema = schema
        self._is_migrated = False
        self._readers = threading.Semaphore(READERS)
        self._writer = threading.Semaphore()
        self._long_seconds = schema.lock_seconds + ANSWER_SECONDS
        self._limit_ms = round(schema.lock_seconds * 1000)
        self._settings = f"{_SETTINGS}; SET LOCAL statement_timeout = {self._limit_ms}"

    def fetch(self, sql: str, parameters: Sequence[Any] = ()) -> list[Any]:
        def query(connection: PostgresConnection) -> list[Any]:
            # Statements that are sent together form one transaction. Only the client can bind their parameters.
            statements = f"{self._settings}; {sql.replace('%', '%%').replace('?', '%s')}"
            cursor = ClientCursor(connection).execute(statements, parameters)
            while cursor.nextset():
                pass
            return cursor.fetchall()

        with self._borrow(self._readers, query) as (_, rows):
            return rows

    def read(self) -> AbstractContextManager[Connection]:
        begin = f"BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; {self._settings}"
        return self._transaction(self._readers, begin, ANSWER_SECONDS)

    def write(self) -> AbstractContextManager[Connection]:
        return self._transaction(self._writer, self._begin_exclusive(self._schema.name), self._long_seconds)

    def exists(self) -> bool:
        return True

    def close(self) -> None:
        self._server.close()

    def _begin_exclusive(self, lock: str) -> str:
        """A machine that falls silent while it holds the lock is cut off, so that the others can go on."""
        return (
            f"BEGIN ISOLATION LEVEL READ COMMITTED; {self._settings};"
            f"SET LOCAL idle_in_transaction_session_timeout = {self._limit_ms};"
            f"{'' if self._schema.durable else 'SET LOCAL synchronous_commit = off;'}"
            f"SELECT pg_advisory_xact_lock({crc32(f'{NAMESPACE}.{lock}'.encode())})"
        )

    @contextmanager
    def _transaction(self, queue: threading.Semaphore, sql: str, seconds: float) -> Iterator[Connection]:
        def begin(connection: PostgresConnection) -> None:
            connection.timeout_seconds = seconds
            connection.execute(sql)

        with self._borrow(queue, begin) as (connection, _):
            connection.timeout_seconds = self._long_seconds
            yield _Statements(connection)
            connection.commit()

    @contextmanager
    def _borrow(
        self, queue: threading.Semaphore, begin: Callable[[PostgresConnection], T]
    ) -> Iterator[tuple[PostgresConnection, T]]:
        def begin_on_tables(connection: PostgresConnection) -> T:
            if self._is_migrated:
                try:
                    return begin(connection)
                except UndefinedTable:
                    self._is_migrated = False
            self._migrate(connection)
            return begin(connection)

        with (
            holding(queue, self._schema.lock_seconds, "store: the server is too busy"),
            self._server.borrow(begin_on_tables) as borrowed,
        ):
            try:
                yield borrowed
            except UndefinedTable:  # the server was emptied
                self._is_migrated = False
                raise

    def _migrate(self, connection: PostgresConnection) -> None:
        try:
            is_behind = bool(self._pending(connection))
        except UndefinedTable:
            is_behind = True
        if is_behind:
            connection.timeout_seconds = self._long_seconds
            connection.execute(self._begin_exclusive("versions"))
            # `IF NOT EXISTS` would need the right to create a schema even where one was made for us.
            if not connection.execute("SELECT 1 FROM pg_namespace WHERE nspname = %s", (NAMESPACE,)).fetchone():
                connection.execute(f"CREATE SCHEMA {NAMESPACE}")
            connection.execute("CREATE TABLE IF NOT EXISTS versions (name TEXT PRIMARY KEY, version INTEGER NOT NULL)")
            versions = dict(connection.execute("SELECT name, version FROM versions").fetchall())
            for statement in self._pending(connection):
                connection.execute(re.sub(rf"\b({'|'.join(_TYPES)})\b", lambda match: _TYPES[match[0]], statement))
            if self._schema.convert_rows:
                self._schema.convert_rows(_Statements(connection), versions.get(self._schema.name, 0))
            connection.execute(
                "INSERT INTO versions VALUES (%s, %s) ON CONFLICT (name) DO UPDATE SET version = excluded.version",
                (self._schema.name, len(self._schema.migrations)),
            )
            connection.commit()
        self._is_migrated = True

    def _pending(self, connection: PostgresConnection) -> list[str]:
        query = f"SELECT version FROM {NAMESPACE}.versions WHERE name = %s"
        row = connection.execute(query, (self._schema.name,)).fetchone()
        try:
            return self._schema.pending(row[0] if row else 0)
        except StoreError as error:
            raise StoreError(f"store: {self._schema.name}: {error}") from None


class _Statements:
    def __init__(self, connection: PostgresConnection) -> None:
        self._connection = connection

    def execute(self, sql: str, parameters: Sequence[Any] = (), /) -> Rows:
        return RawCursor(self._connection).execute(_numbered(sql) if parameters else sql, parameters or None)

    def executemany(self, sql: str, rows: Iterable[Sequence[Any]], /) -> None:
        RawCursor(self._connection).executemany(_numbered(sql), rows)


@lru_cache(maxsize=128)
def _numbered(sql: str) -> str:
    numbers = count(1)
    return re.sub(r"\?", lambda _: f"${next(numbers)}", sql)
