"""Reads one transcript: a conversation, a subagent, or the record of compactions."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from typing import TypeVar

from msgspec import Struct, field

from agentcode_usage import Instant, Lines, LogParser, Request, Session
from agentcode_usage.plugins.claude.answers import Message, Usage, identity, requests_of

# A line whose first keys show it to be neither an answer nor a title is decoded only if it mentions an assistant.
_BULK = re.compile(
    rb'\{"(?:type":"(?:api-request|file-history-snapshot|queue-operation|last-prompt|user",[^{]*+(?<="message":))'
    rb'|[^{]*+(?:(?<="type":"user","message":)|(?<="attachment":)|(?<="type":"progress","data":)))'
)
_NOT_A_PROMPT = ("<command-", "<ide_", "<local-command-", "<task-notification>", "<system-reminder>", "Caveat:")
_NOT_A_SUMMARY = ("Invalid API key", "API Error", "Credit balance")
_is_uuid = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}").fullmatch

T = TypeVar("T")
Answers = dict[str | None, list[Request]]
"""Requests by the id of the session that their lines name."""

OPENING_LINES = 200
MAX_REMEMBERED = 64
PROMPT, SUMMARY, GENERATED, CUSTOM = 1, 2, 3, 4  # the ranks of titles


class Line(Struct, rename="camel", gc=False, omit_defaults=True):
    type: str
    message: Message | None = None
    timestamp: Instant | None = None
    session_id: str | None = None
    request_ref: str | None = None
    request_id: str | None = None
    uuid: str | None = None
    parent_uuid: str | None = None
    cost_usd: float | None = field(default=None, name="costUSD")
    custom_title: str | None = None
    ai_title: str | None = None
    summary: str | None = None
    leaf_uuid: str = ""


class Block(Struct, gc=False):
    type: str = ""
    text: str = ""


class Prompt(Struct, gc=False):
    content: str | list[Block] = ""


class Opening(Struct, rename="camel", gc=False):
    type: str = ""
    timestamp: Instant | None = None
    session_id: str | None = None
    cwd: str | None = None
    message: Prompt | None = None
    is_sidechain: bool | None = None
    is_meta: bool | None = None
    is_compact_summary: bool | None = None

    def typed_prompt(self) -> str | None:
        if self.type != "user" or not self.message or self.is_meta or self.is_compact_summary:
            return None
        content = self.message.content
        blocks = [Block(text=content)] if isinstance(content, str) else content
        if any(block.type == "tool_result" for block in blocks):
            return None
        texts = (block.text.lstrip() for block in blocks)
        return next((text for text in texts if text and not text.startswith(_NOT_A_PROMPT)), None)


class Sent(Struct, gc=False):
    model: str | None = None


class Came(Struct, rename="camel", gc=False):
    request_id: str | None = None
    usage: Usage | None = None


class ModelCall(Struct, gc=False):
    sent: Sent | None = None
    came: Came | None = None


class CallLine(Struct, rename="camel", gc=False):
    timestamp: Instant | None = None
    uuid: str = ""
    parent_uuid: str | None = None
    attachment: ModelCall | None = None


class Transcript(LogParser, omit_defaults=True):
    session: str | None = None
    started_at: datetime | None = None
    directory: str | None = None
    opening_lines: int = 0
    has_prompt: bool = False
    title: str | None = None
    title_rank: int = 0
    summaries: dict[str, str] = {}
    """Summaries by the uuid of the answer that they end at, which may be in another conversation's file."""
    last_answer: str | None = None
    previous: Line | None = None
    unfinished: tuple[str | None, str] | None = None
    """The id and key of the last answer, if that was logged without its final counts."""
    call_models: dict[str, str | None] = {}

    def parse(self, lines: Lines) -> Iterator[Session]:
        name, suffix = os.path.splitext(lines.name)
        is_record = suffix == ".record"
        is_subagent = name.startswith("agent-")
        self.session = self.session or (name if _is_uuid(name) else None)
        if not self._knows_opening():
            self._read_opening(lines, name, is_subagent)
        answers = self._read_calls(lines) if is_record else self._read_answers(lines)
        if not self.started_at and not self.title:
            return
        own = self.session or name
        yield Session(
            f"{own}/{name}" if is_subagent else own,
            answers.pop(own, []) + answers.pop(None, []),
            parent=own if is_subagent else None,
            title=self.title,
            title_rank=self.title_rank,
            directory=self.directory,
            started_at=self.started_at,
            last_at=lines.last_timestamp(),
        )
        for other, requests in answers.items():
            yield Session(other or own, requests, directory=self.directory, started_at=self.started_at)

    def _read_opening(self, lines: Lines, name: str, is_subagent: bool) -> None:
        for line in lines.decode(Opening, matters=None):
            self.opening_lines += 1
            self.started_at = self.started_at or line.timestamp
            self.directory = self.directory or line.cwd
            if line.timestamp and not self.session:
                self.session = line.session_id or name
            if not self.has_prompt and (is_subagent or not line.is_sidechain) and (prompt := line.typed_prompt()):
                self.has_prompt = True
                self._offer_title(prompt, PROMPT)
            if self._knows_opening():
                return

    def _knows_opening(self) -> bool:
        return bool(self.started_at and ((self.has_prompt and self.directory) or self.opening_lines >= OPENING_LINES))

    def _read_answers(self, lines: Lines) -> Answers:
        answers: Answers = defaultdict(list)
        for line in lines.decode(Line, skip=_BULK, unless=b'"assistant"', matters=_may_be_answer):
            if line.type != "assistant":
                if line.message and line.message.usage:
                    lines.reject(f"of the unknown type {line.type!r}, and has usage")
                self._read_title(line)
                continue
            follows_answer, self.last_answer = line.parent_uuid == self.last_answer, line.uuid
            if line.uuid in self.summaries:
                self._offer_title(self.summaries.pop(line.uuid), SUMMARY)
            if self.previous and _repeats(line, self.previous):
                continue
            message, at = line.message, line.timestamp
            if message and message.model == "<synthetic>":
                continue
            usage = message and message.usage
            if not (message and usage and at) or (usage.input_tokens is None and usage.output_tokens is None):
                lines.reject("an answer without a time or token counts")
                continue
            self.previous = line
            self.started_at = self.started_at or at
            attempt = line.request_ref or line.request_id
            key = identity(message.id, attempt, usage)
            if not attempt:
                key = self._key_of_whole_answer(key, message, follows_answer)
            answers[line.session_id] += requests_of(key, at, message, usage, line.cost_usd)
        return answers

    def _key_of_whole_answer(self, key: str, message: Message, follows_answer: bool) -> str:
        """Some gateways guess the prompt's size at first, so an answer's last block has other counts than the rest."""
        if message.stop_reason and follows_answer and self.unfinished and self.unfinished[0] == message.id:
            key = self.unfinished[1]
        self.unfinished = (message.id, key) if message.is_unfinished else None
        return key

    def _read_title(self, line: Line) -> None:
        if line.custom_title:
            self._offer_title(line.custom_title, CUSTOM)
        elif line.ai_title:
            self._offer_title(line.ai_title, GENERATED)
        elif line.type == "summary" and line.summary and not line.summary.startswith(_NOT_A_SUMMARY):
            if line.leaf_uuid == self.last_answer:
                self._offer_title(line.summary, SUMMARY)
            else:
                self.summaries = _latest(self.summaries | {line.leaf_uuid: line.summary[:200]})

    def _offer_title(self, text: str, rank: int) -> None:
        if rank >= self.title_rank:
            self.title, self.title_rank = text.lstrip()[:200], rank

    def _read_calls(self, lines: Lines) -> Answers:
        """A compaction's closing line has its counts; its model is on the opening line, two parents up."""
        requests: list[Request] = []
        for line in lines.decode(CallLine):
            call = line.attachment or ModelCall()
            model = call.sent.model if call.sent else self.call_models.get(line.parent_uuid or "")
            if not call.came:
                self.call_models = _latest(self.call_models | {line.uuid: model})
            elif call.came.usage and line.timestamp:
                answer = Message(model=model, stop_reason="closed")
                key = f"call {line.uuid} {call.came.request_id}"
                requests += requests_of(key, line.timestamp, answer, call.came.usage)
        return {None: requests}


def _may_be_answer(fields: dict[str, object]) -> bool:
    message = fields.get("message")
    return fields.get("type") == "assistant" or (isinstance(message, dict) and "usage" in message)


def _repeats(line: Line, previous: Line) -> bool:
    """Each block of an answer is a line. A later one with the same counts would lose the merge, so it is skipped."""
    is_later = bool(line.timestamp and previous.timestamp and line.timestamp > previous.timestamp)
    is_same_attempt = line.request_ref == previous.request_ref and line.request_id == previous.request_id
    return is_later and is_same_attempt and line.message == previous.message


def _latest(entries: dict[str, T]) -> dict[str, T]:
    return dict(list(entries.items())[-MAX_REMEMBERED:])
