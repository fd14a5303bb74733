"""The tables of the access store, and its feed of changes. Asking whether anything changed needs no pydantic."""

import os
from collections import Counter
from collections.abc import Iterable
from datetime import datetime

import msgspec
from msgspec import Struct

from agentcode_usage.base.database import Connection, Database, Schema
from agentcode_usage.base.times import to_ms

NEVER = 2**62
"""Stands for no end, in a column of milliseconds."""

# A cursor holds a change's random stamp, since another or a restored store has other changes at the same positions.
LATEST_CURSOR = "SELECT CAST(position AS TEXT) || ':' || stamp FROM changes ORDER BY position DESC LIMIT 1"


class _GrantEnd(Struct):
    expires_at: datetime | None = None
    revoked_at: datetime | None = None


def latest_cursor(database: Database) -> str:
    """The cursor that `Agents.changes` would return now. It is empty while there are no agents."""
    rows = database.fetch(LATEST_CURSOR) if database.exists() else []
    return rows[0][0] if rows else ""


def mark_changed(db: Connection, agent_ids: Iterable[str]) -> None:
    stamp = os.urandom(8).hex()
    db.executemany("INSERT INTO changes (agent_id, stamp) VALUES (?, ?)", [(id, stamp) for id in agent_ids])


def end_of(grant_body: str, parents_end_ms: int) -> int:
    """The `ends_ms` of the agent that holds this grant."""
    grant = msgspec.json.decode(grant_body, type=_GrantEnd)
    return min([parents_end_ms, *(to_ms(end) for end in (grant.expires_at, grant.revoked_at) if end)])


def _fill_format_2(db: Connection, former: int) -> None:
    if former != 1:
        return
    grants = dict(db.execute("SELECT agent_id, body FROM grants").fetchall())
    namesakes, ends, agents = Counter[str](), dict[str, int](), []
    for position, name, body in db.execute(
        "SELECT position, agent_name, body FROM agents ORDER BY position"
    ).fetchall():
        agent = msgspec.json.decode(body)
        id, parent_id = agent["id"], agent["parent_id"]
        namesakes[name] += 1
        ends[id] = end_of(grants.get(id, "{}"), ends.get(parent_id, NEVER))
        agents.append((id, parent_id, namesakes[name], ends[id], position))
    db.executemany("UPDATE agents SET id = ?, parent_id = ?, ordinal = ?, ends_ms = ? WHERE position = ?", agents)
    mark_changed(db, ends)

    taken, links = set(), []
    for position, body in db.execute("SELECT position, body FROM links ORDER BY position DESC").fetchall():
        link = msgspec.json.decode(body)
        session = link["harness"], link["session"]
        links.append((link["agent_id"], *session, int(session in taken), position))
        if link["session"]:
            taken.add(session)
    db.executemany("UPDATE links SET agent_id = ?, harness = ?, session = ?, is_replaced = ? WHERE position = ?", links)


SCHEMA = Schema(
    "access",
    [
        """
        CREATE TABLE agents (
            position INTEGER PRIMARY KEY AUTOINCREMENT,
            name TEXT NOT NULL,
            token_hash TEXT NOT NULL UNIQUE,
            body TEXT NOT NULL
        );
        CREATE INDEX agents_by_name ON agents (name);
        CREATE TABLE grants (
            id TEXT PRIMARY KEY,
            agent_id TEXT NOT NULL UNIQUE,
            used INTEGER NOT NULL CHECK (used >= 0),
            body TEXT NOT NULL
        );
        CREATE TABLE charges (
            decision_id TEXT NOT NULL,
            grant_id TEXT NOT NULL,
            at_ms INTEGER NOT NULL,
            PRIMARY KEY (decision_id, grant_id)
        );
        CREATE INDEX charges_by_age ON charges (at_ms);
        CREATE TABLE links (position INTEGER PRIMARY KEY AUTOINCREMENT, body TEXT NOT NULL)
        """,
        # `ends_ms` is when the first grant on the agent's chain was revoked or expires.
        # `ordinal` is 1 for the first agent of a name, 2 for the next, and so on.
        # `name` is renamed so that an older release that is still running cannot change agents behind the feed's back.
        f"""
        ALTER TABLE agents ADD COLUMN id TEXT;
        ALTER TABLE agents ADD COLUMN parent_id TEXT;
        ALTER TABLE agents ADD COLUMN ordinal INTEGER;
        ALTER TABLE agents ADD COLUMN ends_ms INTEGER NOT NULL DEFAULT {NEVER};
        DROP INDEX agents_by_name;
        ALTER TABLE agents RENAME COLUMN name TO agent_name;
        CREATE INDEX agents_by_name ON agents (agent_name, position);
        CREATE UNIQUE INDEX agents_by_id ON agents (id);
        CREATE INDEX agents_by_parent ON agents (parent_id);
        CREATE INDEX agents_by_end ON agents (ends_ms);
        ALTER TABLE links ADD COLUMN agent_id TEXT;
        ALTER TABLE links ADD COLUMN harness TEXT;
        ALTER TABLE links ADD COLUMN session TEXT;
        ALTER TABLE links ADD COLUMN machine TEXT;
        ALTER TABLE links ADD COLUMN is_replaced INTEGER NOT NULL DEFAULT 0;
        CREATE INDEX links_by_agent ON links (agent_id);
        CREATE INDEX links_by_session ON links (session, is_replaced);
        CREATE TABLE claims (
            position INTEGER PRIMARY KEY AUTOINCREMENT,
            agent_id TEXT NOT NULL,
            harness TEXT NOT NULL,
            session TEXT NOT NULL,
            machine TEXT NOT NULL,
            since_ms INTEGER NOT NULL,
            until_ms INTEGER NOT NULL,
            made_by TEXT
        );
        CREATE INDEX claims_by_agent ON claims (agent_id);
        CREATE INDEX claims_by_session ON claims (session, until_ms);
        CREATE TABLE reservations (id TEXT PRIMARY KEY, expires_ms INTEGER NOT NULL, body TEXT NOT NULL);
        CREATE TABLE changes (position INTEGER PRIMARY KEY AUTOINCREMENT, agent_id TEXT NOT NULL, stamp TEXT NOT NULL)
        """,
    ],
    convert_rows=_fill_format_2,
    lock_seconds=10,
)
