"""Loads the gaps that have not been accepted, with the names and times of their sessions."""

from collections import defaultdict
from collections.abc import Iterable

from msgspec.structs import replace

from agentcode_usage.base.database import Connection
from agentcode_usage.base.errors import StoreError
from agentcode_usage.history.ledger.decisions import Acceptance, load_decisions
from agentcode_usage.history.ledger.schema import LAST_MS, STORE, Damage, SessionEntry, StoredGap
from agentcode_usage.history.ledger.tables import load_bodies

_LONGEST_REQUEST_MS = 60 * 60 * 1000


def open_gaps(db: Connection, gaps: Iterable[StoredGap]) -> list[StoredGap]:
    gaps = sorted(gaps, key=lambda gap: gap.is_imported)
    if not gaps:
        return []
    acceptances: dict[str, list[Acceptance]] = defaultdict(list)  # by scope, and by wording
    for each in load_decisions(db).values():
        if isinstance(each, Acceptance):
            for key in {each.damage.scope, each.wording}:
                acceptances[key].append(each)
    found: list[tuple[StoredGap, list[Acceptance]]] = []
    ids = set[str]()
    for gap in gaps:
        earlier = acceptances[gap.extent.scope] + acceptances[gap.wording]
        if not any(each.covers(gap) for each in earlier) and not (gap.is_imported and gap.id in ids):
            ids.add(gap.id)
            found.append((gap, earlier))
    entries = load_bodies(db, "sessions", SessionEntry, {id for gap, _ in found for id in gap.sessions})
    return [_completed(gap, [entries[id] for id in gap.sessions if id in entries], earlier) for gap, earlier in found]


def server_gap(error: StoreError) -> StoredGap:
    """The gap that a fleet's server leaves while it is away."""
    return StoredGap(STORE, [str(error).removeprefix(f"{STORE}: ")])


def _accepts_blocks(accepted: Damage, damage: Damage) -> bool:
    """Whether all that may hide any number of requests was accepted, so that only single lines are new."""
    return damage.blocks is not None and accepted.blocks == damage.blocks and {*damage.notes} <= {*accepted.notes}


def _completed(gap: StoredGap, sessions: list[SessionEntry], earlier: list[Acceptance]) -> StoredGap:
    damage = gap.extent
    gap = replace(gap, session_names=sorted(session.id for session in sessions), requests=damage.requests)
    if damage.requests is not None:
        accepted = [each.damage.requests or 0 for each in earlier if each.damage.lines < damage.lines]
        gap.requests = max(damage.requests - max(accepted, default=0), min(damage.requests, 1))
    elif accepted := [each.damage.beside_blocks for each in earlier if _accepts_blocks(each.damage, damage)]:
        gap.requests = max(damage.beside_blocks - max(accepted), 1)
    if sessions and all(session.first < LAST_MS for session in sessions):
        gap.since = min(session.first for session in sessions)
    # A file's modification time says little: the file may have been copied, or be a database of many sessions.
    is_within_sessions = gap.cause == "damage" and not damage.is_at_end
    if is_within_sessions and sessions and all(session.latest for session in sessions):
        latest = max(session.latest for session in sessions)
        gap.until = max(min(gap.until, latest + _LONGEST_REQUEST_MS), latest)
    return gap
