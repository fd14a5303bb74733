"""The default store of agents, grants and uses."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any

from agentcode_usage.access.locks import BoundedLock
from agentcode_usage.access.model import AgentRecord, Grant, Link
from agentcode_usage.base.database import Database, Schema
from agentcode_usage.base.environment import Clock
from agentcode_usage.base.times import to_ms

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

# A charge is kept only so that it can be given back, which happens as soon as the sink has answered.
_CHARGES_KEPT = timedelta(days=1)


class SqlStore:
    def __init__(self, database: Database, clock: Clock) -> None:
        self._database = database
        self._clock = clock
        self._reading = BoundedLock(SCHEMA.lock_seconds)  # or each calling thread would open a connection

    def now(self) -> datetime:
        return self._clock()

    def grants_of(self, agent_id: str) -> list[Grant]:
        bodies = self._column("SELECT body FROM grants WHERE agent_id = ?", agent_id)
        return [Grant.model_validate_json(body) for body in bodies]

    def grant(self, grant_id: str) -> Grant | None:
        bodies = self._column("SELECT body FROM grants WHERE id = ?", grant_id)
        return Grant.model_validate_json(bodies[0]) if bodies else None

    def used(self, grant_id: str) -> int:
        return sum(self._column("SELECT used FROM grants WHERE id = ?", grant_id))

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
            db.execute("DELETE FROM charges WHERE at_ms < ?", (to_ms(now - _CHARGES_KEPT),))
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
        bodies = self._column("SELECT body FROM agents WHERE token_hash = ?", token_hash)
        return AgentRecord.model_validate_json(bodies[0]) if bodies else None

    def agents(self, name: str | None = None) -> list[AgentRecord]:
        if not self._database.exists():
            return []
        if name is None:
            bodies = self._column("SELECT body FROM agents ORDER BY position")
        else:
            bodies = self._column("SELECT body FROM agents WHERE name = ? ORDER BY position", name)
        return [AgentRecord.model_validate_json(body) for body in bodies]

    def all_grants(self) -> list[tuple[Grant, int]]:
        with self._reading:
            rows = self._database.fetch("SELECT body, used FROM grants")
        return [(Grant.model_validate_json(body), used) for body, used in rows]

    def link(self, link: Link) -> None:
        with self._database.write() as db:
            db.execute("INSERT INTO links (body) VALUES (?)", (link.model_dump_json(),))

    def links(self) -> list[Link]:
        if not self._database.exists():
            return []
        return [Link.model_validate_json(body) for body in self._column("SELECT body FROM links ORDER BY position")]

    def _column(self, query: str, *parameters: str) -> list[Any]:
        with self._reading:
            return [value for (value,) in self._database.fetch(query, parameters)]
