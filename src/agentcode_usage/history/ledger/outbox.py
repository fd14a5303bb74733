"""What has changed in a ledger since a fleet's server last had all of it. Empty unless it has joined one.

An entry is written in the transaction that makes the change, whether or not that run knows of the server. The first
entry is the latest that the server confirmed. Receipts are random, so a copy of a ledger cannot pass for the original.
"""

import os

import msgspec
from msgspec import Struct

from agentcode_usage.storage import Connection

MAX_ENTRIES = 10_000


class Changed(Struct, array_like=True):
    """Ids, by table."""

    records: list[int] = []
    sessions: list[int] = []
    withdrawn: list[int] = []


def random_id() -> int:
    return int.from_bytes(os.urandom(8), signed=True)


def is_kept(db: Connection) -> bool:
    return bool(db.execute("SELECT 1 FROM outbox LIMIT 1").fetchone())


def add(db: Connection, changed: Changed) -> int:
    """Returns the entry's receipt."""
    receipt = random_id()
    db.execute("INSERT INTO outbox (receipt, body) VALUES (?, ?)", (receipt, msgspec.msgpack.encode(changed)))
    # A ledger that has left its fleet stops keeping track. If it comes back, it sends everything.
    db.execute(
        "DELETE FROM outbox WHERE (SELECT MAX(position) FROM outbox) - (SELECT MIN(position) FROM outbox) > ?",
        (MAX_ENTRIES,),
    )
    return receipt


def receipts(db: Connection) -> list[int]:
    return [receipt for (receipt,) in db.execute("SELECT receipt FROM outbox ORDER BY position")]


def changed_after(db: Connection, receipt: int) -> Changed:
    rows = db.execute(
        "SELECT body FROM outbox WHERE body IS NOT NULL AND position > (SELECT position FROM outbox WHERE receipt = ?)",
        (receipt,),
    )
    entries = [msgspec.structs.astuple(msgspec.msgpack.decode(body, type=Changed)) for (body,) in rows]
    return Changed(*(sorted(set().union(*ids)) for ids in zip(*entries, strict=True)))


def confirm(db: Connection, receipt: int) -> None:
    db.execute("DELETE FROM outbox WHERE position < (SELECT position FROM outbox WHERE receipt = ?)", (receipt,))
    db.execute("UPDATE outbox SET body = NULL WHERE receipt = ?", (receipt,))
