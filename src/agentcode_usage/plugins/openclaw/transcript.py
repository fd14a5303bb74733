"""Reads the lines of one transcript, wherever they are stored. They are Pi's, and Pi's plugin counts them."""

import re
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

from msgspec import Struct

from agentcode_pi import session_log
from agentcode_pi.messages import UNCOUNTABLE, Message
from agentcode_usage import Lines, LogParser, Request, Session, decode_json, from_ms, holds_usage, unknown_format

LATEST_FORMAT = 4
PROMPT_TITLE, STORED_TITLE = range(2)

_WITHOUT_REQUESTS = ("model_change", "label", "custom", "custom_message", "compaction", "branch_summary")
_COLD_INDEXES = ("header", "identity", "active", "index", "fts")
_NOT_MODELS = ("delivery-mirror", "gateway-injected")
_OTHER_HARNESSES = {"claude-cli": "claude", "codex-cli": "codex", "codex": "codex"}
# OpenClaw puts the time, and blocks that describe the chat and the sender, before what was typed.
_PREAMBLE = re.compile(r"\A(?:\s*(?:\[\w{3} \d{4}-\d\d-\d\d [^\]]*\]|[^\n]*:[^\n]*\n```json\n.*?\n```))*\s*", re.DOTALL)


class ColdRow(Struct, gc=False):
    event_json: str = ""


class Line(session_log.Line, rename="camel", gc=False):
    type: str = ""
    parent_session: str | None = None
    row: ColdRow | None = None
    """Cold storage wraps each line in another, which has a `kind` and no `type`."""

    @property
    def is_known_to_hold_no_request(self) -> bool:
        if not self.type:
            return self.kind in _COLD_INDEXES
        is_tool_result = self.type == "message" and self.message is not None and self.message.role == "toolResult"
        return not self.usage and (is_tool_result or self.type in _WITHOUT_REQUESTS)


def id_in_name(name: str) -> str:
    """A file's name may have a time or a key before the id, and why it was archived after it."""
    return re.split(r"[/\\_.]", name.rpartition(".jsonl")[0] or name)[-1]


def agent_of(path: Path) -> str | None:
    return next((folder.name for folder in path.parents[1:3] if folder.parent.name == "agents"), None)


class Transcript(Struct, omit_defaults=True):
    id: str | None = None
    started_at: datetime | None = None
    directory: str | None = None
    parent: str | None = None
    has_title: bool = False
    thinking_level: str | None = None

    def part(self, fallback_id: str, agent: str | None) -> Session:
        """The session as far as its header describes it."""
        session = Session(self.id or fallback_id, directory=self.directory, parent=self.parent, agent=agent)
        session.started_at, session.may_lack_requests = self.started_at, True  # A rewrite can drop lines.
        return session

    def read(self, line: Line, raw: bytes, session: Session) -> None:
        """Add what the line says to `session`. Raises `ValueError` if it may hold usage that cannot be counted."""
        message = line.message if line.type == "message" else None
        if line.kind == "event" and line.row:
            self.read_text(line.row.event_json.encode("utf-8", "replace"), session)
        elif message and message.role == "assistant":
            session.requests += self._requests(message, line.timestamp)
        elif message and message.role == "user":
            is_copy = self.started_at and line.timestamp and line.timestamp < self.started_at
            if not self.has_title and not is_copy:
                session.title = _PREAMBLE.sub("", message.text())
                self.has_title = bool(session.title)
        elif line.type == "session":
            self._read_header(line, session)
        elif line.type == "thinking_level_change":
            self.thinking_level = line.thinking_level if isinstance(line.thinking_level, str) else None
        elif not line.is_known_to_hold_no_request and holds_usage(raw):
            raise ValueError(unknown_format(f"of the type {line.type or line.kind!r}, and holds usage"))

    def read_text(self, raw: bytes, session: Session) -> None:
        try:
            line = decode_json(raw, Line)
        except ValueError:
            decode_json(raw, Struct)  # Text that is not even a JSON object may have been anything.
            if holds_usage(raw):
                raise ValueError(unknown_format("of an unknown shape, and holds usage")) from None
        else:
            self.read(line, raw, session)

    def _read_header(self, line: Line, session: Session) -> None:
        if not self.started_at:
            self.id, self.started_at, self.directory = self.id or line.id, line.timestamp, line.cwd
            if source := line.parent_session:  # It is a path, an id, or `sqlite:<agent>:<id>:<path>`.
                in_database = re.match(r"sqlite:[^:]*:([^:]+):", source)
                self.parent = in_database[1] if in_database else id_in_name(source)
            session.id, session.started_at = self.id or session.id, self.started_at
            session.directory, session.parent = self.directory, self.parent
        if line.version > LATEST_FORMAT:
            raise ValueError(unknown_format(f"the header of format {line.version}"))

    def _requests(self, message: Message, written: datetime | None) -> Iterator[Request]:
        if message.provider == "openclaw" and message.model in _NOT_MODELS:
            return
        usage, at = message.usage, from_ms(message.timestamp) if message.timestamp else written
        if not usage or usage.is_unknown or not at:
            raise ValueError(UNCOUNTABLE)
        message.thinking_level = message.thinking_level or self.thinking_level
        if request := message.request(usage, (written, message.timestamp, message.response_id), at):
            # OpenClaw also writes an answer without counts for a whole turn that another program ran.
            request.is_sum = not usage.has_tokens
            request.also_logged_by = _OTHER_HARNESSES.get(message.provider or "")
            yield request


class TranscriptFile(LogParser):
    transcript: Transcript | None = None

    def parse(self, lines: Lines) -> Iterator[Session]:
        transcript = self.transcript = self.transcript or Transcript()
        session = transcript.part(id_in_name(lines.name), agent_of(lines.path))
        for line in lines.decode(Line, matters=holds_usage):
            try:
                transcript.read(line, lines.raw, session)
            except ValueError as error:
                lines.reject(str(error))
        if transcript.id or session.requests:
            yield session
