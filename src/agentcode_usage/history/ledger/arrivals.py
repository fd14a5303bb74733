"""The requests that a merge added or raised. Each entry of the feed has them, so that a watch can follow any scan."""

from collections.abc import Iterable

import msgspec
from msgspec import Struct

from agentcode_usage.base.database import Connection
from agentcode_usage.history.ledger.rollup import COUNTED, QUARTER_MS
from agentcode_usage.history.ledger.schema import GROUP, ID, Record, RecordGroup
from agentcode_usage.history.ledger.tables import among, load_groups


class Additions(Struct, array_like=True):
    new: list[int] = []
    before_growth: list[Record] = []
    """What the records whose amounts changed were before."""


class Arrival(Struct, gc=False):
    record: Record
    group: RecordGroup
    before: Record | None
    """None if the record is new."""


def load_arrivals(db: Connection, entries: Iterable[bytes]) -> list[Arrival]:
    """The records as they are now. `entries` must reach to the end of the feed, or growth would be given twice."""
    before: dict[int, Record | None] = {}
    for entry in filter(None, entries):
        additions = msgspec.msgpack.decode(entry, type=Additions)
        for id in additions.new:
            before.setdefault(id, None)
        for record in additions.before_growth:
            before.setdefault(record[ID], record)
    return _with_groups(db, among(db, f"{COUNTED} AND id IN", before), before)


def made_between(db: Connection, after: int, until: int) -> list[Arrival]:
    """Records have no index by time, so the rollup is asked first."""
    if not db.execute("SELECT 1 FROM rollup WHERE quarter >= ? LIMIT 1", (after // QUARTER_MS,)).fetchone():
        return []
    return _with_groups(db, db.execute(f"{COUNTED} AND at > ? AND at <= ?", (after, until)).fetchall(), {})


def _with_groups(db: Connection, records: list[Record], before: dict[int, Record | None]) -> list[Arrival]:
    groups = load_groups(db, {record[GROUP] for record in records})
    return [Arrival(record, groups[record[GROUP]], before.get(record[ID])) for record in records]
