"""Lists the sessions that have changed, so that what is derived from a ledger can be kept up without reading it all.

The table `changed_sessions` is empty until a reader starts the feed, and merges append to it only from then on. The ids
of its entries are random, so a reader notices another ledger, a restored one, and entries that were dropped unread.
"""

from collections.abc import Mapping

import msgspec
from msgspec import Struct

from agentcode_usage.base.database import Connection, Database
from agentcode_usage.base.sqlite import SqliteDatabase
from agentcode_usage.history.ledger.arrivals import Additions, Arrival, load_arrivals
from agentcode_usage.history.ledger.migrations import RECORDS_BY_GROUP
from agentcode_usage.history.ledger.schema import pack, random_id

MAX_ENTRIES = 10_000

Cursor = tuple[int, int]
"""The position and the id of an entry."""


class SessionChanges(Struct):
    cursor: Cursor | None
    """None while the feed has not been started."""
    since: dict[int, int] | None
    """For each changed session, the time of its earliest changed request. None means that any may have changed."""


def is_started(db: Connection) -> bool:
    return bool(db.execute("SELECT 1 FROM changed_sessions LIMIT 1").fetchone())


def start(ledger: Database) -> None:
    """A reader of the feed also reads single sessions. The index for that slows scans, so it is made only now."""
    with ledger.write() as db:
        if not is_started(db):
            if isinstance(ledger, SqliteDatabase):  # a fleet's server has it from the start
                db.execute(RECORDS_BY_GROUP)
            append(db, {})


def append(db: Connection, since: Mapping[int, int], added: Additions | None = None) -> None:
    entry = (random_id(), pack(since), pack(added) if added else b"")
    db.execute("INSERT INTO changed_sessions (entry_id, body, added) VALUES (?, ?, ?)", entry)
    latest = "SELECT MAX(position) FROM changed_sessions"
    db.execute(f"DELETE FROM changed_sessions WHERE position < ({latest}) - {MAX_ENTRIES}")


def read(db: Connection, cursor: Cursor | None) -> SessionChanges:
    if not (entries := _entries_from(db, cursor, "body")):
        latest = db.execute("SELECT position, entry_id FROM changed_sessions ORDER BY position DESC LIMIT 1")
        return SessionChanges(latest.fetchone(), None)
    since: dict[int, int] = {}
    for _, _, body in entries[1:]:
        for session, at in msgspec.msgpack.decode(body, type=dict[int, int]).items():
            since[session] = min(at, since.get(session, at))
    return SessionChanges(entries[-1][:2], since)


def read_arrivals(db: Connection, cursor: Cursor | None) -> tuple[Cursor, list[Arrival]] | None:
    """The records that were added or raised since, and the new cursor. None if the feed no longer has `cursor`."""
    entries = _entries_from(db, cursor, "added")
    return (entries[-1][:2], load_arrivals(db, (added for _, _, added in entries[1:]))) if entries else None


def _entries_from(db: Connection, cursor: Cursor | None, column: str) -> list[tuple[int, int, bytes]]:
    """The cursor's own entry and those after it, or none."""
    sql = f"SELECT position, entry_id, {column} FROM changed_sessions WHERE position >= ? ORDER BY position"
    entries = db.execute(sql, (cursor[0],)).fetchall() if cursor else []
    return entries if entries and entries[0][:2] == cursor else []
