"""One agent's SQLite storage as Pi durable 1.6 writes it under Buzz, less the tables of tasks and submissions."""

import sqlite3

from msgspec import json

from agentcode_usage.demo.histories import pi
from agentcode_usage.demo.histories.database import insert, transaction
from agentcode_usage.demo.histories.session import Json, Session, Step

_AGENT_KEY = "5a" * 32
_ENTRY_KINDS = {"system": "pi.system", "user": "pi.user", "assistant": "pi.assistant", "toolResult": "pi.tool-result"}
_PLACES = 1
_SCHEMA = f"""
CREATE TABLE durable_schema (singleton INTEGER PRIMARY KEY, version INTEGER NOT NULL) STRICT;
INSERT INTO durable_schema VALUES (1, 2);
CREATE TABLE durable_metadata (singleton INTEGER PRIMARY KEY, next_id TEXT NOT NULL, next_seq INTEGER NOT NULL) STRICT;
INSERT INTO durable_metadata VALUES (1, '2', 2);
CREATE TABLE conversations (
    id INTEGER PRIMARY KEY, owner_conversation_id INTEGER, owner_task_id INTEGER, record TEXT NOT NULL
) STRICT;
CREATE TABLE entries (
    id INTEGER PRIMARY KEY, conversation_id INTEGER NOT NULL, head INTEGER, commit_seq INTEGER NOT NULL,
    record TEXT NOT NULL
) STRICT;
CREATE TABLE documents (
    id INTEGER PRIMARY KEY, kind TEXT NOT NULL, family INTEGER NOT NULL DEFAULT 0, key_value TEXT NOT NULL DEFAULT '""',
    scope_kind TEXT NOT NULL, owner_id INTEGER NOT NULL, created_at INTEGER NOT NULL, retired_at INTEGER,
    record TEXT NOT NULL
) STRICT;
CREATE TABLE document_revisions (
    document_id INTEGER NOT NULL, seq INTEGER NOT NULL, kind TEXT NOT NULL, version INTEGER NOT NULL DEFAULT 1,
    content TEXT NOT NULL, PRIMARY KEY (document_id, seq)
) STRICT;
CREATE INDEX conversations_by_owner_conversation ON conversations (owner_conversation_id, id);
CREATE INDEX entries_by_conversation ON entries (conversation_id, id DESC);
CREATE INDEX documents_by_address
    ON documents (kind, scope_kind, owner_id, family, key_value, created_at DESC, retired_at);
CREATE INDEX documents_by_scope_kind ON documents (scope_kind, owner_id, kind, id);
CREATE INDEX document_revisions_by_kind ON document_revisions (document_id, kind, seq DESC);
INSERT INTO documents (id, kind, scope_kind, owner_id, created_at, record) VALUES (
    {_PLACES}, '"buzz.places"', 'session', 0, 1, '{{"id":{_PLACES},"kind":"buzz.places","scope":{{"kind":"session"}}}}'
);
INSERT INTO document_revisions VALUES ({_PLACES}, 1, 'base', 1, '{{}}');
"""


class PiDurableSession(Session):
    """A conversation in a channel's thread. A fork copies nothing here, so it is a conversation like any other."""

    harness = "pi"

    def _begin(self) -> None:
        self.path = self.home / ".local/share/buzz/pi/agents" / f"{_AGENT_KEY}.sqlite"
        self._channel, self._thread = self.plan.project.rpartition("/")[2], self.dice.hex(64)
        with transaction(self.path, _SCHEMA) as connection:
            self.id: int = _commit(connection)[0]
            owner = self.parent.id if self.parent else None
            record = {"id": self.id, **({"owner": {"conversationId": owner}} if owner else {})}
            insert(connection, "conversations", id=self.id, owner_conversation_id=owner, record=record)
            self._usage_document = self._document(connection, "pi.usage", {"models": {}, "tools": {}})
            self._document(connection, "pi.agent", {"cwd": self.plan.project})
            if not owner:
                self._add_place(connection)
            identity = f"<identity>\nYou are Triage (pubkey {_AGENT_KEY}).\n</identity>"
            self._entry(connection, pi.system_message(self) | {"sections": {"instructions": identity}})

    def _write(self, steps: list[Step]) -> None:
        totals = {"models": {f"anthropic/{self.model}": pi.usage(self.totals, self.model)}, "tools": {}}
        with transaction(self.path, _SCHEMA) as connection:
            for step in steps:
                for message in pi.messages(self, step):
                    if step.prompt and message["role"] == "user" and not self.parent:
                        message["content"] = self._framed(step.prompt)
                    self._entry(connection, message)
            connection.execute(
                "UPDATE document_revisions SET seq = ?, content = ? WHERE document_id = ?",
                [_commit(connection)[1], json.encode(totals).decode(), self._usage_document],
            )

    def _framed(self, prompt: str) -> str:
        context = f"Scope: thread\nSession scope: thread\nChannel: {self._channel}\nThread root: {self._thread}"
        request = json.encode(prompt).decode()
        return f"<context>\n{context}\n</context>\n\n<buzz-event>\nRequest: {request}\n</buzz-event>"

    def _add_place(self, connection: sqlite3.Connection) -> None:
        context = {"channel": self._channel, "root": self._thread}
        place = {"conversation": self.id, "context": context, "seen": self.now // 1000}
        change = [["s", [f"{self._channel}/{self._thread}"], place]]
        _, seq = _commit(connection)
        insert(connection, "document_revisions", document_id=_PLACES, seq=seq, kind="delta", content=change)

    def _entry(self, connection: sqlite3.Connection, message: Json) -> None:
        id, seq = _commit(connection)
        record = {"model": [message], "kind": _ENTRY_KINDS[message["role"]], "id": id, "conversationId": self.id}
        insert(connection, "entries", id=id, conversation_id=self.id, commit_seq=seq, record=record)

    def _document(self, connection: sqlite3.Connection, kind: str, value: Json) -> int:
        id, seq = _commit(connection)
        record = {"id": id, "kind": kind, "scope": {"kind": "conversation", "conversationId": self.id}}
        address = {"kind": f'"{kind}"', "scope_kind": "conversation", "owner_id": self.id}
        insert(connection, "documents", id=id, **address, created_at=seq, record=record)
        insert(connection, "document_revisions", document_id=id, seq=seq, kind="base", content=value)
        return id


def _commit(connection: sqlite3.Connection) -> tuple[int, int]:
    """Take the storage's next record id and commit number."""
    advance = "UPDATE durable_metadata SET next_id = next_id + 1, next_seq = next_seq + 1"
    [(id, seq)] = connection.execute(f"{advance} RETURNING next_id - 1, next_seq - 1")
    return id, seq
