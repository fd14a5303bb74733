"""Pi's messages, as the Pi CLI 1.11 logs them and as Pi durable 1.6 stores them under Buzz."""

from collections.abc import Iterator

from msgspec import json

from agentcode_usage.demo.histories.session import DatabaseSession, Json, LogSession, Session, Step, Totals, iso

_AGENT_KEY = "5a" * 32
_ENTRY_KINDS = {"system": "pi.system", "user": "pi.user", "assistant": "pi.assistant", "toolResult": "pi.tool-result"}
_PLACES = 1
# Pi durable's tables of tasks and submissions are left out.
_SCHEMA = f"""
CREATE TABLE durable_schema (singleton INTEGER PRIMARY KEY, version INTEGER NOT NULL);
INSERT INTO durable_schema VALUES (1, 2);
CREATE TABLE durable_metadata (singleton INTEGER PRIMARY KEY, next_id TEXT NOT NULL, next_seq INTEGER NOT NULL);
INSERT INTO durable_metadata VALUES (1, '2', 2);
CREATE TABLE conversations (
    id INTEGER PRIMARY KEY, owner_conversation_id INTEGER, owner_task_id INTEGER, record TEXT NOT NULL
);
CREATE TABLE entries (
    id INTEGER PRIMARY KEY, conversation_id INTEGER NOT NULL, head INTEGER, commit_seq INTEGER NOT NULL,
    record TEXT NOT NULL
);
CREATE TABLE documents (
    id INTEGER PRIMARY KEY, kind TEXT NOT NULL, family INTEGER NOT NULL DEFAULT 0, key_value TEXT NOT NULL DEFAULT '""',
    scope_kind TEXT NOT NULL, owner_id INTEGER NOT NULL, created_at INTEGER NOT NULL, retired_at INTEGER,
    record TEXT NOT NULL
);
CREATE TABLE document_revisions (
    document_id INTEGER NOT NULL, seq INTEGER NOT NULL, kind TEXT NOT NULL, version INTEGER NOT NULL DEFAULT 1,
    content TEXT NOT NULL, PRIMARY KEY (document_id, seq)
);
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


class PiSession(LogSession):
    harness = "pi"

    def _begin(self) -> None:
        at, name = iso(self.now), self.dice.uuid(self.now)
        folder = self.home / ".pi/agent/sessions" / f"-{self.plan.project.replace('/', '-')}--"
        self.path = folder / f"{at.replace(':', '-').replace('.', '-')}_{name}.jsonl"
        self._leaf: str | None = self.origin._leaf if self.origin else None
        header = {"type": "session", "version": 3, "id": name, "timestamp": at, "cwd": self.plan.project}
        if self.origin:
            self._log([header | {"parentSession": str(self.origin.path)}])
            self._log(self.origin._logged()[1:])
        else:
            self._log([header, self._entry(self.now, "message", message=_system_message(self))])
        self._log([self._entry(self.now, "model_change", provider="anthropic", modelId=self.model)])

    def _lines(self, step: Step) -> Iterator[Json]:
        for message in _messages(self, step):
            yield self._entry(message["timestamp"] + 30, "message", message=message)

    def _entry(self, at: int, kind: str, **fields: object) -> Json:
        previous, self._leaf = self._leaf, self.dice.hex(8)
        return {"type": kind, "id": self._leaf, "parentId": previous, "timestamp": iso(at), **fields}


class PiDurableSession(DatabaseSession):
    """A conversation in a channel's thread. A fork copies nothing here, so it is a conversation like any other."""

    harness = "pi"
    path_in_home = f".local/share/buzz/pi/agents/{_AGENT_KEY}.sqlite"
    schema = _SCHEMA

    def _begin(self) -> None:
        self._channel, self._thread = self.plan.project.rpartition("/")[2], self.dice.hex(64)
        self.id: int = self._commit()[0]
        owner = self.parent.id if self.parent else None
        record = {"id": self.id, **({"owner": {"conversationId": owner}} if owner else {})}
        self._insert("conversations", id=self.id, owner_conversation_id=owner, record=record)
        self._usage_document = self._document("pi.usage", {"models": {}, "tools": {}})
        self._document("pi.agent", {"cwd": self.plan.project})
        if not owner:
            self._add_place()
        identity = f"<identity>\nYou are Triage (pubkey {_AGENT_KEY}).\n</identity>"
        self._entry(_system_message(self) | {"sections": {"instructions": identity}})

    def _write(self, steps: list[Step]) -> None:
        totals = {"models": {f"anthropic/{self.model}": _usage(self.totals, self.model)}, "tools": {}}
        for step in steps:
            for message in _messages(self, step):
                if step.prompt and message["role"] == "user" and not self.parent:
                    message["content"] = self._framed(step.prompt)
                self._entry(message)
        self._db.execute(
            "UPDATE document_revisions SET seq = ?, content = ? WHERE document_id = ?",
            [self._commit()[1], json.encode(totals).decode(), self._usage_document],
        )

    def _framed(self, prompt: str) -> str:
        context = f"Scope: thread\nSession scope: thread\nChannel: {self._channel}\nThread root: {self._thread}"
        request = json.encode(prompt).decode()
        return f"<context>\n{context}\n</context>\n\n<buzz-event>\nRequest: {request}\n</buzz-event>"

    def _add_place(self) -> None:
        context = {"channel": self._channel, "root": self._thread}
        place = {"conversation": self.id, "context": context, "seen": self.now // 1000}
        change = [["s", [f"{self._channel}/{self._thread}"], place]]
        _, seq = self._commit()
        self._insert("document_revisions", document_id=_PLACES, seq=seq, kind="delta", content=change)

    def _entry(self, message: Json) -> None:
        id, seq = self._commit()
        record = {"model": [message], "kind": _ENTRY_KINDS[message["role"]], "id": id, "conversationId": self.id}
        self._insert("entries", id=id, conversation_id=self.id, commit_seq=seq, record=record)

    def _document(self, kind: str, value: Json) -> int:
        id, seq = self._commit()
        record = {"id": id, "kind": kind, "scope": {"kind": "conversation", "conversationId": self.id}}
        address = {"kind": f'"{kind}"', "scope_kind": "conversation", "owner_id": self.id}
        self._insert("documents", id=id, **address, created_at=seq, record=record)
        self._insert("document_revisions", document_id=id, seq=seq, kind="base", content=value)
        return id

    def _commit(self) -> tuple[int, int]:
        """Take the storage's next record id and commit number."""
        self._db.execute("UPDATE durable_metadata SET next_id = next_id + 1, next_seq = next_seq + 1")
        [(id, seq)] = self._db.execute("SELECT next_id - 1, next_seq - 1 FROM durable_metadata")
        return id, seq


def _system_message(session: Session) -> Json:
    sections = {"preamble": session.dice.prose(session.plan.instructions // 2)}
    return {"role": "system", "content": "", "sections": sections, "timestamp": session.now}


def _messages(session: Session, step: Step) -> Iterator[Json]:
    dice = session.dice
    call = f"toolu_{dice.token(20)}"
    if step.prompt:
        yield {"role": "user", "content": [{"type": "text", "text": step.prompt}], "timestamp": step.at - 100}
    content: list[Json] = [{"type": "text", "text": step.answer}]
    if step.result:
        content.append({"type": "toolCall", "id": call, "name": "read", "arguments": {"path": f"{dice.hex(6)}.py"}})
    yield {
        "role": "assistant",
        "content": content,
        "api": "anthropic-messages",
        "provider": "anthropic",
        "model": session.model,
        "usage": _usage(step.usage, session.model),
        "stopReason": "toolUse" if step.result else "stop",
        "timestamp": step.at,
        "responseId": f"msg_01{dice.token(22)}",
    }
    if step.result:
        yield {
            "role": "toolResult",
            "toolCallId": call,
            "toolName": "read",
            "content": [{"type": "text", "text": step.result}],
            "isError": False,
            "timestamp": step.at + 900,
        }


def _usage(counts: Totals, model: str) -> Json:
    names, costs = ("input", "output", "cacheRead", "cacheWrite"), counts.costs(model).values()
    return {
        **dict(zip(names, (counts.input, counts.output, counts.cache_read, counts.cache_write), strict=True)),
        "totalTokens": counts.prompt + counts.output,
        "cost": {**dict(zip(names, costs, strict=True)), "total": sum(costs), "totalFromProvider": False},
        "cacheWrite1h": 0,
    }
