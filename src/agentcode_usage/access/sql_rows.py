"""Steps within one of `SqlStore`'s transactions: reading rows by id, and ending grants and claims."""

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from typing import Any

from agentcode_usage.access.model import Grant
from agentcode_usage.access.schema import NEVER, end_of, mark_changed
from agentcode_usage.base.database import Connection
from agentcode_usage.base.times import to_ms

_IDS_PER_QUERY = 500
_ENDS = "SELECT id, parent_id, ends_ms, (SELECT body FROM grants WHERE agent_id = agents.id) FROM agents"


def placeholders(values: Collection[object]) -> str:
    return ", ".join("?" * len(values)) or "NULL"


def _select(db: Connection, select: str, column: str, values: Collection[str]) -> list[Any]:
    """The rows that have one of these values in `column`."""
    ids = list(set(values))
    batches = (ids[start : start + _IDS_PER_QUERY] for start in range(0, len(ids), _IDS_PER_QUERY))
    return [
        row for batch in batches for row in db.execute(f"{select} WHERE {column} IN ({placeholders(batch)})", batch)
    ]


def rows_of(db: Connection, select: str, agent_ids: Collection[str] | None) -> list[Any]:
    """The rows of these agents, or of all, in the order of their first column and without it."""
    rows = db.execute(select).fetchall() if agent_ids is None else _select(db, select, "agent_id", agent_ids)
    return [row[1:] for row in sorted(rows)]


def ends_ms_of(db: Connection, agent_id: str | None) -> int:
    row = db.execute("SELECT ends_ms FROM agents WHERE id = ?", (agent_id,)).fetchone()
    return int(row[0]) if row else NEVER


def grant_of(db: Connection, agent_id: str) -> Grant | None:
    row = db.execute("SELECT body FROM grants WHERE agent_id = ?", (agent_id,)).fetchone()
    return Grant.model_validate_json(row[0]) if row else None


def replace_grant(db: Connection, grant: Grant, fields: Mapping[str, Any]) -> None:
    """Change these fields, and move the ends of the descendants with the agent's own."""
    changed = grant.model_copy(update=fields)
    db.execute("UPDATE grants SET body = ? WHERE id = ?", (changed.model_dump_json(), grant.id))
    moved = _move_ends(db, grant.agent_id) if changed.ends_at != grant.ends_at else {}
    mark_changed(db, {grant.agent_id, *moved})


def _move_ends(db: Connection, agent_id: str) -> dict[str, int]:
    """Bring `ends_ms` up to date, one generation at a time, and return the new values."""
    moved: dict[str, int] = {}
    generation = _select(db, _ENDS, "id", [agent_id])
    while generation:
        ends = {
            id: end
            for id, parent_id, former_end, body in generation
            if (end := end_of(body, moved.get(parent_id) or ends_ms_of(db, parent_id))) != former_end
        }
        db.executemany("UPDATE agents SET ends_ms = ? WHERE id = ?", [(end, id) for id, end in ends.items()])
        moved |= ends
        generation = _select(db, _ENDS, "parent_id", ends)
    return moved


def end_claims_where(db: Connection, test: str, values: Sequence[object], until: datetime) -> None:
    end = to_ms(until)
    later, values = f"{test} AND until_ms > ?", (*values, end)
    if losers := {id for (id,) in db.execute(f"SELECT agent_id FROM claims WHERE {later}", values)}:
        db.execute(f"DELETE FROM claims WHERE {later} AND since_ms >= ?", (*values, end))
        db.execute(f"UPDATE claims SET until_ms = ? WHERE {later}", (end, *values))
        mark_changed(db, losers)
