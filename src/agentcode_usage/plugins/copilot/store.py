"""Reads `session-store.db`, which has a row for each request since version 1.0.69."""

import re
import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from itertools import pairwise
from pathlib import Path
from typing import Any

from msgspec import convert

from agentcode_usage import DatabaseParser, Request, Retraction, Session, decode_json, open_database
from agentcode_usage.plugins.copilot.shapes import CUSTOM, GITHUB, Context, Details, Event, Shutdown, Usage

_REQUIRED = "session_id, created_at, model, input_tokens, output_tokens, cache_read_tokens, cache_write_tokens"
_OPTIONAL = ("agent_id", "reasoning_effort", "total_nano_aiu", "request_multiplier")

_RUN_BOUNDARY = re.compile(rb'"type":\s*"session\.(?:start|resume|shutdown)"')
FIRST_WITH_ROWS, FIRST_WITH_RECORDS = (1, 0, 69), (1, 0, 102)


class Store(DatabaseParser):
    last_row: int = 0
    last_content: str = ""
    """The session and time of that row. If they have changed, the database was replaced."""

    def parse(self, db: sqlite3.Connection, path: Path) -> Iterator[Session]:
        if not (columns := _columns(db, "assistant_usage_events")):
            return
        if self._content_of_last_row(db) != self.last_content:
            self.last_row = 0
        optional = ", ".join(name if name in columns else "NULL" for name in _OPTIONAL)
        query = f"SELECT rowid, {optional}, {_REQUIRED} FROM assistant_usage_events WHERE rowid > ? ORDER BY rowid"
        requests: dict[str, dict[str | None, list[Request]]] = defaultdict(lambda: defaultdict(list))
        for row, agent, effort, credits, multiplier, session, time, *fields in db.execute(query, [self.last_row]):
            self.last_row = row
            try:
                request = _request(session, time, fields, effort, credits)
            except (ValueError, TypeError) as error:
                yield Session(str(session), gaps=[f"the request in row {row} cannot be read: {error}"])
            else:
                request.provider = GITHUB if credits is not None or multiplier else CUSTOM
                requests[str(session)][agent and str(agent)].append(request)
        self.last_content = self._content_of_last_row(db)
        for session, by_agent in requests.items():
            times = [request.at for each in by_agent.values() for request in each]
            retractions = list(_itemised_sums(path.parent / "session-state" / session / "events.jsonl", times))
            yield Session(session, by_agent.pop(None, []), retractions=retractions, **_facts(db, session))
            for agent, of_agent in by_agent.items():
                yield Session(subagent_id(session, agent or ""), of_agent, parent=session)

    def _content_of_last_row(self, db: sqlite3.Connection) -> str:
        query = "SELECT session_id, created_at FROM assistant_usage_events WHERE rowid = ?"
        return repr(db.execute(query, [self.last_row]).fetchone())


def subagent_id(session: str, agent: str) -> str:
    return f"{agent}@{session}"


def version_in(details: Details) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d{1,9}", details.copilot_version or "")[:3]))


def uncounted_key(session: str, first_line: str) -> tuple[str, ...]:
    """The key of the sum of unknown size that stands for a run until its rows are read."""
    return session, first_line, "uncounted"


def has_rows(log: Path, session: str | None, since: datetime, until: datetime) -> bool:
    """Whether the store of a log's home has a row of that time, of that session or, with None, of any."""
    query = "SELECT 1 FROM assistant_usage_events WHERE julianday(created_at) BETWEEN julianday(?) AND julianday(?)"
    values = [since.isoformat(), until.isoformat()]
    if session:
        query, values = f"{query} AND session_id = ?", [*values, session]
    for store in filter(Path.is_file, log.parent.parent.parent.glob("session-store*.db")):
        with open_database(store) as db:
            if _columns(db, "assistant_usage_events") and db.execute(query, values).fetchone():
                return True
    return False


def _columns(db: sqlite3.Connection, table: str) -> set[str]:
    return {name for (name,) in db.execute("SELECT name FROM pragma_table_info(?)", [table])}


def _request(session: str, time: str, fields: list[Any], effort: str | None, credits: float | None) -> Request:
    at = datetime.fromisoformat(time)
    at = at if at.tzinfo else at.replace(tzinfo=UTC)  # The column's default has no zone.
    names = ("model", "inputTokens", "outputTokens", "cacheReadTokens", "cacheWriteTokens")
    logged = dict(zip(names, fields, strict=True), reasoningEffort=effort, copilotUsage={"totalNanoAiu": credits})
    usage = convert(logged, Usage, strict=False)
    return usage.request((session, at, *usage.counts), at)


def _facts(db: sqlite3.Connection, session: str) -> dict[str, Any]:
    """These give no start, so that what the session's log says comes first."""
    if not {"id", "cwd", "branch", "summary"} <= _columns(db, "sessions"):
        return {}
    row = db.execute("SELECT cwd, branch, summary FROM sessions WHERE id = ?", [session]).fetchone()
    directory, branch, summary = (text if isinstance(text, str) else None for text in row or [None] * 3)
    return {"directory": directory, "title": summary, "labels": {"branch": Context(branch=branch).branch}}


def _itemised_sums(log: Path, times: list[datetime]) -> Iterator[Retraction]:
    """Where a log was read before its rows arrived, as in a folder that is synced, its runs were counted as sums."""
    for first, last in pairwise(_run_boundaries(log)):
        if any(first.timestamp <= at <= last.timestamp for at in times):
            yield Retraction(key=uncounted_key(log.parent.name, first.id))
            if last.type == "session.shutdown":
                with suppress(ValueError):
                    shutdown = decode_json(bytes(last.data), Shutdown)
                    if shutdown.accounting_snapshot is None:
                        yield from (Retraction(key=(last.id, model)) for model in shutdown.model_metrics)


def _run_boundaries(log: Path) -> Iterator[Event]:
    """The last line ends the last run. There are none in a log that has had usage records from its start."""
    if not log.is_file():
        return
    with suppress(OSError), log.open("rb") as lines:  # The log's own parser reports what cannot be read.
        last = b""
        for line in lines:
            last = line if line.endswith(b"\n") else last
            if not _RUN_BOUNDARY.search(line, 0, 200):
                continue
            with suppress(ValueError):
                event = decode_json(line, Event)
                if version_in(decode_json(bytes(event.data), Details)) >= FIRST_WITH_RECORDS:
                    return
                if event.type != "session.resume" or not event.agent_id:
                    yield event
        with suppress(ValueError):
            yield decode_json(last, Event)
