"""Reads one chat: a log of lines, or the single document that older versions wrote."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from hashlib import sha256
from pathlib import Path
from typing import Any

from msgspec import Raw, Struct, convert, field

from agentcode_usage import Count, Instant, Lines, LogParser, Request, Session, decode_json, holds_usage, unknown_format

PROMPT, DOCUMENT_SUMMARY, LOG_SUMMARY = range(3)  # a document that is resumed continues as a log

# What Gemini CLI itself puts at the start of a prompt, or logs in place of one.
_MARKERS = re.compile(
    r"(?:\s*(?:<(session_context|hook_context|state_snapshot|loaded_context)\b.*?(?:</\1>|$)"
    r"|(?:/[\w:-]+(?![^\s])|System: |Please continue\.$|This is the Gemini CLI\.|\[Function Response).*))*",
    re.DOTALL,
)
_WORKTREE = re.compile(r"(.+?)[/\\]\.gemini[/\\]worktrees[/\\]")
_PLAIN_TYPES = ("user", "info", "error", "warning")


class Tokens(Struct, gc=False):
    input: Count | None = None
    """This includes the cached tokens."""
    output: Count | None = None
    cached: Count | None = None
    thoughts: Count | None = None
    tool: Count | None = None


class Part(Struct, gc=False):
    text: str = ""


class Update(Struct):
    tokens: Any = None


class Patch(Struct):
    updates: list[Update] = []


class Entry(Struct, rename="camel"):
    """A header, a change to it, or a message. Removals and rewinds are ignored: what they hide was still spent."""

    session_id: str | None = None
    start_time: Instant | None = None
    last_updated: Instant | None = None
    summary: str | None = None
    messages: list[Raw] = []
    change: "Entry | None" = field(default=None, name="$set")
    patch: Patch | None = field(default=None, name="$patch")
    id: str | None = None
    type: str | None = None
    timestamp: Instant | None = None
    content: Raw = Raw(b'""')
    model: str | None = None
    tokens: dict[str, Any] | None = None


class Arguments(Struct):
    agent_name: str | None = None


class ToolCall(Struct, rename="camel"):
    agent_id: str | None = None
    args: Arguments | None = None


class Calls(Struct, rename="camel"):
    tool_calls: list[ToolCall] = []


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
    subagents: dict[str, str] = {}
    """The types of the subagents that were read since `take_subagents`, by their sessions."""

    def parse(self, lines: Lines) -> Iterator[Session]:
        requests: list[Request] = []
        for entry in lines.decode(Entry):
            for problem in self.take(entry, lines.raw, requests):
                lines.reject(problem)
        if self.session or self.started_at:
            yield self.describe(lines.path, requests, LOG_SUMMARY, last_at=self.last_at)
        yield from self.take_subagents()

    def take_subagents(self) -> Iterator[Session]:
        """Only the parent's chat names a subagent's type."""
        found, self.subagents = self.subagents, {}
        return (Session(id, labels={"subagent": name}) for id, name in found.items())

    def take(self, entry: Entry, raw: bytes, requests: list[Request]) -> list[str]:
        """Add the entry's requests to `requests`. Returns what could not be read."""
        entry = entry.change or entry
        if not self.started_at:  # later requests must go where the earlier ones went
            self.session = self.session or entry.session_id
            self.started_at = entry.start_time or entry.timestamp
        self.last_at = max(filter(None, (self.last_at, entry.last_updated, entry.timestamp)), default=None)
        self.summary = entry.summary[:200] if entry.summary else self.summary
        if entry.type == "user" and not self.prompt:
            self.prompt = _typed_prompt(entry.content)
        problems = []
        try:
            if entry.type == "gemini":
                requests += _requests_of(entry, raw)
                self.subagents |= _subagents_of(raw)
            elif _has_unread_usage(entry, raw):
                raise ValueError(f"it is of the type {entry.type!r}, and holds usage")
        except ValueError as error:
            problems.append(unknown_format(f"of an unknown form: {error}"))
        for message in map(bytes, entry.messages):
            try:
                problems += self.take(decode_json(message, Entry), message, requests)
            except ValueError as error:
                problems.append(unknown_format(f"holding a message of an unknown shape: {error}"))
        return problems

    def describe(self, path: Path, requests: list[Request], summary_rank: int, **fields: Any) -> Session:
        chats = next((folder for folder in path.parents if folder.name == "chats"), None)
        self.directory = self.directory or (_directory_of(chats.parent) if chats else None)
        worktree = _WORKTREE.match(self.directory or "")
        return Session(
            self.session or path.stem,
            requests,
            title=self.summary or self.prompt,
            title_rank=summary_rank if self.summary else PROMPT,
            directory=self.directory,
            project=worktree[1] if worktree else None,
            parent=path.parent.name if chats and chats != path.parent else None,
            started_at=self.started_at,
            **fields,
        )


def read_document(path: Path) -> Iterator[Session]:
    raw = path.read_bytes()
    document = decode_json(raw, Entry)
    if not document.session_id and not document.messages:
        raise ValueError(unknown_format("it is no Gemini CLI chat"))
    chat = Chat()
    requests: list[Request] = []
    gaps = [f"a part of it is {problem}" for problem in chat.take(document, raw, requests)]
    yield chat.describe(path, requests, DOCUMENT_SUMMARY, gaps=gaps, may_lack_requests=True)  # a rewind shortens it
    yield from chat.take_subagents()


def _subagents_of(answer: bytes) -> dict[str, str]:
    with suppress(ValueError):  # the counts do not depend on it
        calls = decode_json(answer, Calls).tool_calls if b'"agentId"' in answer else []
        return {call.agent_id: name for call in calls if call.agent_id and call.args and (name := call.args.agent_name)}
    return {}


def _requests_of(answer: Entry, raw: bytes) -> list[Request]:
    """A message keeps its id when it is written again, and in every copy of its chat."""
    if not answer.tokens:
        fields = decode_json(raw, dict)
        if holds_usage({name: fields[name] for name in fields.keys() - {"content", "toolCalls"}}, answers=False):
            raise ValueError("it has token counts under an unknown name")
        # A compression copies answers without their model, and later tool calls can get a message of their own.
        if not (answer.model and fields.get("content")):
            return []
    logged = answer.tokens or {}
    tokens = convert(logged, Tokens, strict=False)
    if None in (tokens.input, tokens.output, tokens.cached, tokens.thoughts):
        for name in logged.keys() - {*Tokens.__struct_fields__, "total"}:
            if logged[name]:
                raise ValueError(f"it has the unknown count {name!r}")
    if not answer.id or not answer.timestamp:
        raise ValueError("it is an answer without an id or a time")
    input = max(tokens.input - (tokens.cached or 0), 0) + (tokens.tool or 0) if tokens.input else None
    output = None if tokens.output is None else tokens.output + (tokens.thoughts or 0)
    request = Request(answer.id, answer.timestamp, answer.model, input, output, tokens.cached, provider="google")
    if not tokens.input and not output:  # a gateway that does not count logs zeros, or nothing
        request.output = request.cache_read = request.cache_write = None
    return [request]


def _has_unread_usage(entry: Entry, raw: bytes) -> bool:
    """In the known kinds of line only `tokens` is looked at, since a tool's output can resemble usage."""
    if entry.patch:
        return any(update.tokens for update in entry.patch.updates)
    if entry.type in _PLAIN_TYPES or entry.messages:
        return bool(entry.tokens)
    return bool(entry.tokens) or holds_usage(raw)


def _typed_prompt(content: Raw) -> str | None:
    with suppress(ValueError):  # content of another kind has no text to take
        parts = decode_json(b"[%b]" % content, list[str | Part | list[str | Part]])[0]
        for part in parts if isinstance(parts, list) else [parts]:
            if text := _MARKERS.sub("", part if isinstance(part, str) else part.text, count=1).strip():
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
