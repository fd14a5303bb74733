"""The default store of agents, grants and uses."""

import threading
from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any, TypeVar

from agentcode_usage.access.model import AgentRecord, Grant, Link
from agentcode_usage.base.database import Database, Schema
from agentcode_usage.base.environment import Clock
from agentcode_usage.base.threads import holding
from agentcode_usage.base.times import to_ms

M = TypeVar("M", AgentRecord, Grant, Link)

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
        """
    ],
    lock_seconds=10,
)

# A charge is kept only so that it can be given back, which happens as soon as the audit sink has failed.
# The latest ones are kept whatever the clock says, since their calls may still be under way.
_CHARGES_KEPT = timedelta(days=1)
_LATEST_CHARGES = "SELECT at_ms FROM charges ORDER BY at_ms DESC LIMIT 1 OFFSET 1000"


class SqlStore:
    def __init__(self, database: Database, clock: Clock) -> None:
        self._database = database
        self._clock = clock
        self._reading = threading.RLock()  # or each calling thread would open a connection

    def now(self) -> datetime:
        return self._clock()

    def grants_of(self, agent_id: str) -> list[Grant]:
        return self._load(Grant, "grants WHERE agent_id = ?", agent_id)

    def grant(self, grant_id: str) -> Grant | None:
        return next(iter(self._load(Grant, "grants WHERE id = ?", grant_id)), None)

    def used(self, grant_id: str) -> int:
        return sum(used for (used,) in self._fetch("SELECT used FROM grants WHERE id = ?", grant_id))

    def spend(self, decision_id: str, limits: Mapping[str, int]) -> bool:
        # A whole fleet waits during this write, so it takes as few statements for a long chain as for a short one.
        now, ids = self.now(), list(limits)
        chain = f"WHERE id IN ({', '.join('?' * len(ids)) or 'NULL'})"
        with self._database.write() as db:
            used = dict(db.execute(f"SELECT id, used FROM grants {chain}", ids).fetchall())
            if any(used.get(id, limit) >= limit for id, limit in limits.items()):
                return False
            db.execute(f"UPDATE grants SET used = used + 1 {chain}", ids)
            db.execute(f"INSERT INTO charges SELECT ?, id, ? FROM grants {chain}", (decision_id, to_ms(now), *ids))
            db.execute(
                f"DELETE FROM charges WHERE at_ms < ? AND at_ms < ({_LATEST_CHARGES})", (to_ms(now - _CHARGES_KEPT),)
            )
        return True

    def release(self, decision_id: str) -> None:
        with self._database.write() as db:
            db.execute(
                "UPDATE grants SET used = used - 1 WHERE id IN (SELECT grant_id FROM charges WHERE decision_id = ?)",
                (decision_id,),
            )
            db.execute("DELETE FROM charges WHERE decision_id = ?", (decision_id,))

    def add(self, agent: AgentRecord, grant: Grant, token_hash: str, namesakes: int) -> bool:
        with self._database.write() as db:
            if db.execute("SELECT COUNT(*) FROM agents WHERE name = ?", (agent.name,)).fetchone()[0] != namesakes:
                return False
            db.execute(
                "INSERT INTO agents (name, token_hash, body) VALUES (?, ?, ?)",
                (agent.name, token_hash, agent.model_dump_json()),
            )
            db.execute("INSERT INTO grants VALUES (?, ?, 0, ?)", (grant.id, agent.id, grant.model_dump_json()))
        return True

    def revoke(self, agent_id: str) -> None:
        now = self.now()
        with self._database.write() as db:
            for (body,) in db.execute("SELECT body FROM grants WHERE agent_id = ?", (agent_id,)).fetchall():
                grant = Grant.model_validate_json(body)
                revoked = grant.model_copy(update={"revoked_at": grant.revoked_at or now})
                db.execute("UPDATE grants SET body = ? WHERE id = ?", (revoked.model_dump_json(), grant.id))

    def holder(self, token_hash: str) -> AgentRecord | None:
        return next(iter(self._load(AgentRecord, "agents WHERE token_hash = ?", token_hash)), None)

    def agents(self, name: str | None = None) -> list[AgentRecord]:
        if name is None:
            return self._load(AgentRecord, "agents ORDER BY position")
        return self._load(AgentRecord, "agents WHERE name = ? ORDER BY position", name)

    def all_grants(self) -> list[tuple[Grant, int]]:
        return [(Grant.model_validate_json(body), used) for body, used in self._fetch("SELECT body, used FROM grants")]

    def link(self, link: Link) -> None:
        with self._database.write() as db:
            db.execute("INSERT INTO links (body) VALUES (?)", (link.model_dump_json(),))

    def links(self) -> list[Link]:
        return self._load(Link, "links ORDER BY position")

    def _load(self, model: type[M], source: str, *parameters: str) -> list[M]:
        return [model.model_validate_json(body) for (body,) in self._fetch(f"SELECT body FROM {source}", *parameters)]

    def _fetch(self, query: str, *parameters: str) -> list[Any]:
        with holding(self._reading, SCHEMA.lock_seconds, "the store is too busy"):
            return self._database.fetch(query, parameters) if self._database.exists() else []
