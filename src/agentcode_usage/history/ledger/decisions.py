"""The owner's decisions: to accept a gap, and to forget a session or its title.

A decision never changes and is never removed, so ledgers agree once each has the others' decisions. It names its
subject only by hashes, so it reveals nothing of what was forgotten.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec import Struct

from agentcode_usage.base.database import Connection
from agentcode_usage.base.times import to_ms
from agentcode_usage.history.ledger.schema import (
    AT,
    GROUP,
    ID,
    LAST_MS,
    Damage,
    HexId,
    Milliseconds,
    NanoUsd,
    Record,
    StoredGap,
    identify,
    parsed_id,
    printed_id,
)
from agentcode_usage.history.ledger.tables import load_bodies
from agentcode_usage.history.records import Count, Instant

FINGERPRINT = "SELECT CAST(COUNT(*) + COALESCE(SUM(id % 1000000007), 0) AS BIGINT) FROM decisions"
"""A query whose result tells whether two ledgers hold the same decisions."""


class Acceptance(Struct, tag="accepted_gap"):
    id: str
    """The id of the gap."""
    damage: Damage
    wording: HexId
    """It identifies the gap where either side comes from format 1, which describes no damage."""

    @classmethod
    def of(cls, gap: StoredGap) -> "Acceptance":
        return cls(gap.id, gap.extent, gap.wording)

    def covers(self, gap: StoredGap) -> bool:
        ours, theirs = self.damage, gap.extent
        if (not gap.damage or ours.scope == self.wording) and gap.wording == self.wording:
            return True
        # Another version of the plugin may word the same faults differently.
        is_reworded = 0 < ours.version != theirs.version and len(theirs.notes) <= len(ours.notes)
        has_same_lines = theirs.lines <= ours.lines and theirs.last_line <= ours.last_line
        return theirs.scope == ours.scope and has_same_lines and (is_reworded or {*theirs.notes} <= {*ours.notes})


class SumSoFar(Struct):
    """What a sum held when its session was forgotten. Only its later growth is shown."""

    id: HexId
    at_ms: Milliseconds
    input: Count
    output: Count
    cache_read: Count
    cache_write: Count
    cache_write_1h: Count
    web_searches: Count
    recorded_nano_usd: NanoUsd

    @property
    def amounts(self) -> tuple[int, ...]:
        counts = self.input, self.output, self.cache_read, self.cache_write
        return *counts, self.cache_write_1h, self.web_searches, self.recorded_nano_usd


class Forgetting(Struct, tag="forgotten", omit_defaults=True):
    """It goes by time and not by the ids of requests, because a new version of a plugin may change those."""

    session: HexId
    until: Instant | None = None
    """The requests up to this time are forgotten. None means that only the title is."""
    dated_ahead: list[HexId] = []
    """The requests that were dated in the future, which are forgotten too."""
    sums: list[SumSoFar] = []


Decision = Acceptance | Forgetting


def load_decisions(db: Connection) -> dict[int, Decision]:
    return load_bodies(db, "decisions", Decision)  # type: ignore[arg-type]


def load_forgettings(db: Connection) -> dict[int, list[Forgetting]]:
    """By session, the earliest first."""
    found = defaultdict(list)
    forgettings = [each for each in load_decisions(db).values() if isinstance(each, Forgetting)]
    for forgetting in sorted(forgettings, key=lambda each: (each.until and to_ms(each.until)) or 0):
        found[parsed_id(forgetting.session)].append(forgetting)
    return dict(found)


def split_forgotten(record: Record, forgettings: Sequence[Forgetting]) -> Iterator[tuple[Record, bool]]:
    """The record, and whether it is forgotten. A sum that has grown since becomes two records."""
    for forgetting in forgettings:
        if not forgetting.until:
            continue
        until, id, amounts = to_ms(forgetting.until), printed_id(record[ID]), record[AT + 1 :]
        before = next((each for each in forgetting.sums if each.id == id), None)
        growth = [max(now - then, 0) for now, then in zip(amounts, before.amounts, strict=True)] if before else []
        if before and any(growth):
            yield (record[ID], record[GROUP], before.at_ms, *before.amounts), True  # type: ignore[misc]
            at = min(max(record[AT], until + 1), LAST_MS)
            record = (identify(record[ID], until), record[GROUP], at, *growth)  # type: ignore[assignment]
        elif before or record[AT] <= until or id in forgetting.dated_ahead:
            yield record, True
            return
    yield record, False
