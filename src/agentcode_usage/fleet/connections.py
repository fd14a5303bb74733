"""Connections to a PostgreSQL server. No part of its address gets into an error, since any may be a password's."""

import os
import re
import threading
import time
import weakref
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from typing import Any, TypeVar

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.errors import InsufficientPrivilege, InvalidSchemaName
from psycopg.types.numeric import Int8BinaryDumper

from agentcode_usage.base.errors import ConfigError, StoreError
from agentcode_usage.base.times import from_ms

T = TypeVar("T")

NAMESPACE = "agentcode_usage"
ANSWER_SECONDS = 2
"""How long a server may take to connect, or to answer what takes no work."""

_DEFAULTS = {"connect_timeout": ANSWER_SECONDS, "application_name": "agentcode-usage"}
_SETTINGS = (
    f"SET search_path = {NAMESPACE}; SET statement_timeout = '5s'; SET jit = off; SET work_mem = '32MB';"
    "SET plan_cache_mode = force_custom_plan"  # a plan made for an empty table must not outlive its filling
)
_CAUSES = {
    "password": "the server did not accept the user and password",
    "pg_hba.conf": "the server's pg_hba.conf does not let this machine in",
    "certificate|SSL": "no secure connection could be made",
    "(database|role) .* does not exist": "the server has no such database or user",
    "too many|slots are reserved": "the server has too many connections",
    "resolve host|translate host": "the server's name is unknown",
    "timeout": "the server did not answer in time",
    "invalid .*value": "an option in the address has a wrong value",
}


class PostgresConnection(psycopg.Connection[Any]):
    """A connection that gives up on a silent server, which the server's own timeouts cannot do."""

    timeout_seconds: float = ANSWER_SECONDS

    def wait(self, gen: Generator[Any, Any, T], *args: Any, **options: Any) -> T:
        return super().wait(self._with_deadline(gen), *args, **options)

    def _with_deadline(self, steps: Generator[Any, Any, T]) -> Generator[Any, Any, T]:
        deadline = time.monotonic() + self.timeout_seconds
        try:
            awaited = next(steps)
            while (ready := (yield awaited)) or time.monotonic() < deadline:
                awaited = steps.send(ready)
        except StopIteration as finished:
            return finished.value  # type: ignore[no-any-return]
        self.close()
        raise psycopg.OperationalError("timeout")


class PostgresServer:
    def __init__(self, address: str) -> None:
        self._options = _DEFAULTS | _parse(address) | {"client_encoding": "utf8"}
        self._idle: dict[int, list[PostgresConnection]] = {}  # by process: a connection must not cross a fork
        self._last_failure = (0.0, "")
        self._asking_time = threading.Lock()  # or each calling thread would open a connection for it
        weakref.finalize(self, _close, self._idle)

    def now(self) -> datetime:
        sql = "SELECT CAST(extract(epoch FROM clock_timestamp()) * 1000 AS BIGINT)"
        with self._asking_time, self.borrow(lambda connection: connection.execute(sql).fetchall()) as (_, rows):
            return from_ms(rows[0][0])

    @contextmanager
    def borrow(self, begin: Callable[[PostgresConnection], T]) -> Iterator[tuple[PostgresConnection, T]]:
        """A connection, and what `begin` returned. `begin` is repeated if the connection has died while idle."""
        connection = None
        try:
            while True:
                idle = _take(self._idle)
                connection = idle or self._connect()
                try:
                    connection.timeout_seconds = ANSWER_SECONDS
                    begun = begin(connection)
                    break
                except psycopg.Error:
                    if not (idle and connection.closed):
                        raise
                    self.close()  # the other idle connections have probably died too
            yield connection, begun
        except psycopg.Error as error:
            raise StoreError(f"store: {_explain(error)}") from None
        except UnicodeEncodeError:
            raise StoreError("store: it takes only valid Unicode text") from None
        finally:
            if connection:
                self._give_back(connection)

    def close(self) -> None:
        _close(self._idle)

    def _give_back(self, connection: PostgresConnection) -> None:
        if connection.info.transaction_status == psycopg.pq.TransactionStatus.IDLE:
            self._idle.setdefault(os.getpid(), []).append(connection)
        else:
            connection.close()  # which rolls back

    def _connect(self) -> PostgresConnection:
        started, (until, cause) = time.monotonic(), self._last_failure
        if started >= until:
            try:
                connection = PostgresConnection.connect(autocommit=True, **self._options)  # type: ignore[arg-type]
                # One type for all integers lets a statement be prepared once, which halves the time of inserts.
                connection.adapters.register_dumper(int, Int8BinaryDumper)
                connection.execute(_SETTINGS)
                return connection
            except (psycopg.Error, UnicodeError) as error:
                # A slow failure is remembered for longer, so that one report waits for it only once.
                now, cause = time.monotonic(), _cause(error)
                self._last_failure = (now + 3 * (now - started), cause)
        raise StoreError(f"store: {cause}")


def _parse(address: str) -> dict[str, Any]:
    try:
        options = conninfo_to_dict(address) if re.match(r"postgres(ql)?://[^\0]*\Z", address) else None
    except (psycopg.Error, UnicodeError):
        options = None
    if options is None or _is_split_wrongly(address, options):
        raise ConfigError(
            "`store` must be a PostgreSQL address such as postgresql://user:password@host:5432/database; "
            "in a password, write @ as %40, / as %2F, % as %25 and & as %26"
        )
    return options


def _is_split_wrongly(address: str, options: dict[str, Any]) -> bool:
    """Whether a part of the password would be taken for the host, port, user or database."""
    place = re.sub(r"^[^/]*//([^/@]*@)?", "", address).partition("?")[0]
    return "@" in place or "?" in options.get("user", "") or not re.fullmatch(r"[0-9,]*", options.get("port", ""))


def _explain(error: psycopg.Error) -> str:
    if isinstance(error, InsufficientPrivilege | InvalidSchemaName):  # the server's words would name the database
        return f"this user may not create or use the schema {NAMESPACE} and its tables"
    return error.diag.message_primary or _cause(error)


def _cause(error: Exception) -> str:
    if isinstance(error, psycopg.DataError):
        return "it takes no text with a NUL in it"
    return next((cause for sign, cause in _CAUSES.items() if re.search(sign, str(error))), "the server is away")


def _take(idle: dict[int, list[PostgresConnection]]) -> PostgresConnection | None:
    with suppress(LookupError):
        return idle[os.getpid()].pop()
    return None


def _close(idle: dict[int, list[PostgresConnection]]) -> None:
    while connection := _take(idle):
        connection.close()
