"""Reads `state.db`, which holds only sums: one for each session and, in newer versions, for each model and task."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from sqlite3 import Connection
from zlib import crc32

from msgspec import ValidationError, convert, msgpack

from agentcode_usage import AgentcodeError, DatabaseParser, Retraction, Session, from_ms, unknown_format
from agentcode_usage.plugins.hermes.messages import first_prompt, last_answer
from agentcode_usage.plugins.hermes.rows import COUNTS, RUN_SOURCE, ModelRow, Row, SessionRow, select


class Database(DatabaseParser):
    checksums: dict[str, int] = {}
    """By session, of its rows. Hermes changes them in place, and keeps no time of change."""

    def parse(self, db: Connection, path: Path) -> Iterator[Session]:
        tables = {name for (name,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}
        if "sessions" not in tables:
            if tables - {"schema_version"}:
                raise AgentcodeError(unknown_format("it has no table of Hermes sessions"))
            return
        sessions = {str(row["id"]): row for row in select(db, "sessions", SessionRow)}
        by_session: dict[str, list[Row]] = defaultdict(list)
        for row in select(db, "session_model_usage", ModelRow) if "session_model_usage" in tables else ():
            by_session[str(row["session_id"])].append(row)
        before, self.checksums = self.checksums, {}
        for id in sorted(sessions.keys() | by_session.keys()):
            family = _with_ancestors(id, sessions)
            self.checksums[id] = crc32(msgpack.encode((family, by_session[id])))
            if self.checksums[id] != before.get(id):
                yield _read_session(db, id, family, by_session[id])


def _with_ancestors(id: str, sessions: dict[str, Row]) -> list[Row]:
    found: dict[str, Row] = {}
    while id in sessions and id not in found:
        found[id] = sessions[id]
        id = str(sessions[id].get("parent_session_id"))
    return list(found.values())


def _read_session(db: Connection, id: str, family: list[Row], model_rows: list[Row]) -> Session:
    session, rows = Session(id), []
    for values in model_rows:
        try:
            rows.append(convert(values, ModelRow))
        except ValidationError as error:
            session.gaps.append(f"session {id}: one of its sums cannot be read: {error}")
    row = None
    try:
        row = convert(family[0], SessionRow) if family else None
    except ValidationError as error:
        session.gaps.append(f"session {id}: its row cannot be read: {error}")
    for each in rows:
        if row and each.last_seen == row.started_at:  # The upgrade dates a session that never ended by its start.
            later = (other.first_seen for other in rows if other.first_seen and other.first_seen > row.started_at)
            each.last_seen = last_answer(db, id, min(later, default=None)) or each.last_seen
        if seconds := each.last_seen or each.first_seen or (row and row.started_at):
            session.requests += each.sums(each.key, _instant(seconds))
        else:
            session.gaps.append(f"session {id}: one of its sums has no time")
    if row:
        _describe(session, row, family[1:])
        session.title = row.title or first_prompt(db, id)
        session.title_rank = int(bool(row.title))
        if not session.gaps:  # Otherwise the rest would count a damaged row again once that is repaired.
            _add_rest(db, session, row, [each for each in rows if not each.task])
    return session


def _describe(session: Session, row: SessionRow, ancestors: list[Row]) -> None:
    session.started_at = _instant(row.started_at)
    session.directory = row.cwd or next((str(each["cwd"]) for each in ancestors if each.get("cwd")), None)
    if not row.is_branch_of(ancestors[0] if ancestors else {}):
        session.parent = row.parent_session_id  # It is a subagent, or goes on where a compression ended its parent.
    entry = None if row.source == "subagent" else row.source
    if entry and entry.startswith(RUN_SOURCE):
        entry = None if session.parent else "cli"
    session.labels = {"branch": row.git_branch, "effort": row.effort, "entry": entry}


def _add_rest(db: Connection, session: Session, row: SessionRow, main_rows: list[ModelRow]) -> None:
    """What the session's counters hold beyond its rows: all that a version without those rows has added.

    An upgrade moves the rest into a new row. So its key has the number of rows, and the earlier keys are taken back.
    """
    session.retractions = [Retraction(key=(session.id, "rest", number)) for number in range(len(main_rows))]
    for name in (*COUNTS, "estimated_cost_usd", "actual_cost_usd"):
        if total := getattr(row, name):
            setattr(row, name, max(total - sum(getattr(each, name) or 0 for each in main_rows), 0))
    if main_rows:
        row.api_call_count = 0
    if row.has_spent:
        first_row = min((each.first_seen or 0 for each in main_rows), default=None)
        seconds = last_answer(db, session.id, first_row) or last_answer(db, session.id, None)
        session.requests += row.sums((session.id, "rest", len(main_rows)), _instant(seconds or row.started_at))


def _instant(seconds: float) -> datetime:
    return from_ms(seconds * 1000)
