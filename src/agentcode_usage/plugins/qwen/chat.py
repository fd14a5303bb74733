"""Reads one chat. Its requests are in its telemetry events, which also cover subagents and compression."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from msgspec import Raw, Struct, field

from agentcode_usage import Count, Instant, Lines, LogParser, Session, decode_json, holds_usage, unknown_format
from agentcode_usage.plugins.qwen.counts import Counts

PROMPT, CUSTOM_TITLE = range(2)

# These repeat counts or measure the context, and a tool's arguments and output can resemble usage.
_UNCOUNTED = ("tool_result", "qwen-code.tool_call", "chat_compression", "slash_command", "at_command", "turn_result")
_UNCOUNTED_PREFIXES = ("goal_", "background_task", "notification", "session_artifact")

_MARKERS = re.compile(r"(?:\s*<system-reminder>.*?(?:</system-reminder>|$))*", re.DOTALL)
_WORKTREE = re.compile(r"(.+?)[/\\]\.qwen[/\\]worktrees[/\\]")


class Event(Struct, gc=False):
    name: str = field(default="", name="event.name")
    model: str | None = None
    prompt_id: str | None = None
    input_token_count: Count | None = None
    output_token_count: Count | None = None
    cached_content_token_count: Count | None = None
    thoughts_token_count: Count | None = None
    total_token_count: Count | None = None
    subagent_id: str | None = None
    subagent_type: str | None = None
    subagent_name: str | None = None
    subagent_task_name: str | None = None

    @property
    def counts(self) -> Counts:
        cached, thoughts, total = self.cached_content_token_count, self.thoughts_token_count, self.total_token_count
        return Counts(self.input_token_count or 0, self.output_token_count or 0, cached or 0, thoughts or 0, total or 0)

    @property
    def subagent(self) -> tuple[str | None, str | None]:
        """Its id and its type. Early versions have them only in the prompt's id: `SESSION#TYPE-RANDOM#ROUND`."""
        parts = (self.prompt_id or "").split("#")
        id = self.subagent_id or (parts[1] if len(parts) == 3 else None)
        return id, self.subagent_type or self.subagent_name or (id and id.rpartition("-")[0])


class Snapshot(Struct, gc=False):
    surface: str | None = None


class Payload(Struct, rename="camel", gc=False):
    ui_event: Event | None = None
    custom_title: str | None = None
    snapshot: Snapshot | None = None


class Line(Struct, rename="camel", gc=False):
    uuid: str
    session_id: str
    timestamp: Instant
    type: str
    subtype: str | None = None
    cwd: str | None = None
    git_branch: str | None = None
    message: Raw = Raw(b"{}")
    usage_metadata: Struct | None = None
    system_payload: Payload | None = None
    forked_from: Struct | None = None


class Part(Struct, gc=False):
    text: str = ""


class Message(Struct, gc=False):
    parts: list[Part] = []


class Chat(LogParser):
    session: str | None = None
    started_at: datetime | None = None
    """A fork has none until its first own line, so what it copied stays with the session that it came from."""
    last_at: datetime | None = None
    directory: str | None = None
    prompt: str | None = None
    title: str | None = None
    entry: str | None = None
    answers_without_event: int = 0
    last_event_line: int = 0

    def parse(self, lines: Lines) -> Iterator[Session]:
        for line in lines.decode(Line, matters=holds_usage):
            self.session, self.directory = self.session or line.session_id, self.directory or line.cwd
            if line.forked_from is None:
                self.started_at, self.last_at = self.started_at or line.timestamp, line.timestamp
            payload = line.system_payload or Payload()
            kind = payload.ui_event.name if payload.ui_event else line.subtype or line.type
            if payload.ui_event and kind == "qwen-code.api_response":
                yield self._request(self.session, line, payload.ui_event, lines)
            elif line.type == "assistant":
                self._check_answer(line, lines)
            elif line.type == "user":
                self.prompt = self.prompt or (None if line.subtype else _typed_prompt(line.message))
            elif payload.snapshot and kind == "attribution_snapshot":
                self.entry = self.entry or payload.snapshot.surface
            elif payload.custom_title:
                self.title = payload.custom_title[:200]
            elif kind not in _UNCOUNTED and not kind.startswith(_UNCOUNTED_PREFIXES):
                lines.skip_unknown(kind)

    def finish(self, path: Path) -> Iterator[Session]:
        if self.session:
            worktree = _WORKTREE.match(self.directory or "")
            yield Session(
                self.session,
                title=self.title or self.prompt,
                title_rank=CUSTOM_TITLE if self.title else PROMPT,
                directory=self.directory,
                project=worktree[1] if worktree else None,
                started_at=self.started_at,
                last_at=self.last_at,
                labels={"entry": self.entry},
            )

    def _request(self, session: str, line: Line, event: Event, lines: Lines) -> Session:
        self.answers_without_event, self.last_event_line = 0, lines.number
        request = event.counts.request(line.uuid, line.timestamp, event.model)
        if request.input is None and holds_usage(lines.raw):
            lines.reject(unknown_format("a request whose counts have unknown names"))
            return Session(session)
        subagent, kind = event.subagent
        request.labels = {"branch": None if line.git_branch == "HEAD" else line.git_branch, "subagent": kind}
        if line.forked_from is not None:
            return Session(session, [request])
        if subagent:
            id, title = f"{subagent}@{session}", event.subagent_task_name or kind
            return Session(id, [request], title=title, parent=session, started_at=self.started_at)
        return Session(session, [request], started_at=self.started_at)

    def _check_answer(self, line: Line, lines: Lines) -> None:
        """An answer's line repeats the counts of an event. If such events stop coming, the format has changed."""
        self.answers_without_event += line.usage_metadata is not None
        if line.usage_metadata and self.answers_without_event > 1 and not lines.has_gap_since(self.last_event_line):
            lines.reject(unknown_format("an answer without the event that holds its counts"))


def _typed_prompt(message: Raw) -> str | None:
    with suppress(ValueError):  # A message of another kind has no text to take.
        for part in decode_json(bytes(message), Message).parts:
            if text := _MARKERS.sub("", part.text, count=1).strip():
                return text[:200]
    return None
