"""Stores labels. Each combination of labels is stored once, as a set that record groups and sessions refer to."""

from collections.abc import Mapping

from agentcode_usage.base.database import Connection
from agentcode_usage.history.ledger.schema import SessionEntry, identify, label_set_id
from agentcode_usage.history.ledger.tables import insert, replacing, save_bodies


def save_session_labels(db: Connection, entries: Mapping[int, SessionEntry]) -> None:
    """Repeat these sessions' labels and parents in a table that a report can read without decoding every session."""
    sets, rows = {}, []
    for id, entry in entries.items():
        labels, parent = entry.label_set, entry.fact("parent")
        set_id = -label_set_id(labels)  # a report can then tell whether a key is on sessions, on requests or on both
        if labels:
            sets[set_id] = labels
        if labels or parent or entry.is_forgotten:
            rows.append((id, identify(entry.harness, parent) if parent else None, set_id))
    save_bodies(db, "label_sets", sets.items())
    insert(db, "session_labels", rows, replacing("parent", "labels"))


def remove_unused_sets(db: Connection) -> None:
    used = "SELECT labels FROM record_groups UNION SELECT labels FROM session_labels"
    db.execute(f"DELETE FROM label_sets WHERE id IN (SELECT id FROM label_sets EXCEPT SELECT * FROM ({used}) AS used)")
