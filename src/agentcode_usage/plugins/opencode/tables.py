"""Queries of OpenCode's database that serve both versions. A database that was upgraded has the tables of both."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from sqlite3 import Connection
from typing import Any

from msgspec import Struct

from agentcode_usage import AgentcodeError, Session, from_ms, unknown_format
from agentcode_usage.plugins.opencode.messages import PROMPT_TITLE, STORED_TITLE, real_title, repository, typed_text

ROWS_AT_ONCE = 500
DATA = "CAST(coalesce(data, '') AS BLOB)"


class Tables:
    def __init__(self, db: Connection) -> None:
        self.db = db
        self.names = {name for (name,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}
        self.has_version_1 = self.names >= {"session", "message"}
        self.has_version_2 = self.names >= {"session_v2", "session_message"}
        if self.names and not (self.has_version_1 or self.has_version_2):
            raise AgentcodeError(unknown_format("it has no tables of OpenCode sessions and messages"))
        self.of_sessions = [table for table in ("session", "session_v2") if table in self.names]
        worktree = "(SELECT worktree FROM project WHERE project.id = project_id)" if "project" in self.names else "NULL"
        texts = ", ".join(f"CAST({column} AS TEXT)" for column in ("title", "directory", "parent_id", worktree))
        rows = (f"SELECT time_created, time_updated, {texts} FROM {table} WHERE id = :id" for table in self.of_sessions)
        self._latest_row = f"{' UNION ALL '.join(rows)} ORDER BY 2 DESC"

    def session(self, id: str) -> Session:
        """The session without its requests. Undo deletes messages, so it may lack some that were read earlier."""
        session = Session(str(id), may_lack_requests=True)
        if row := self.db.execute(self._latest_row, {"id": id}).fetchone():
            created, updated, title, session.directory, session.parent, worktree = row
            session.project = repository(worktree)
            session.title, session.title_rank = real_title(title), STORED_TITLE
            if not session.title:
                session.title, session.title_rank = self._first_prompt(id), PROMPT_TITLE
            try:
                session.started_at, session.last_at = from_ms(created), from_ms(updated)
            except (TypeError, OverflowError):
                session.gaps.append(f"session {id}: its times are impossible")
        return session

    def parts_with_counts(self, messages: Iterable[str]) -> dict[str, list[bytes]]:
        """By message, the parts with a key such as `tokens`, `inputTokens` or `usage`, except for tool calls."""
        parts: dict[str, list[bytes]] = defaultdict(list)
        if "part" in self.names and (ids := list(messages)):
            sql = f"""SELECT message_id, {DATA} FROM part WHERE message_id IN ({", ".join("?" * len(ids))})
                AND data NOT GLOB '{{"type":"tool",*' AND (instr(data, 'okens"') OR instr(data, '"usage"'))
                ORDER BY message_id, id"""
            for id, data in self.db.execute(sql, ids):
                parts[id].append(data)
        return parts

    def _first_prompt(self, id: str) -> str | None:
        if self.has_version_1 and "part" in self.names:
            first = "SELECT id FROM message WHERE session_id = ? ORDER BY time_created, id LIMIT 1"
            parts = self.db.execute(f"SELECT {DATA} FROM part WHERE message_id = ({first}) ORDER BY id", [id])
            if text := typed_text(data for (data,) in parts):
                return text
        if "session_message" not in self.names:
            return None
        sql = """SELECT CAST(json_extract(data, '$.text') AS TEXT) FROM session_message
            WHERE session_id = ? AND type = 'user' AND json_valid(data) ORDER BY seq LIMIT 1"""
        return next((text for (text,) in self.db.execute(sql, [id])), None)


class Progress(Struct):
    """How far a table of messages was read.

    No index covers the time at which a message changed, so new rows are found by number, and open ones are remembered.
    """

    checkpoints: list[tuple[int, str]] = []
    """The last row and some earlier ones. A deletion frees row numbers, so reading resumes at one that is unchanged."""
    unfinished: list[int] = []
    """The reader adds the rows that it wants to be given again."""

    def last_row(self, db: Connection, table: str) -> int:
        return next((row for row, content in self.checkpoints if _checkpoint(db, table, row) == (row, content)), 0)

    def new_rows(self, db: Connection, table: str, columns: str) -> Iterator[list[Any]]:
        """The row number, session, id and `columns` of each new or unfinished row, in lists of bounded length."""
        last = self.last_row(db, table)
        reopened, self.unfinished = ", ".join(str(row) for row in self.unfinished if row <= last), []
        select = f"SELECT rowid, session_id, id, {columns} FROM {table} WHERE"
        cursor = db.execute(f"{select} rowid IN ({reopened}) UNION ALL {select} rowid > ?", [last])
        while rows := cursor.fetchmany(ROWS_AT_ONCE):
            yield rows
        end = db.execute(f"SELECT coalesce(max(rowid), 0) FROM {table}").fetchone()[0]
        self.checkpoints = list(filter(None, (_checkpoint(db, table, end - back) for back in (0, 16, 256, 4096))))


def _checkpoint(db: Connection, table: str, row: int) -> tuple[int, str] | None:
    sql = f"SELECT rowid, printf('%s %s', id, time_updated) FROM {table} WHERE rowid <= ? ORDER BY rowid DESC LIMIT 1"
    return next(db.execute(sql, [row]), None)
