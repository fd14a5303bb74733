"""The rollup holds the sums of the records by quarter-hour, session, profile, prompt size and labels.

Every zone's days and every price change begin on a quarter-hour, and requests within one band of prompt sizes
share a rate. So the rollup holds no estimate, and stays right when prices or the zone change.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from agentcode_usage.base.database import Connection
from agentcode_usage.history.ledger.schema import AMOUNTS, GROUP, ID, Profile, Record, RecordGroup, SessionEntry
from agentcode_usage.history.ledger.tables import KEEP, insert, literal_list, load_groups

QUARTER_MS = 15 * 60 * 1000

COUNTED = "SELECT * FROM records WHERE NOT EXISTS (SELECT 1 FROM copies WHERE id = records.id AND is_duplicate = 1)"

_CELL = "(quarter, session, profile, band, labels)"
_ADD = f"ON CONFLICT {_CELL} DO UPDATE SET " + ", ".join(
    f"{column} = rollup.{column} + excluded.{column}" for column in ("records", *AMOUNTS)
)


def load_thresholds(db: Connection) -> list[int]:
    return [tokens for (tokens,) in db.execute("SELECT tokens FROM thresholds ORDER BY tokens")]


def summarise(
    records: Iterable[Record], groups: Mapping[int, RecordGroup], thresholds: list[int]
) -> list[tuple[int, ...]]:
    """Rollup rows for these records. A band is named by the highest threshold that its prompts exceed."""
    bands = [0, *thresholds]
    sums: dict[tuple[int, ...], list[int]] = defaultdict(lambda: [0] * (1 + len(AMOUNTS)))
    previous = None
    for _, group, at, input, output, read, write, hour, searches, recorded in records:
        cell = quarter, _, band = at // QUARTER_MS, group, bisect_left(thresholds, input + read + write)
        if cell != previous:  # records mostly come in the order of their logs
            shared = groups[group]
            previous, row = cell, sums[quarter, shared.session, shared.profile, bands[band], shared.labels]
        row[0] += 1
        row[1] += input
        row[2] += output
        row[3] += read
        row[4] += write
        row[5] += hour
        row[6] += searches
        row[7] += recorded
    return [(*key, *row) for key, row in sums.items()]


def update(
    db: Connection, groups: Mapping[int, RecordGroup], add: Sequence[Record] = (), subtract: Sequence[Record] = ()
) -> None:
    thresholds = load_thresholds(db)
    removed = [(*row[:5], *(-amount for amount in row[5:])) for row in summarise(subtract, groups, thresholds)]
    insert(db, "rollup", summarise(add, groups, thresholds), _ADD)
    insert(db, "rollup", removed, _ADD)
    db.executemany(f"DELETE FROM rollup WHERE {_CELL} = (?, ?, ?, ?, ?) AND records = 0", [row[:5] for row in removed])


def wholly_forgotten(db: Connection, entries: Mapping[int, SessionEntry], profiles: Mapping[int, Profile]) -> set[int]:
    """Those of these sessions that were forgotten, and have made no request since."""
    forgotten = {id for id, entry in entries.items() if entry.is_forgotten}
    shown = literal_list(id for id, profile in profiles.items() if not profile.is_forgotten)
    resumed = f"SELECT DISTINCT session FROM rollup WHERE session IN {literal_list(forgotten)} AND profile IN {shown}"
    return forgotten and forgotten - {id for (id,) in db.execute(resumed)}


def rebuild(db: Connection, more_thresholds: Iterable[int]) -> None:
    """Sum all records anew, for a price whose tier begins where no band did."""
    insert(db, "thresholds", [(tokens,) for tokens in more_thresholds], KEEP)
    db.execute("DELETE FROM rollup")
    after = ""
    while records := db.execute(f"{COUNTED} {after} ORDER BY id LIMIT 50000").fetchall():
        update(db, load_groups(db, {record[GROUP] for record in records}), records)
        after = f"AND id > {records[-1][ID]}"
