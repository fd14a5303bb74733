"""Reads one session file of Pi's command line."""

import re
from collections.abc import Iterator
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

from msgspec import Struct

from agentcode_pi.messages import HARNESS, NOT_SERVED, UNCOUNTABLE, Message, Usage
from agentcode_usage import Instant, Lines, LogParser, Request, Session, decode_json, from_ms, unknown_format

LATEST_FORMAT = 3
TITLE_LENGTH = 200

_EVENTS = ("message_", "turn_", "agent_", "tool_execution_")
_SUMMARIES = ("compaction", "branch_summary")
_WITHOUT_REQUESTS = {
    *("model_change", "thinking_level_change", "context_edit", "label", "custom", "custom_message", *_SUMMARIES),
    *("service_tier_change", "session_init", "mode_change"),  # oh-my-pi's
}
_ROLES = ("user", "system", "developer", "toolResult", "bashExecution", "pythonExecution", "custom", "hookMessage")
_is_session_name = re.compile(r"\d{4}-\d\d-\d\dT[\d-]+Z_[\w-]+\.jsonl").fullmatch
# Pi puts the text of a skill or of an attached file before what was typed.
_ATTACHMENTS = re.compile(r'(?:\s*<(skill|file) name="[^>]*>.*?</\1>)*\s*', re.DOTALL)

Model = tuple[str | None, str | None]
"""A model and its provider."""

UNKNOWN: Model = (None, None)


class Line(Struct, rename="camel", gc=False):
    type: str
    id: str | None = None
    parent_id: str | None = None
    timestamp: Instant | None = None
    message: Message | None = None
    usage: Usage | None = None
    provider: str | None = None
    model: str | None = None
    model_id: str | None = None
    from_id: str | None = None
    name: str | None = None
    title: str | None = None
    kind: str | None = None
    stop_reason: str | None = None
    cwd: str | None = None
    version: int = 1
    thinking_level: Any = None

    def chosen_model(self) -> Model | None:
        """The model that this line shows to be in use, if it shows one."""
        message = self.message
        if message and message.role == "assistant":
            return message.served_model, message.provider
        return (self.model_id, self.provider) if self.type == "model_change" else None


class Branch(Struct, array_like=True):
    """Knows the model of a summary, which is the nearest one up the tree of lines, without remembering the tree."""

    leaf: str | None = None
    model: Model = UNKNOWN
    jumped_to: str | None = None
    """The earlier line from which the branch went on, until the branch names a model itself."""
    has_switched: bool = False

    def follow(self, line: Line) -> None:
        if model := line.chosen_model():
            if model != self.model:
                self.has_switched = self.has_switched or self.model != UNKNOWN
                self.model = model
            self.jumped_to = None
        elif line.parent_id != self.leaf:
            self.jumped_to = line.parent_id
        self.leaf = line.id

    def model_at(self, id: str | None, path: Path) -> Model:
        earlier = self.jumped_to if id == self.leaf else id
        return _look_up(earlier, path) if earlier and self.has_switched else self.model


def _look_up(id: str, path: Path) -> Model:
    """The model at an earlier line. Only a summary that directly follows a jump in the tree needs this second pass."""
    models: dict[str | None, Model] = {}
    with path.open("rb") as file:
        for raw in file:
            try:
                line = decode_json(raw, Line)
            except ValueError:  # the first pass has made a gap of it
                continue
            models[line.id] = line.chosen_model() or models.get(line.parent_id, UNKNOWN)
            if line.id == id:
                break
    return models.get(id, UNKNOWN)


def _id_in_name(lines: Lines) -> str:
    return lines.path.stem.rpartition("_")[2]


def _parent_in_path(path: Path) -> str | None:
    """oh-my-pi and Pi's subagent extensions keep a subagent's file in a folder that is named like its parent's file."""
    names = (name for name in path.parts[-2::-1] if _is_session_name(f"{name}.jsonl"))
    return next((name.rpartition("_")[2] for name in names), None)


def _typed(prompt: str) -> str:
    """What the person typed, or else the name of the skill or file that they sent."""
    attached = re.match(r'\s*<(?:skill|file) name="([^"]*)', prompt)
    return _ATTACHMENTS.sub("", prompt, count=1) or (attached[1] if attached else "")


class SessionLog(LogParser, omit_defaults=True):
    session: str | None = None
    started_at: datetime | None = None
    directory: str | None = None
    parent: str | None = None
    prompt: str | None = None
    name: str | None = None
    renamings: int = 0
    branch: Branch | None = None
    thinking_level: Any = None
    """Older versions log it only when it changes."""

    def parse(self, lines: Lines) -> Iterator[Session]:
        branch = self.branch = self.branch or Branch()
        requests, last_at = [], None
        for line in lines.decode(Line, matters=partial(self._matters, lines)):
            last_at = line.timestamp or last_at
            message = line.message
            if line.usage or (message and (message.usage or message.role == "assistant")):
                if request := self._request(line, branch, lines):
                    requests.append(request)
            elif line.type != "message" or not message:
                self._read_header_or_name(line, lines)
            elif message.role not in _ROLES:
                lines.skip_unknown(message.role)
            elif not self.prompt and message.role == "user":
                self.prompt = _typed(message.text())[:TITLE_LENGTH]
            branch.follow(line)
        if self.session:
            yield Session(
                self.session,
                requests,
                title=self.name or self.prompt,
                title_rank=self.renamings,
                directory=self.directory,
                parent=self.parent,
                started_at=self.started_at,
                last_at=last_at,
            )

    def _read_header_or_name(self, line: Line, lines: Lines) -> None:
        if line.type == "session" and not self.session:
            self.session, self.started_at, self.directory = line.id or _id_in_name(lines), line.timestamp, line.cwd
            parent = _parent_in_path(lines.path)
            self.parent, self.name = None if parent == self.session else parent, self.name or line.title
            if line.version > LATEST_FORMAT:
                lines.reject(unknown_format(f"the header of format {line.version}"))
        elif line.type in ("session_info", "title", "title_change"):
            self.name = (line.name or line.title or "").strip()[:TITLE_LENGTH]
            self.renamings += 1
        elif line.type == "thinking_level_change":
            self.thinking_level = line.thinking_level
        elif line.type not in _WITHOUT_REQUESTS and self._is_entry(line, lines):
            lines.skip_unknown(line.type)

    def _is_entry(self, line: Line, lines: Lines) -> bool:
        """An extension's own log, or a capture of `--mode json`, only repeats what a session holds."""
        return bool(self.session or _is_session_name(lines.name)) and not line.type.startswith(_EVENTS)

    def _request(self, line: Line, branch: Branch, lines: Lines) -> Request | None:
        message, written = line.message if line.type == "message" else None, line.timestamp
        if not message and line.type not in ("usage", "model_usage", *_SUMMARIES):
            if self._is_entry(line, lines):
                lines.reject(unknown_format(f"of the unknown type {line.type!r}, and has usage"))
            return None
        usage = message.usage if message else line.usage
        at = from_ms(message.timestamp) if message and message.timestamp else written
        if not usage or not at or usage.is_unknown:
            lines.reject(UNCOUNTABLE)
            return None
        if usage.has_tokens and message and message.role == "assistant" and usage.lacks_a_count:
            lines.reject(unknown_format("an answer without one of its four counts"))
        if not self.session:  # The header is lost.
            self.session, self.started_at = _id_in_name(lines), at
        # A fork copies lines with their times. Their ids change when an old file is migrated.
        if message:
            if message.role == "assistant":
                message.thinking_level = message.thinking_level or self.thinking_level
            return message.request(usage, (written, message.timestamp, message.response_id or message.tool_call_id), at)
        is_extensions = line.type == "usage" and line.kind != "cache_warm"
        if not usage.has_tokens and (is_extensions or line.stop_reason in NOT_SERVED):
            return None
        model: Model = (line.model, line.provider)
        if line.type in _SUMMARIES:
            model = branch.model_at(line.from_id or line.parent_id, lines.path)
        request = usage.request((written, line.type), at, *model)
        if is_extensions:  # It may stand for a subagent that keeps a session of its own.
            request.also_logged_by = HARNESS
        return request

    def _matters(self, lines: Lines, fields: dict[str, object]) -> bool:
        kind, message = fields.get("type"), fields.get("message")
        has_usage = "usage" in fields or (isinstance(message, dict) and "usage" in message)
        return kind == "session" or (
            has_usage and (kind == "message" or bool(self.session or _is_session_name(lines.name)))
        )
