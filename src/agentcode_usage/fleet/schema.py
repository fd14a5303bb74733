"""The fleet's ledger: the tables of a machine's own, with indexes and a list of members."""

from agentcode_usage.base.database import Schema
from agentcode_usage.history.ledger.migrations import RECORDS_BY_GROUP
from agentcode_usage.history.ledger.schema import LEDGER

_FORMAT_1 = """
CREATE TABLE members (id INTEGER PRIMARY KEY, name TEXT, receipt INTEGER, gaps TEXT, drops_seen INTEGER);
CREATE TABLE dropped (position INTEGER PRIMARY KEY AUTOINCREMENT, id INTEGER, version INTEGER);
CREATE INDEX records_by_time ON records (at);
CREATE INDEX records_by_strand ON records (strand)
"""

_FORMAT_2 = f"""
DROP INDEX records_by_strand;
{RECORDS_BY_GROUP};
ALTER TABLE members RENAME COLUMN receipt TO last_entry
"""

FLEET_LEDGER = Schema(
    "ledger",
    [f"{own}; {shared}" for own, shared in zip(LEDGER.migrations, (_FORMAT_1, _FORMAT_2), strict=True)],
    lock_seconds=30,
    convert_rows=LEDGER.convert_rows,
)
