"""The index's tables. Each has a module of its own, which explains its rows."""

import re

from agentcode_usage.base.database import Schema

# The name of the file's folder depends on this text, so a change here starts a new file and needs no migration.
TABLES = """
CREATE TABLE progress (body BLOB);
CREATE TABLE members (position INTEGER PRIMARY KEY, id TEXT UNIQUE, parent TEXT, body BLOB);
CREATE INDEX members_by_parent ON members (parent);
CREATE TABLE bindings (agent TEXT, target INTEGER, since INTEGER, until INTEGER, body BLOB);
CREATE INDEX bindings_by_agent ON bindings (agent);
CREATE INDEX bindings_by_target ON bindings (target, until, since);
CREATE TABLE sessions (id INTEGER PRIMARY KEY, last INTEGER, body BLOB);
CREATE TABLE targets (target INTEGER, last INTEGER, session INTEGER, PRIMARY KEY (target, last, session)) WITHOUT ROWID;
CREATE TABLE segments (
    session INTEGER, machine TEXT, first INTEGER, agent TEXT, costliest INTEGER, body BLOB,
    PRIMARY KEY (session, machine, first)
) WITHOUT ROWID;
CREATE INDEX segments_by_cost ON segments (agent, costliest);
CREATE TABLE accounts (agent TEXT PRIMARY KEY, parent TEXT, costliest INTEGER, body BLOB) WITHOUT ROWID;
CREATE INDEX accounts_by_cost ON accounts (parent, costliest);
CREATE TABLE gap_spans (id INTEGER PRIMARY KEY, until INTEGER);
CREATE TABLE gap_trees (
    span INTEGER, tree TEXT, is_own INTEGER, at INTEGER, PRIMARY KEY (span, tree, is_own)
) WITHOUT ROWID;
CREATE INDEX gap_trees_by_time ON gap_trees (span, at);
CREATE TABLE notes (
    tree TEXT, source INTEGER, kind TEXT, agent TEXT, harness TEXT, subject TEXT, machine TEXT, since INTEGER,
    rates TEXT
);
CREATE INDEX notes_by_tree ON notes (tree, kind, harness, machine, since);
CREATE INDEX notes_by_source ON notes (source)
"""

TABLE_NAMES = re.findall(r"CREATE TABLE (\w+)", TABLES)

INDEX = Schema("spending", [TABLES], durable=False, lock_seconds=120, checkpoint_seconds=60)
