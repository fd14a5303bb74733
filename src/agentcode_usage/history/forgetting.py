"""Works out the decisions that make a ledger forget a session."""

from datetime import datetime

from agentcode_usage.base.database import Connection
from agentcode_usage.base.errors import InputError
from agentcode_usage.base.text import printable
from agentcode_usage.base.times import from_ms, to_ms
from agentcode_usage.history.ledger.decisions import Forgetting, SumSoFar
from agentcode_usage.history.ledger.schema import AT, GROUP, ID, Profile, Record, SessionEntry, identify, printed_id
from agentcode_usage.history.ledger.tables import among, literal_list, load_bodies, load_groups
from agentcode_usage.history.reports.session_ids import SessionIds

_SUGGESTIONS = 3


def find_family(db: Connection, session: str, harness: str | None) -> dict[int, SessionEntry]:
    """The session with this id, and its subagents."""
    entries = load_bodies(db, "sessions", SessionEntry)
    parents = {id: identify(entry.harness, parent) for id, entry in entries.items() if (parent := entry.fact("parent"))}
    # Reports also show a parent whose own log was never read.
    known = {(entry.harness, name) for entry in entries.values() for name in (entry.id, entry.fact("parent")) if name}
    session = _whole_id(db, session, {name for owner, name in known if harness in (owner, None)})
    harnesses = sorted(owner for owner, name in known if name == session and harness in (owner, None))
    if len(harnesses) > 1:
        raise InputError(f"{' and '.join(harnesses)} each have a session {session}; choose one with --harness")
    if not harnesses:
        fitting = sorted((len(name), name, owner) for owner, name in known if session.lower() in name.lower())
        near = " or ".join(f"{name} ({owner})" for _, name, owner in fitting[:_SUGGESTIONS])
        advice = f"did you mean {near}?" if session and near else "`agentcode-usage report --by session` lists the ids"
        raise InputError(printable(f"there is no session {session!r}{f' of {harness}' if harness else ''}; {advice}"))
    top = identify(harnesses[0], session)
    family = {top: entries.get(top) or SessionEntry(harnesses[0], session)}
    while children := {id: entries[id] for id, parent in parents.items() if parent in family and id not in family}:
        family |= children
    return family


def _whole_id(db: Connection, given: str, known: set[str]) -> str:
    """Forgetting cannot be undone, so the start of an id must be at least as long as tables show it."""
    if given in known:
        return given
    short = SessionIds(db).shorten(id for id in known if id.startswith(given))
    fitting = [id for id, start in short.items() if given.startswith(start)]
    return fitting[0] if len(fitting) == 1 else given


def forget_requests(db: Connection, family: dict[int, SessionEntry], now: datetime) -> tuple[list[Forgetting], int]:
    """The decisions that forget all that the ledger has of these sessions, and how many records that is."""
    profiles = load_bodies(db, "profiles", Profile)
    groups = load_groups(db, [id for (id,) in among(db, "SELECT id FROM record_groups WHERE session IN", family)])
    shown = [id for id, group in groups.items() if not profiles[group.profile].is_forgotten]
    by_session: dict[int, list[Record]] = {id: [] for id in family}
    for record in db.execute(f"SELECT * FROM records WHERE group_id IN {literal_list(shown)} ORDER BY id"):
        by_session[groups[record[GROUP]].session].append(record)
    decisions = []
    for id, records in by_session.items():
        # The end is the session's last activity and not the present, so that a late log entry is never hidden.
        times = [family[id].latest, *(record[AT] for record in records)]
        until = max((time for time in times if time <= to_ms(now)), default=0)
        ahead = [printed_id(record[ID]) for record in records if record[AT] > until]
        sums = [record for record in records if profiles[groups[record[GROUP]].profile].is_sum]
        so_far = [SumSoFar(printed_id(record[ID]), *record[AT:]) for record in sums]
        if records or not family[id].is_forgotten:
            decisions.append(Forgetting(printed_id(id), from_ms(until), ahead, so_far))
    return decisions, sum(map(len, by_session.values()))
