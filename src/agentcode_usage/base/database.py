"""What the ledger, the switches and the access store ask of a database."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol

from msgspec import Struct

from agentcode_usage.base.errors import StoreError


class Rows(Protocol):
    @property
    def rowcount(self) -> int: ...
    def __iter__(self) -> Iterator[Any]: ...
    def fetchone(self) -> Any: ...
    def fetchall(self) -> list[Any]: ...


class Connection(Protocol):
    """One transaction. Its SQL has `?` placeholders and keeps to what SQLite and PostgreSQL share."""

    def execute(self, sql: str, parameters: Sequence[Any] = (), /) -> Rows: ...
    def executemany(self, sql: str, rows: Iterable[Sequence[Any]], /) -> object: ...


class Database(Protocol):
    """Created and migrated on first use. Safe across threads and processes; every failure is a `StoreError`."""

    def fetch(self, sql: str, parameters: Sequence[Any] = ()) -> list[Any]:
        """The rows of one quick query, for a third of the round trips that `read` takes."""

    def read(self) -> AbstractContextManager[Connection]:
        """A consistent view that blocks nobody."""

    def write(self) -> AbstractContextManager[Connection]:
        """All or nothing, one writer at a time. The wait for the others is bounded."""

    def exists(self) -> bool:
        """False where nothing can have been stored yet. Creates nothing."""

    def close(self) -> None: ...


class Schema(Struct, frozen=True):
    """A store's tables. Format version n is what the first n migrations make; a released one never changes."""

    name: str
    migrations: Sequence[str]
    durable: bool = True
    """Whether a commit waits for the disk. Otherwise a power cut may undo the latest commits, whole."""
    lock_seconds: float = 5.0
    page_bytes: int = 4096
    """The page size of a new SQLite file."""
    log_bytes: int = 2 << 20
    """The size at which SQLite moves its write-ahead log into the file in any case."""
    checkpoint_seconds: float = 1.0
    """The least time between two updates of a SQLite file from its write-ahead log. Each waits for the disk twice."""
    convert_rows: Callable[[Connection, int], None] | None = None
    """What a migration does beyond SQL. It is called in the same transaction, with the store's former version."""

    def pending(self, version: int) -> list[str]:
        """The statements that bring a store of `version` up to date."""
        if version > len(self.migrations):
            raise StoreError(
                f"its format is version {version}, and this release reads up to {len(self.migrations)}; "
                "upgrade agentcode-usage"
            )
        return [statement for step in self.migrations[version:] for statement in step.split(";") if statement.strip()]
