"""What has changed in a ledger since a fleet's server last had all of it. Empty unless it has joined one.

An entry is written in the transaction that makes the change, whether or not that run knows of the server. The first
entry is one that the server has confirmed. Receipts are random, so a copy of a ledger cannot pass for the original.
"""

import os
from collections.abc import Iterator, Sequence

import msgspec
from msgspec import Struct

from agentcode_usage.base.database import Connection
from agentcode_usage.history.ledger.tables import parts

ENTRY_SIZE = 10_000
MAX_ENTRIES = 20_000

_POSITION = "(SELECT position FROM outbox WHERE receipt = ?)"


class Entry(Struct, array_like=True):
    """Ids, by table."""

    sessions: Sequence[int] = ()
    records: Sequence[int] = ()
    withdrawn: Sequence[int] = ()


def random_id() -> int:
    return int.from_bytes(os.urandom(8), signed=True)


def restart(db: Connection) -> int:
    """List the whole ledger as changed. Returns the receipt of a server that has none of it."""

    def ids(source: str) -> list[int]:
        return [id for (id,) in db.execute(f"SELECT id FROM {source}")]

    db.execute("DELETE FROM outbox")
    receipt = _append(db, Entry())
    # In order of time, each entry touches few rows of the server's rollup.
    note(db, ids("sessions"), ids("records ORDER BY at"), ids("withdrawn"))
    return receipt


def is_kept(db: Connection) -> bool:
    return bool(db.execute("SELECT 1 FROM outbox LIMIT 1").fetchone())


def note(db: Connection, sessions: list[int], records: list[int], withdrawn: list[int]) -> None:
    """Sessions go before their records, and withdrawals after the records that replace them."""
    for table, ids in {"sessions": sessions, "records": records, "withdrawn": withdrawn}.items():
        for part in parts(ids, ENTRY_SIZE):
            _append(db, Entry(**{table: part}))


def drop_if_abandoned(db: Connection) -> None:
    """A ledger that has left its fleet stops keeping track. If it comes back, it sends everything."""
    entries = "(SELECT MAX(position) FROM outbox) - (SELECT MIN(position) FROM outbox)"
    db.execute(f"DELETE FROM outbox WHERE {entries} > ?", (MAX_ENTRIES,))


def receipts(db: Connection) -> list[int]:
    return [receipt for (receipt,) in db.execute("SELECT receipt FROM outbox ORDER BY position")]


def entries_after(db: Connection, receipt: int) -> Iterator[tuple[int, Entry]]:
    """Each with its own receipt."""
    rows = db.execute(f"SELECT receipt, body FROM outbox WHERE position > {_POSITION} ORDER BY position", (receipt,))
    return ((own, msgspec.msgpack.decode(body, type=Entry)) for own, body in rows.fetchall())


def confirm(db: Connection, receipt: int) -> None:
    db.execute(f"DELETE FROM outbox WHERE position < {_POSITION}", (receipt,))


def _append(db: Connection, entry: Entry) -> int:
    receipt = random_id()
    db.execute("INSERT INTO outbox (receipt, body) VALUES (?, ?)", (receipt, msgspec.msgpack.encode(entry)))
    return receipt
