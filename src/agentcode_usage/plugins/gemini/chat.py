"""Reads one chat: a log of lines, or the single document that older versions wrote."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from hashlib import sha256
from pathlib import Path
from typing import Any

from msgspec import Raw, Struct, field

from agentcode_usage import Count, Instant, Lines, LogParser, Request, Session, decode_json

PROMPT, DOCUMENT_SUMMARY, LOG_SUMMARY = range(3)  # a document that is resumed continues as a log

_NOT_A_PROMPT = ("<session_context>", "/")


class Tokens(Struct, gc=False):
    input: Count | None = None
    """This includes the cached tokens."""
    output: Count | None = None
    cached: Count | None = None
    thoughts: Count | None = None
    tool: Count | None = None


class Part(Struct, gc=False):
    text: str = ""


class Entry(Struct, rename="camel"):
    """A header, a change to it, or a message. Removals and rewinds are ignored: what they hide was still spent."""

    session_id: str | None = None
    start_time: Instant | None = None
    last_updated: Instant | None = None
    summary: str | None = None
    messages: list[Raw] = []
    change: "Entry | None" = field(default=None, name="$set")
    id: str | None = None
    type: str | None = None
    timestamp: Instant | None = None
    content: Raw = Raw(b'""')
    model: str | None = None
    tokens: Tokens | None = None


class Projects(Struct):
    projects: dict[str, str]
    """The name of each directory's folder."""


class Chat(LogParser):
    session: str | None = None
    started_at: datetime | None = None
    last_at: datetime | None = None
    directory: str | None = None
    prompt: str | None = None
    summary: str | None = None

    def parse(self, lines: Lines) -> Iterator[Session]:
        requests: list[Request] = []
        for entry in lines.decode(Entry):
            for problem in self.take(entry, requests):
                lines.reject(problem)
        if self.session or self.started_at:
            yield self.describe(lines.path, requests, LOG_SUMMARY, last_at=self.last_at)

    def take(self, entry: Entry, requests: list[Request]) -> list[str]:
        """Add the entry's requests to `requests`. Returns what could not be read."""
        entry = entry.change or entry
        if not self.started_at:  # later requests must go where the earlier ones went
            self.session = self.session or entry.session_id
            self.started_at = entry.start_time or entry.timestamp
        self.last_at = max(filter(None, (self.last_at, entry.last_updated, entry.timestamp)), default=None)
        self.summary = entry.summary[:200] if entry.summary else self.summary
        if entry.type == "user" and not self.prompt:
            self.prompt = _typed_prompt(entry.content)
        elif entry.type == "gemini" and entry.tokens:
            if not entry.id or not entry.timestamp:
                return ["an answer without an id or a time"]
            requests.append(_request(entry.id, entry.timestamp, entry.model, entry.tokens))
        problems = []
        for raw in entry.messages:
            try:
                problems += self.take(decode_json(bytes(raw), Entry), requests)
            except ValueError as error:
                problems.append(f"holding a message of an unknown shape: {error}")
        return problems

    def describe(self, path: Path, requests: list[Request], summary_rank: int, **fields: Any) -> Session:
        chats = next((folder for folder in path.parents if folder.name == "chats"), None)
        self.directory = self.directory or (_directory_of(chats.parent) if chats else None)
        return Session(
            self.session or path.stem,
            requests,
            title=self.summary or self.prompt,
            title_rank=summary_rank if self.summary else PROMPT,
            directory=self.directory,
            parent=path.parent.name if chats and chats != path.parent else None,
            started_at=self.started_at,
            **fields,
        )


def read_document(path: Path) -> Iterator[Session]:
    document = decode_json(path.read_bytes(), Entry)
    if not document.session_id and not document.messages:
        raise ValueError("it is no Gemini CLI chat")
    chat = Chat()
    requests: list[Request] = []
    gaps = [f"a part of it is {problem}" for problem in chat.take(document, requests)]
    yield chat.describe(path, requests, DOCUMENT_SUMMARY, gaps=gaps)


def _request(id: str, at: datetime, model: str | None, tokens: Tokens) -> Request:
    """A message keeps its id when it is written again, and in every copy of its chat."""
    input = None if tokens.input is None else max(tokens.input - (tokens.cached or 0), 0) + (tokens.tool or 0)
    output = None if tokens.output is None else tokens.output + (tokens.thoughts or 0)
    return Request(id, at, model, input, output, tokens.cached, provider="google")


def _typed_prompt(content: Raw) -> str | None:
    with suppress(ValueError):  # content of another kind has no text to take
        parts = decode_json(b"[%b]" % content, list[str | Part | list[str | Part]])[0]
        for part in parts if isinstance(parts, list) else [parts]:
            text = (part if isinstance(part, str) else part.text).strip()
            if text and not text.startswith(_NOT_A_PROMPT):
                return text[:200]
    return None


def _directory_of(folder: Path) -> str | None:
    """Find the directory for which `folder`, below `tmp`, was made. A chat itself has only a hash of it."""
    with suppress(OSError):
        return (folder / ".project_root").read_text("utf-8-sig", "replace").strip()
    with suppress(OSError, ValueError):
        listed = decode_json((folder.parent.parent / "projects.json").read_bytes(), Projects)
        for directory, name in listed.projects.items():
            if folder.name in (name, sha256(directory.encode()).hexdigest()):
                return directory
    return None
