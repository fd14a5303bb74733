"""Reads what is new in OpenCode's database."""

import time
from collections.abc import Iterator
from pathlib import Path
from sqlite3 import Connection
from typing import ClassVar, Self

from msgspec import field

from agentcode_usage import DatabaseParser, Session
from agentcode_usage.plugins.opencode.messages import Message, check_parts, read_message
from agentcode_usage.plugins.opencode.tables import DATA, Progress, Tables
from agentcode_usage.plugins.opencode.version_2 import Listed, Totals, is_in_version_1, read_row


class Database(DatabaseParser):
    message_shape: ClassVar[type[Message]] = Message

    version_1: Progress = field(default_factory=Progress)
    version_2: Progress = field(default_factory=Progress)
    listed: dict[str, Listed] = {}
    last_update: int = 0

    def restarted(self) -> Self:
        return type(self)(listed=self.listed)  # The rows of an undone turn cannot be read again.

    def parse(self, db: Connection, path: Path) -> Iterator[Session]:
        tables = Tables(db)
        messages = {"message": self.version_1, "session_message": self.version_2}
        if not any(progress.last_row(db, table) for table, progress in messages.items() if table in tables.names):
            self.last_update = 0  # The file is new, or was replaced.
        if tables.has_version_1:
            yield from self._read_version_1(tables)
        if "session_message" in tables.names:
            yield from self._read_version_2(tables)
        if tables.has_version_2:
            yield from Totals(tables, self.listed).sums()
        newest = 0
        for table in tables.of_sessions:
            changed = f"SELECT id, CAST(time_updated AS INTEGER) AS at FROM {table} WHERE at >= ?"
            for id, updated in db.execute(changed, [self.last_update]):
                newest = max(newest, updated)
                yield tables.session(id)
        # A time in the future would hide every change until then.
        self.last_update = min(newest or self.last_update, int(time.time() * 1000))

    def _read_version_1(self, tables: Tables) -> Iterator[Session]:
        for rows in self.version_1.new_rows(tables.db, "message", DATA):
            sessions = {id: tables.session(id) for id in {row[1] for row in rows}}
            parts = tables.parts_with_counts(row[2] for row in rows)
            for row, session, id, data in rows:
                try:
                    message = read_message(data, self.message_shape)
                    if message.role == "assistant" and not message.is_finished:
                        self.version_1.unfinished.append(row)
                    sessions[session].requests += message.requests(
                        parts[id], is_subagent=bool(sessions[session].parent)
                    )
                    check_parts(parts[id])
                except ValueError as error:
                    sessions[session].gaps.append(f"message {id}: {error}")
            yield from sessions.values()

    def _read_version_2(self, tables: Tables) -> Iterator[Session]:
        columns = f"type, CASE WHEN {is_in_version_1(tables)} THEN NULL ELSE {DATA} END"
        for rows in self.version_2.new_rows(tables.db, "session_message", columns):
            sessions = {id: tables.session(id) for id in {row[1] for row in rows}}
            for row, session, id, type, data in rows:
                try:
                    if data is not None and (answer := read_row(type, data)):
                        if not answer.is_finished:
                            self.version_2.unfinished.append(row)
                        sessions[session].requests += answer.requests(is_subagent=bool(sessions[session].parent))
                except ValueError as error:
                    sessions[session].gaps.append(f"row {id} of session_message: {error}")
            yield from sessions.values()
