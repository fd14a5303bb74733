"""Creates the ledger's tables, and brings an older ledger up to date. A released migration never changes."""

from collections.abc import Callable
from contextlib import suppress

import msgspec

from agentcode_usage.base.database import Connection
from agentcode_usage.base.secrets import clean_title, mask_state

FORMAT_1 = """
CREATE TABLE records (
    id INTEGER PRIMARY KEY, strand INTEGER, at INTEGER,
    input INTEGER, output INTEGER, cache_read INTEGER, cache_write INTEGER,
    cache_write_1h INTEGER, web_searches INTEGER, recorded INTEGER
);
CREATE TABLE strands (
    id INTEGER PRIMARY KEY, session INTEGER, profile INTEGER,
    began INTEGER, is_copy INTEGER, origin INTEGER, version INTEGER
);
CREATE TABLE profiles (id INTEGER PRIMARY KEY, body TEXT);
CREATE TABLE sessions (id BIGINT PRIMARY KEY, body TEXT);
CREATE TABLE gaps (id INTEGER PRIMARY KEY, body TEXT);
CREATE TABLE files (id BIGINT PRIMARY KEY, harness TEXT, path BLOB, stamp TEXT);
CREATE TABLE bookmarks (id BIGINT PRIMARY KEY, body BLOB);
CREATE TABLE copies (id INTEGER PRIMARY KEY, is_echo INTEGER);
CREATE TABLE withdrawn (id INTEGER PRIMARY KEY, origin INTEGER, version INTEGER, session INTEGER);
CREATE TABLE outbox (position INTEGER PRIMARY KEY AUTOINCREMENT, receipt INTEGER, body BLOB);
CREATE TABLE membership (id INTEGER PRIMARY KEY);
CREATE TABLE thresholds (tokens INTEGER PRIMARY KEY);
INSERT INTO thresholds VALUES (100000), (199999), (200000), (272000);
CREATE TABLE rollup (
    quarter INTEGER, session INTEGER, profile INTEGER, band INTEGER, records INTEGER,
    input INTEGER, output INTEGER, cache_read INTEGER, cache_write INTEGER,
    cache_write_1h INTEGER, web_searches INTEGER, recorded INTEGER,
    PRIMARY KEY (quarter, session, profile, band)
) WITHOUT ROWID
"""

FORMAT_2 = """
ALTER TABLE strands RENAME TO record_groups;
ALTER TABLE records RENAME COLUMN strand TO group_id;
ALTER TABLE copies RENAME COLUMN is_echo TO is_duplicate;
ALTER TABLE outbox RENAME COLUMN receipt TO entry_id;
CREATE INDEX groups_by_session ON record_groups (session);
ALTER TABLE record_groups ADD COLUMN labels INTEGER DEFAULT 0;
CREATE TABLE label_sets (id INTEGER PRIMARY KEY, body TEXT);
CREATE TABLE session_labels (id INTEGER PRIMARY KEY, parent INTEGER, labels INTEGER);
ALTER TABLE rollup RENAME TO old_rollup;
CREATE TABLE rollup (
    quarter INTEGER, session INTEGER, profile INTEGER, band INTEGER, labels INTEGER, records INTEGER,
    input INTEGER, output INTEGER, cache_read INTEGER, cache_write INTEGER,
    cache_write_1h INTEGER, web_searches INTEGER, recorded INTEGER,
    PRIMARY KEY (quarter, session, profile, band, labels)
) WITHOUT ROWID;
INSERT INTO rollup SELECT quarter, session, profile, band, 0, records,
    input, output, cache_read, cache_write, cache_write_1h, web_searches, recorded FROM old_rollup;
DROP TABLE old_rollup;
CREATE TABLE decisions (id INTEGER PRIMARY KEY, body TEXT);
CREATE TABLE projects (id INTEGER PRIMARY KEY, body TEXT);
CREATE TABLE unseen (id INTEGER PRIMARY KEY, body TEXT);
CREATE TABLE scans (harness TEXT PRIMARY KEY, at INTEGER);
CREATE TABLE sum_values (
    id INTEGER PRIMARY KEY, record INTEGER, at INTEGER,
    input INTEGER, output INTEGER, cache_read INTEGER, cache_write INTEGER,
    cache_write_1h INTEGER, web_searches INTEGER, recorded INTEGER
);
CREATE INDEX values_by_sum ON sum_values (record);
CREATE TABLE changed_sessions (position INTEGER PRIMARY KEY AUTOINCREMENT, entry_id INTEGER, body BLOB, added BLOB)
"""

RECORDS_BY_GROUP = "CREATE INDEX IF NOT EXISTS records_by_group ON records (group_id, at)"


def convert_format_1(db: Connection, identify: Callable[[object], int]) -> None:
    """Mask the secrets in titles and bookmarks, and list the projects. This reads rows as format 1 wrote them."""
    paths, leaks = set[str](), set[str]()
    for id, body in db.execute("SELECT id, body FROM sessions").fetchall():
        session = msgspec.json.decode(body)
        facts = session.get("facts", {})
        if "project" in facts:
            paths.add(facts["project"][2])
        if "title" in facts and (title := clean_title(facts["title"][2])) != facts["title"][2]:
            leaks.add(facts["title"][2])
            facts["title"][2] = title
            db.execute("UPDATE sessions SET body = ? WHERE id = ?", (msgspec.json.encode(session).decode(), id))
    projects = [{"path": path} for path in paths]
    rows = [(identify(project), msgspec.json.encode(project).decode()) for project in projects]
    db.executemany("INSERT INTO projects VALUES (?, ?)", rows)
    for id, body in db.execute("SELECT id, body FROM bookmarks").fetchall():
        with suppress(msgspec.DecodeError):
            if (masked := mask_state(body, leaks)) != body:
                db.execute("UPDATE bookmarks SET body = ? WHERE id = ?", (masked, id))
