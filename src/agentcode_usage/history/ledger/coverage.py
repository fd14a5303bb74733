"""Records when each harness was scanned, and the spans whose logs it may have deleted before a scan saw them."""

from collections.abc import Mapping
from datetime import timedelta

from agentcode_usage.base.database import Connection, Database
from agentcode_usage.base.times import MILLISECOND
from agentcode_usage.history.ledger.schema import identify
from agentcode_usage.history.ledger.tables import load_bodies, save_bodies

_DAY_MS = timedelta(days=1) // MILLISECOND

Unseen = tuple[str, int, int]
"""A harness, and the start and end of a span in milliseconds."""


def load_unseen(db: Connection) -> list[Unseen]:
    return sorted(load_bodies(db, "unseen", Unseen).values())  # type: ignore[arg-type]


def save_unseen(db: Connection, spans: list[Unseen]) -> None:
    save_bodies(db, "unseen", {identify(span): span for span in spans}.items())


def load_last_scans(db: Connection) -> dict[str, int]:
    """When this ledger last scanned each harness, to within a day. One that was never scanned is missing."""
    return dict(db.execute("SELECT harness, at FROM scans").fetchall())


def record_scan(ledger: Database, retentions: Mapping[str, timedelta | None], now: int) -> None:
    """`retentions` has each harness that was scanned, and how long it keeps the logs that were found."""
    last_scans = dict(ledger.fetch("SELECT harness, at FROM scans"))
    due = [harness for harness in retentions if abs(now - last_scans.get(harness, -_DAY_MS)) >= _DAY_MS]
    if not due:
        return
    spans = []
    for harness in due:
        since, retention = last_scans.get(harness, 0), retentions[harness]
        if retention and since < (until := now - retention // MILLISECOND):
            spans.append((harness, since - since % _DAY_MS, until + -until % _DAY_MS))  # these are whole days
    with ledger.write() as db:
        upsert = "INSERT INTO scans VALUES (?, ?) ON CONFLICT (harness) DO UPDATE SET at = excluded.at"
        db.executemany(upsert, [(harness, now) for harness in due])
        save_unseen(db, spans)
