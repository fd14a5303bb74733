"""Reads Pi durable's JSONL storage: the commits in `main.jsonl`, and the documents' files beside it."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

from msgspec import Raw, Struct, field

from agentcode_pi.durable.storage import KINDS, Record, Reference, Revision, Storage, replay
from agentcode_usage import AgentcodeError, Lines, LogParser, Session, decode_json, holds_usage, unknown_format

_WRITES = ("entry", "conversation", "document", "task", "submission")


class Document(Struct, gc=False):
    id: int
    kind: str
    scope: Reference


class Write(Struct, gc=False):
    type: str
    id: int = 0
    value: Raw = Raw(b"null")
    record: Document | None = None


class Commit(Struct, gc=False):
    format: Literal[1]
    seq: int
    writes: list[Write]


class Content(Struct):
    kind: Literal["base", "delta"]
    value: Any = None
    ops: Any = None


class Payload(Struct):
    content: Content


class DocumentLine(Struct):
    format: Literal[1]
    seq: int
    payload: Payload


class CommitLog(LogParser):
    storage: Storage = field(default_factory=Storage)
    commit: int = 0
    documents: dict[int, tuple[str, int]] = {}
    """The kind and the conversation of each document that matters."""
    changed: dict[int, int] = {}
    """The documents still to be read, with the commit that last changed each."""

    def parse(self, lines: Lines) -> Iterator[Session]:
        for commit in lines.decode(Commit):
            if commit.seq <= self.commit:
                lines.reject(f"commit {commit.seq} out of order")
                continue
            if commit.seq > self.commit + 1:
                self._lose_entries(self.commit + 1)
            self.commit = commit.seq
            for write in commit.writes:
                try:
                    self._read_write(write)
                except ValueError as error:
                    lines.reject(f"a commit with a damaged {write.type}: {error}")
                    self._lose_entries(commit.seq)
        return self.storage.take_sessions()

    def _lose_entries(self, commit: int) -> None:
        for id in self.storage.conversations:
            self.storage.lose_entry(id, commit)

    def _read_write(self, write: Write) -> None:
        document = write.record
        if write.type == "entry":
            self.storage.add_entry(bytes(write.value))
        elif write.type == "conversation":
            self.storage.add_conversation(decode_json(bytes(write.value), Record))
        elif write.type == "document.create" and document and document.kind in KINDS:
            self.documents[document.id] = document.kind, document.scope.conversation_id or 0
            self.changed[document.id] = self.commit
        elif write.type == "document.change" and write.id in self.documents:
            self.changed[write.id] = self.commit
        elif write.type == "document.retire":
            self.documents.pop(write.id, None)
            self.changed.pop(write.id, None)
        elif write.type.partition(".")[0] not in _WRITES and holds_usage(bytes(write.value)):
            raise ValueError(unknown_format("its type is unknown, and it holds token counts"))

    def finish(self, path: Path) -> Iterator[Session]:
        """Raises for a document that is behind the commits, so that each scan tries it until it has caught up."""
        faults = []
        for id in list(self.changed):
            file = path.with_name(f"doc-{id}.jsonl")
            try:
                self._read_document(id, file)
            except (OSError, ValueError) as error:
                faults.append(f"{file.name} cannot be read: {getattr(error, 'strerror', error)}")
        yield from self.storage.take_sessions()
        if faults:
            raise AgentcodeError(faults[0])

    def _read_document(self, id: int, file: Path) -> None:
        if file.exists() and not file.is_file():  # opening a pipe could wait for ever
            raise ValueError("not a regular file")
        revisions: list[Revision] = []
        commit = 0
        for raw in filter(bytes.strip, file.read_bytes().splitlines(keepends=True)):
            try:
                line = decode_json(raw, DocumentLine)
            except ValueError:
                if raw.endswith(b"\n"):
                    raise
                break  # The line is still being written.
            if line.seq > self.commit:
                if commit < self.changed[id]:  # A newer base has replaced the file, and the commits are behind it.
                    return
                break
            content, commit = line.payload.content, line.seq
            revisions.append((content.kind, content.value if content.kind == "base" else content.ops))
        if commit < self.changed[id]:
            raise ValueError(f"it lacks commit {self.changed[id]}")
        self.storage.add_document(*self.documents[id], commit, replay(revisions))
        del self.changed[id]
