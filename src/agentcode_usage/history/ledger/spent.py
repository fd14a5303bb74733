"""Reads what one session spent, in order of time."""

from collections.abc import Mapping, Sequence

from msgspec import Struct

from agentcode_usage.base.database import Connection
from agentcode_usage.history.ledger.growth import split_by_time
from agentcode_usage.history.ledger.rollup import COUNTED
from agentcode_usage.history.ledger.schema import AT, GROUP, Profile, Record
from agentcode_usage.history.ledger.tables import literal_list


class Spent(Struct, gc=False):
    """A request, or one increase of a sum."""

    at: int
    """When it was spent. For an increase that may differ from the time of its record, which dates and prices it."""
    record: Record
    profile: int
    labels: int
    amounts: Sequence[int]
    """As in the rollup: a number of records, and then their sums. A sum is counted with its last increase."""

    @property
    def prompt(self) -> int:
        _, input, _, read, write, *_ = self.amounts
        return input + read + write


def load_spent(db: Connection, profiles: Mapping[int, Profile], session: int, since: int = 0) -> list[Spent]:
    rows = db.execute("SELECT id, profile, labels FROM record_groups WHERE session = ?", (session,))
    groups: dict[int, tuple[int, int]] = {id: (profile, labels) for id, profile, labels in rows}
    of_sums = {id for id, (profile, _) in groups.items() if profiles[profile].is_sum}
    requests = db.execute(f"{COUNTED} AND group_id IN {literal_list(groups.keys() - of_sums)} AND at >= ?", (since,))
    spent = [Spent(record[AT], record, *groups[record[GROUP]], (1, *record[AT + 1 :])) for record in requests]
    sums = db.execute(f"{COUNTED} AND group_id IN {literal_list(of_sums)}").fetchall() if of_sums else []
    for record, increases in split_by_time(db, sums):
        for number, (at, amounts) in enumerate(increases, 1):
            if at >= since:
                spent.append(Spent(at, record, *groups[record[GROUP]], (int(number == len(increases)), *amounts)))
    return sorted(spent, key=lambda each: each.at)
