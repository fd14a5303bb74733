"""Finds the records that a plugin has taken back.

A session's entry holds its retractions, so they reach a fleet and an export with it, and a merge reads only those of
the sessions that it touches.
"""

from collections.abc import Mapping, Sequence

from agentcode_usage.base.database import Connection
from agentcode_usage.base.times import to_ms
from agentcode_usage.history.ledger.decisions import Forgetting
from agentcode_usage.history.ledger.schema import AT, ID, Record, SessionEntry, StoredRetraction, identify, parsed_id
from agentcode_usage.history.ledger.tables import load_bodies


class Retracted:
    """What is taken back of one session."""

    def __init__(self, retractions: Sequence[StoredRetraction], forgettings: Sequence[Forgetting]) -> None:
        self._spans = [(each.since_ms, each.until_ms) for each in retractions if not each.id]
        self.ids = {parsed_id(each.id) for each in retractions if each.id}
        for until in (to_ms(each.until) for each in forgettings if each.until):
            self.ids |= {identify(id, until) for id in self.ids}  # the growth of a forgotten sum has an id of its own

    @property
    def has_spans(self) -> bool:
        return bool(self._spans)

    def __contains__(self, record: Record) -> bool:
        return record[ID] in self.ids or any(since <= record[AT] <= until for since, until in self._spans)


def load_retracted(
    db: Connection,
    merged: Mapping[int, SessionEntry],
    sessions: set[int],
    forgettings: Mapping[int, list[Forgetting]],
) -> dict[int, Retracted]:
    """By session, for those of `merged` and for `sessions`, whose records a fleet may send without their entries."""
    entries = {**merged, **load_bodies(db, "sessions", SessionEntry, sessions - merged.keys())}
    return {
        id: Retracted(entry.retractions, forgettings.get(id, ())) for id, entry in entries.items() if entry.retractions
    }
