"""The session database as goose 1.52 writes it, less the columns and tables that no reader of usage needs."""

from agentcode_usage.demo.histories.session import DatabaseSession, Json, Step, Totals, iso

_COUNTS = ("input_tokens", "output_tokens", "total_tokens", "cache_read_tokens", "cache_write_tokens")
_COLUMNS = ", ".join(f"{count} INTEGER" for count in _COUNTS)
_SUM_COLUMNS = ", ".join(f"accumulated_{count} INTEGER" for count in _COUNTS)
_SCHEMA = f"""
CREATE TABLE schema_version (version INTEGER PRIMARY KEY, applied_at TIMESTAMP);
INSERT INTO schema_version VALUES (16, '2020-01-01 00:00:00');
CREATE TABLE sessions (
    id TEXT PRIMARY KEY, name TEXT NOT NULL, description TEXT NOT NULL DEFAULT '', user_set_name BOOLEAN DEFAULT FALSE,
    session_type TEXT NOT NULL, working_dir TEXT NOT NULL, created_at TIMESTAMP, updated_at TIMESTAMP,
    {_COLUMNS}, {_SUM_COLUMNS}, accumulated_cost REAL,
    provider_name TEXT, model_config_json TEXT, archived_at TIMESTAMP, project_id TEXT, parent_session_id TEXT
);
CREATE TABLE messages (
    id INTEGER PRIMARY KEY AUTOINCREMENT, message_id TEXT, session_id TEXT NOT NULL, role TEXT NOT NULL,
    content_json TEXT NOT NULL, created_timestamp INTEGER NOT NULL, timestamp TIMESTAMP, tokens INTEGER,
    metadata_json TEXT
);
CREATE TABLE usage_ledger (
    id INTEGER PRIMARY KEY AUTOINCREMENT, session_id TEXT NOT NULL, created_timestamp INTEGER NOT NULL, model TEXT,
    {_COLUMNS}, cost REAL, cost_source TEXT, is_compaction INTEGER DEFAULT 0
);
CREATE INDEX idx_messages_session ON messages (session_id);
CREATE INDEX idx_messages_timestamp ON messages (timestamp);
CREATE INDEX idx_messages_message_id ON messages (message_id);
CREATE INDEX idx_messages_session_created ON messages (session_id, created_timestamp, id);
CREATE INDEX idx_sessions_updated ON sessions (updated_at DESC);
CREATE INDEX idx_sessions_parent ON sessions (parent_session_id);
CREATE INDEX idx_usage_ledger_session ON usage_ledger (session_id);
"""
_REPLAY = """
INSERT INTO messages (session_id, message_id, role, content_json, created_timestamp, timestamp, metadata_json)
SELECT ?, message_id, role, content_json, created_timestamp, ?, metadata_json FROM messages WHERE session_id = ?
"""


class GooseSession(DatabaseSession):
    harness = "goose"
    path_in_home = ".local/share/goose/sessions/sessions.db"
    schema = _SCHEMA

    def _begin(self) -> None:
        at, day = _stamp(self.now), iso(self.now)[:10].replace("-", "")
        [earlier] = self._db.execute("SELECT count(*) FROM sessions WHERE id GLOB ?", [f"{day}_*"]).fetchone()
        self.id: str = f"{day}_{earlier + 1}"
        self._insert(
            "sessions",
            id=self.id,
            name="Delegated task" if self.parent else self.plan.title,
            session_type="sub_agent" if self.parent else "user",
            working_dir=self.plan.project,
            created_at=at,
            updated_at=at,
            provider_name="anthropic",
            model_config_json={"model_name": self.model},
            parent_session_id=self.parent.id if self.parent else None,
        )
        if self.origin:
            self._db.execute(_REPLAY, [self.id, at, self.origin.id])

    def _write(self, steps: list[Step]) -> None:
        sums = {f"accumulated_{column}": value for column, value in self._columns(self.totals).items()}
        changes = {**sums, "updated_at": _stamp(self.now)}
        for step in steps:
            self._request(step)
        assignments = ", ".join(f"{column} = ?" for column in changes)
        self._db.execute(f"UPDATE sessions SET {assignments} WHERE id = ?", [*changes.values(), self.id])

    def _request(self, step: Step) -> None:
        columns, call = self._columns(step.usage), f"toolu_{self.dice.hex(20)}"
        if step.prompt:
            self._message(step.at, "user", [{"type": "text", "text": step.prompt}])

        content: list[Json] = [{"type": "text", "text": step.answer}]
        if step.result:
            shell = {"name": "shell", "arguments": {"command": f"cat {call[-6:]}.py"}}
            content.append({"type": "toolRequest", "id": call, "toolCall": {"status": "success", "value": shell}})
        names = ("inputTokens", "outputTokens", "totalTokens", "cacheReadTokens", "cacheWriteTokens", "cost")
        usage = {**dict(zip(names, columns.values(), strict=True)), "costSource": "estimated"}
        inference = {"provider": "anthropic", "requestedModel": self.model}
        self._message(step.at, "assistant", content, inference=inference, usage=usage)
        row = {"session_id": self.id, "created_timestamp": step.at // 1000, "model": self.model, **columns}
        self._insert("usage_ledger", **row, cost_source="estimated")

        if step.result:
            value = {"content": [{"type": "text", "text": step.result}], "structuredContent": {"stdout": step.result}}
            response = {"type": "toolResponse", "id": call, "toolResult": {"status": "success", "value": value}}
            self._message(step.at, "user", [response])

    def _message(self, at: int, role: str, content: list[Json], **more: Json) -> None:
        self._insert(
            "messages",
            message_id=f"msg_{self.dice.uuid()}",
            session_id=self.id,
            role=role,
            content_json=content,
            created_timestamp=at // 1000,
            timestamp=_stamp(at),
            metadata_json={"userVisible": True, "agentVisible": True, **more},
        )

    def _columns(self, usage: Totals) -> dict[str, float]:
        counts = usage.prompt, usage.output, usage.prompt + usage.output, usage.cache_read, usage.cache_write
        return dict(zip(_COUNTS, counts, strict=True), cost=sum(usage.costs(self.model).values()))


def _stamp(at: int) -> str:
    return iso(at)[:19].replace("T", " ")
