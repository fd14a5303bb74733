"""Connections to a PostgreSQL server. No part of its address gets into an error, since any may be a password's."""

import os
import re
import ssl
import threading
import time
import weakref
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Any, TypeVar

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.errors import InsufficientPrivilege, InvalidSchemaName
from psycopg.types.numeric import Int8BinaryDumper

from agentcode_usage.base.environment import APP
from agentcode_usage.base.errors import ConfigError, StoreError
from agentcode_usage.base.times import from_ms

T = TypeVar("T")

NAMESPACE = "agentcode_usage"
ANSWER_SECONDS = 2
"""How long a server may take to connect, or to answer what takes no work."""

_NO_TLS = "no secure connection could be made"
_CAUSES = {
    "root certificate file": f"{_NO_TLS}: the file of trusted certificates is missing or unreadable; "
    "name one with sslrootcert=PATH in the address",
    "certificate verify failed": f"{_NO_TLS}: the server's certificate has expired, or no trusted authority signed it; "
    "for an authority of your own, add sslrootcert=PATH to the address",
    "does not match host name": f"{_NO_TLS}: the server's certificate is for another name; use that name as the host",
    "does not support SSL": f"{_NO_TLS}: the server offers no TLS; set `ssl = on` there",
    "weak sslmode": f"{_NO_TLS}: sslrootcert=system needs sslmode=verify-full in the address",
    "private key|certificate file|client certificate": f"{_NO_TLS}: this machine's certificate or its key cannot be "
    "used; check sslcert and sslkey in the address, and that only you can read the key",
    "password|authentication failed": "the server did not accept the user and password",
    "pg_hba.conf": "the server's pg_hba.conf does not let this machine in",
    "certificate|SSL (error|required)": f"{_NO_TLS}; check sslmode in the address",
    "(database|role) .* does not exist|no such (database|user)": "the server has no such database or user",
    "too many|slots are reserved|no more connections": "the server has too many connections",
    "statement pooling": "the pooler allows no transactions; set its pool_mode to transaction or session",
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
        given = _with_trusted_certificates(_parse(address))
        self._options = {"connect_timeout": ANSWER_SECONDS, **given, "client_encoding": "utf8"}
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
                return _open(self._options)
            except (psycopg.Error, UnicodeError) as error:
                # A slow failure is remembered for longer, so that one report waits for it only once.
                now, cause = time.monotonic(), _cause(error)
                self._last_failure = (now + 3 * (now - started), cause)
        raise StoreError(f"store: {cause}")


def _open(options: dict[str, Any]) -> PostgresConnection:
    """Behind a pooler nothing is left in the session, which goes to another client after each transaction."""
    connection = PostgresConnection.connect(autocommit=True, **options)
    try:
        # One type for all integers lets a statement be prepared once, which halves the time of inserts.
        connection.adapters.register_dumper(int, Int8BinaryDumper)
        # A pooler makes up the process id that it announces.
        if connection.execute("SELECT pg_backend_pid()").fetchone() != (connection.info.backend_pid,):
            connection.prepare_threshold = None
            connection.execute("BEGIN")  # a pooler in statement mode refuses this
            connection.commit()
        elif not connection.info.parameter_status("application_name"):
            connection.execute(f"SET application_name = '{APP}'")
    except BaseException:
        connection.close()
        raise
    return connection


def _with_trusted_certificates(options: dict[str, Any]) -> dict[str, Any]:
    """Where `verify-full` has no certificates to go by, use the system's.

    Python is asked where they are, since the OpenSSL in psycopg's wheels looks in a folder of its own.
    """
    if "service" in options or "PGSERVICE" in os.environ:  # its file may name certificates
        return options
    named = options.get("sslrootcert", os.environ.get("PGSSLROOTCERT"))
    mode = options.get("sslmode", os.environ.get("PGSSLMODE", "verify-full" if named == "system" else None))
    usual = Path(os.environ.get("APPDATA", ""), "postgresql") if os.name == "nt" else Path("~/.postgresql")
    has_own = named != "system" if named else os.path.exists(os.path.expanduser(usual / "root.crt"))
    if has_own or mode != "verify-full":
        return options
    return options | {"sslmode": mode, "sslrootcert": ssl.get_default_verify_paths().cafile or "system"}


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
    text = re.sub(r'"[^"]*"', '""', str(error))  # a quoted name or path may hold any of the words
    return next((cause for sign, cause in _CAUSES.items() if re.search(sign, text)), "the server is away")


def _take(idle: dict[int, list[PostgresConnection]]) -> PostgresConnection | None:
    with suppress(LookupError):
        return idle[os.getpid()].pop()
    return None


def _close(idle: dict[int, list[PostgresConnection]]) -> None:
    while connection := _take(idle):
        connection.close()
