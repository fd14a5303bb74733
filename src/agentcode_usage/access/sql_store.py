"""The default store of agents, grants, uses, links, claims and reservations."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any

from agentcode_usage.access.model import AgentRecord, Claim, Grant, Link, Reservation, StoredAgent
from agentcode_usage.access.schema import LATEST_CURSOR, NEVER, end_of, mark_changed
from agentcode_usage.access.sql_reader import NAMESAKE, SqlReader
from agentcode_usage.access.sql_rows import end_claims_where, ends_ms_of, grant_of, placeholders, replace_grant, rows_of
from agentcode_usage.base.database import Database
from agentcode_usage.base.environment import Clock
from agentcode_usage.base.times import from_ms, to_ms

_THIS_MACHINE = ""
# An upper bound tells PostgreSQL to use the index even before it has statistics.
_AT_LEAST = f"BETWEEN ? AND {NEVER}"

# A charge is kept only so that it can be given back, which happens as soon as the audit sink has failed.
# The latest ones are kept whatever the clock says, since their calls may still be under way.
_CHARGES_KEPT = timedelta(days=1)
_LATEST_CHARGES = "SELECT at_ms FROM charges ORDER BY at_ms DESC LIMIT 1 OFFSET 1000"


class SqlStore(SqlReader):
    def __init__(self, database: Database, clock: Clock, own_machine: Callable[[], str] | None = None) -> None:
        """`own_machine` names the one machine that uses this store. Its links and claims outlast a change of name."""
        self._own_machine = own_machine
        super().__init__(
            database, clock, Grant.model_validate_json, AgentRecord.model_validate_json, Reservation.model_validate_json
        )

    def spend(self, decision_id: str, limits: Mapping[str, int]) -> bool:
        # A whole fleet waits during this write, so it takes as few statements for a long chain as for a short one.
        now, ids = self.now(), list(limits)
        chain = f"WHERE id IN ({placeholders(ids)})"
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
            latest = db.execute(NAMESAKE, (agent.name,)).fetchone()
            if (latest[1] if latest else 0) != namesakes:
                return False
            body = grant.model_dump_json()
            ends_ms = end_of(body, ends_ms_of(db, agent.parent_id))
            db.execute(
                "INSERT INTO agents (id, parent_id, agent_name, ordinal, ends_ms, token_hash, body) "
                "VALUES (?, ?, ?, ?, ?, ?, ?)",
                (agent.id, agent.parent_id, agent.name, namesakes + 1, ends_ms, token_hash, agent.model_dump_json()),
            )
            db.execute("INSERT INTO grants VALUES (?, ?, 0, ?)", (grant.id, agent.id, body))
            mark_changed(db, [agent.id])
        return True

    def revoke(self, agent_id: str) -> None:
        now = self.now()
        with self._database.write() as db:
            if (grant := grant_of(db, agent_id)) and grant.revoked_at is None:
                replace_grant(db, grant, {"revoked_at": now})

    def agents(self, name: str | None = None) -> list[AgentRecord]:
        if name is None:
            return self._bodies(self._to_record, "agents ORDER BY position")
        return self._bodies(self._to_record, "agents WHERE agent_name = ? ORDER BY position", name)

    def all_grants(self) -> list[tuple[Grant, int]]:
        return [(Grant.model_validate_json(body), used) for body, used in self._fetch("SELECT body, used FROM grants")]

    def link(self, link: Link) -> None:
        machine = link.machine and self._stored_machine(link.machine)
        body = link.model_copy(update={"machine": machine}).model_dump_json()
        with self._database.write() as db:
            older = (
                "SELECT position, agent_id, machine FROM links WHERE session = ? AND is_replaced = 0 AND harness = ?"
            )
            replaced = [row for row in db.execute(older, (link.session, link.harness)) if row[2] == machine]
            db.executemany("UPDATE links SET is_replaced = 1 WHERE position = ?", [row[:1] for row in replaced])
            db.execute(
                "INSERT INTO links (agent_id, harness, session, machine, body) VALUES (?, ?, ?, ?, ?)",
                (link.agent_id, link.harness, link.session, machine, body),
            )
            mark_changed(db, {link.agent_id, *(row[1] for row in replaced)})

    def unlink(self, link: Link) -> None:
        machine = link.machine and self._stored_machine(link.machine)
        with self._database.write() as db:
            own = db.execute("SELECT position, body FROM links WHERE agent_id = ?", (link.agent_id,)).fetchall()
            dropped = [(position,) for position, body in own if self._link(body).repeats(link)]
            db.executemany("DELETE FROM links WHERE position = ?", dropped)
            left = "SELECT position, agent_id, machine FROM links WHERE session = ? AND harness = ? ORDER BY position"
            latest = [row for row in db.execute(left, (link.session, link.harness)) if row[2] == machine][-1:]
            db.executemany("UPDATE links SET is_replaced = 0 WHERE position = ?", [row[:1] for row in latest])
            mark_changed(db, {link.agent_id, *(row[1] for row in latest)})

    def links(self) -> list[Link]:
        return [self._link(body) for (body,) in self._fetch("SELECT body FROM links ORDER BY position")]

    def load(self, agent_ids: Collection[str] | None) -> list[StoredAgent]:
        if not self._database.exists() or (agent_ids is not None and not agent_ids):
            return []
        with self._one_reader(), self._database.read() as db:
            rows = rows_of(
                db,
                "SELECT position, agents.body, grants.body, used FROM agents JOIN grants ON agent_id = agents.id",
                agent_ids,
            )
            link_rows = rows_of(db, "SELECT position, agent_id, is_replaced, body FROM links", agent_ids)
            claim_rows = rows_of(
                db,
                "SELECT position, agent_id, harness, session, machine, since_ms, until_ms, made_by FROM claims",
                agent_ids,
            )
        links, claims = defaultdict(list), defaultdict(list)
        for agent_id, is_replaced, body in link_rows:
            if not is_replaced:
                links[agent_id].append(self._link(body))
        for agent_id, harness, session, machine, since_ms, until_ms, made_by in claim_rows:
            claims[agent_id].append(
                Claim(
                    agent_id=agent_id,
                    harness=harness,
                    session=session,
                    machine=self._named_machine(machine),
                    since=from_ms(since_ms),
                    until=None if until_ms == NEVER else from_ms(until_ms),
                    made_by=made_by,
                )
            )
        return [
            StoredAgent(
                record=(record := AgentRecord.model_validate_json(agent)),
                grant=Grant.model_validate_json(grant),
                uses=uses,
                links=tuple(links[record.id]),
                claims=tuple(claims[record.id]),
            )
            for agent, grant, uses in rows
        ]

    def live_since(self, instant: datetime) -> list[str]:
        return [id for (id,) in self._fetch(f"SELECT id FROM agents WHERE ends_ms {_AT_LEAST}", to_ms(instant))]

    def session_holders(self, harness: str, session: str, since: datetime | None) -> list[str]:
        query = (
            "SELECT agent_id FROM links WHERE session = ? AND is_replaced = 0 AND harness = ? "
            "UNION SELECT agent_id FROM claims WHERE session = ? AND harness = ? AND until_ms > ?"
        )
        return [id for (id,) in self._fetch(query, *(session, harness) * 2, to_ms(since) if since else -NEVER)]

    def changes(self, cursor: str | None) -> tuple[str, set[str] | None]:
        position, _, stamp = (cursor or "").partition(":")
        if position.isdecimal():
            query = f"SELECT position, stamp, agent_id FROM changes WHERE position {_AT_LEAST} ORDER BY position"
            rows = self._fetch(query, int(position))
            if rows and tuple(rows[0][:2]) == (int(position), stamp):
                return f"{rows[-1][0]}:{rows[-1][1]}", {agent_id for _, _, agent_id in rows[1:]}
        rows = self._fetch(LATEST_CURSOR)
        return rows[0][0] if rows else "", None

    def change_limits(self, agent_id: str, limits: Mapping[str, Any]) -> bool:
        now = self.now()
        with self._database.write() as db:
            grant = grant_of(db, agent_id)
            if grant is None or grant.revoked_at or ends_ms_of(db, agent_id) <= to_ms(now):
                return False
            replace_grant(db, grant, limits)
        return True

    def claim(self, claim: Claim) -> None:
        session = claim.session, claim.harness, self._stored_machine(claim.machine)
        with self._database.write() as db:
            end_claims_where(db, "session = ? AND harness = ? AND machine = ?", session, claim.since)
            db.execute(
                "INSERT INTO claims (session, harness, machine, agent_id, since_ms, until_ms, made_by) "
                "VALUES (?, ?, ?, ?, ?, ?, ?)",
                (
                    *session,
                    claim.agent_id,
                    to_ms(claim.since),
                    to_ms(claim.until) if claim.until else NEVER,
                    claim.made_by,
                ),
            )
            mark_changed(db, [claim.agent_id])

    def end_claims(self, agent_id: str, until: datetime) -> None:
        with self._database.write() as db:
            end_claims_where(db, "agent_id = ? AND until_ms = ?", (agent_id, NEVER), until)

    def reserve(self, reservation: Reservation, rooms: Mapping[str, Decimal]) -> list[Reservation]:
        now = self.now()
        with self._database.write() as db:
            db.execute("DELETE FROM reservations WHERE expires_ms <= ?", (to_ms(now),))
            rows = db.execute("SELECT body FROM reservations WHERE id <> ?", (reservation.id,))
            others = [Reservation.model_validate_json(body) for (body,) in rows]
            if reservation.fits(rooms, others):
                db.execute(
                    "INSERT INTO reservations VALUES (?, ?, ?) "
                    "ON CONFLICT (id) DO UPDATE SET expires_ms = excluded.expires_ms, body = excluded.body",
                    (reservation.id, to_ms(reservation.expires_at), reservation.model_dump_json()),
                )
        return others

    def unreserve(self, reservation_id: str) -> None:
        with self._database.write() as db:
            db.execute("DELETE FROM reservations WHERE id = ?", (reservation_id,))

    def _stored_machine(self, name: str) -> str:
        return _THIS_MACHINE if self._own_machine and name == self._own_machine() else name

    def _named_machine(self, stored: str) -> str:
        return self._own_machine() if self._own_machine and stored == _THIS_MACHINE else stored

    def _link(self, body: str) -> Link:
        link = Link.model_validate_json(body)
        return link if link.machine is None else link.model_copy(update={"machine": self._named_machine(link.machine)})
