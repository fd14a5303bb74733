"""Reads one transcript: a conversation, a subagent, or the record of compactions."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from typing import Any, TypeVar

from msgspec import field

from agentcode_usage import Lines, LogParser, Request, RunningTotal, Session, decode_json, holds_usage, unknown_format
from agentcode_usage.plugins.claude.answers import Answer, Message, Usage, requests_of, unknown_counts
from agentcode_usage.plugins.claude.labels import Labeller, branch_of
from agentcode_usage.plugins.claude.running_total import read_running_total
from agentcode_usage.plugins.claude.shapes import (
    KNOWN_TYPES,
    UNUSED_TYPES,
    CallLine,
    Line,
    ModelCall,
    Opening,
    RawAnswer,
    Worktree,
    may_hold_usage,
)

_WORKTREE = re.compile(r"(.+?)[/\\]\.claude[/\\]worktrees[/\\]")
_NOT_A_SUMMARY = ("Invalid API key", "API Error", "Credit balance")
_is_uuid = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}").fullmatch

T = TypeVar("T")
Answers = dict[str | None, list[Request]]
"""Requests by the id of the session that their lines name."""

OPENING_LINES = 200
MAX_REMEMBERED = 64
UUID_START = 4
PROMPT, SUMMARY, GENERATED, CUSTOM = 1, 2, 3, 4  # the ranks of titles


class Transcript(LogParser, omit_defaults=True, gc=False):
    session: str | None = None
    started_at: datetime | None = None
    last_at: datetime | None = None
    directory: str | None = None
    opening_lines: int = 0
    has_prompt: bool = False
    title: str | None = None
    title_rank: int = 0
    summaries: dict[str, str] = {}
    """Summaries by the uuid of the answer that they end at, which may be in another conversation's file."""
    worktree: Worktree | None = None
    last_answer: str | None = None
    recent_answers: str = ""
    """The first characters of the latest answers' uuids."""
    has_new_turn: bool = False
    """Whether a prompt or a tool's result came after the last answer."""
    previous: Line | None = None
    answer: Answer | None = None
    is_inheriting: bool = False
    """Whether the next answer is a subagent's copy of the one that started it."""
    call_models: dict[str, str | None] = {}
    call_efforts: dict[str, Any] = {}
    labeller: Labeller = field(default_factory=Labeller)
    last_copy_at: datetime | None = None
    """The time of the latest answer that is older than the file, and so was copied from another session."""
    running_total: RunningTotal | None = None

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
        own, project = self.session or name, self._project()
        total, self.running_total = self.running_total, None  # the ledger keeps it
        yield Session(
            f"{own}/{name}" if is_subagent else own,
            answers.pop(own, []) + answers.pop(None, []),
            parent=own if is_subagent else None,
            title=self.title,
            title_rank=self.title_rank,
            directory=self.directory,
            project=project,
            started_at=self.started_at,
            last_at=self.last_at,
            running_total=total,
            labels=self.labeller.of_session(),
        )
        for other, requests in answers.items():
            yield Session(other or own, requests, directory=self.directory, project=project, started_at=self.started_at)

    def _project(self) -> str | None:
        """Name the repository of a worktree, which may have been removed since."""
        if inside := _WORKTREE.match(self.directory or ""):
            return inside[1]
        return self.worktree.original_cwd if self.worktree and self.worktree.worktree_path == self.directory else None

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
        for line in lines.decode(Line, matters=may_hold_usage):
            self.last_at = line.timestamp or self.last_at
            if line.called_by and line.called_by != line.parent_uuid and not line.forked_from:
                self._check_result(line.called_by, lines)
            if line.type == "assistant":
                answers[line.session_id] += self._read_answer(line, lines)
            elif line.message and line.message.usage:
                lines.reject(unknown_format(f"of the type {line.type!r}, and has usage"))
            elif line.type == "user":
                self.has_new_turn, self.is_inheriting = True, False
            elif line.type not in UNUSED_TYPES:
                self._read_note(line, lines)
        return answers

    def _check_result(self, called_by: str, lines: Lines) -> None:
        """A tool's result names its answer at both ends, so it shows where the bytes between two results are gone."""
        if called_by[:UUID_START] not in self.recent_answers and self.answer and not lines.has_gap_since(1):
            lines.reject("the result of an answer that is missing", max_requests=None)

    def _read_answer(self, line: Line, lines: Lines) -> list[Request]:
        follows = not self.has_new_turn and line.parent_uuid in (self.last_answer, None)
        self.has_new_turn, self.last_answer = False, line.uuid
        self.recent_answers = self.recent_answers[-UUID_START * 31 :] + (line.uuid or "")[:UUID_START]
        if line.uuid in self.summaries:
            self._offer_title(self.summaries.pop(line.uuid), SUMMARY)
        if follows and self.previous and _repeats(line, self.previous):
            return []
        message, at = line.message, line.timestamp
        if message and message.model == "<synthetic>":
            return []
        if message and message.role == "user":
            lines.reject("the start of one line and the end of another", max_requests=None)
            return []
        if not (message and message.usage and at):
            lines.reject(unknown_format("an answer without a time or token counts"))
            return []
        usage = message.usage
        if usage.lacks_a_count():
            logged = decode_json(lines.raw, RawAnswer).message.usage
            if names := unknown_counts(message.id, logged):
                lines.reject(unknown_format(f"an answer with the unknown count {names[0]!r}"))
                if usage.is_empty():
                    return []
        self.previous, self.started_at = line, self.started_at or at
        key = self._choose_key(line, message, usage, lines, follows=follows)
        if at < self.started_at:
            self.last_copy_at = at
            if usage.is_empty():  # a fork zeroes the counts of the answers that it keeps from before a compaction
                return []
        if self.is_inheriting and " line " in key:
            return []
        labels = self.labeller.of_answer(line, lines, self.started_at, self.directory)
        return requests_of(key, at, message, usage, labels, line.cost_usd)

    def _choose_key(self, line: Line, message: Message, usage: Usage, lines: Lines, *, follows: bool) -> str:
        answer = Answer(
            message.id,
            line.request_ref or line.request_id,
            bool(line.request_ref),
            usage.prompt,
            message.stop_reason,
            message.is_unfinished,
            message.stop_reason == "tool_use" or (not message.stop_reason and b'"tool_use"' in lines.raw),
        )
        uuid = (line.forked_from and line.forked_from.message_uuid) or line.uuid
        if line.version and line.version.startswith("1."):  # there a resume gives its copies new uuids
            uuid = None
        answer.choose_key(uuid, self.answer, follows=follows)
        self.answer = answer
        return answer.key

    def _read_note(self, line: Line, lines: Lines) -> None:
        if line.custom_title:
            self._offer_title(line.custom_title, CUSTOM)
        elif line.ai_title:
            self._offer_title(line.ai_title, GENERATED)
        elif line.type == "summary" and line.summary and not line.summary.startswith(_NOT_A_SUMMARY):
            if line.leaf_uuid == self.last_answer:
                self._offer_title(line.summary, SUMMARY)
            else:
                self.summaries = _latest(self.summaries | {line.leaf_uuid: line.summary[:200]})
        elif line.type == "cost-state":
            total = read_running_total(lines.raw, self.last_copy_at)
            if total and (not self.running_total or total.tokens >= self.running_total.tokens):
                self.running_total = total
        elif line.type == "fork-context-ref":
            self.is_inheriting = True
        elif line.type == "pr-link":
            self.labeller.read_link(line)
        elif line.worktree_session:
            self.worktree = self.worktree or line.worktree_session
        elif line.type not in KNOWN_TYPES:
            lines.skip_unknown(line.type)

    def _offer_title(self, text: str, rank: int) -> None:
        if rank >= self.title_rank:
            self.title, self.title_rank = text.lstrip()[:200], rank

    def _read_calls(self, lines: Lines) -> Answers:
        """A compaction's closing line has its counts; its model is on the opening line, two parents up."""
        requests: list[Request] = []
        for line in lines.decode(CallLine):
            self.last_at = line.timestamp or self.last_at
            call = line.attachment or ModelCall()
            model = call.sent.model if call.sent else self.call_models.get(line.parent_uuid or "")
            effort = call.sent.effort if call.sent else self.call_efforts.get(line.parent_uuid or "")
            if call.came and call.came.usage and line.timestamp:
                answer, key = Message(model=model, stop_reason="closed"), f"call {line.uuid} {call.came.request_id}"
                labels = {"branch": branch_of(line.git_branch), "effort": effort, "entry": line.entrypoint}
                requests += requests_of(key, line.timestamp, answer, call.came.usage, labels)
            elif not call.sent and holds_usage(lines.raw, answers=False):
                lines.reject(unknown_format("a call with token counts in an unknown form"))
            else:
                self.call_models = _latest(self.call_models | {line.uuid: model})
                self.call_efforts = _latest(self.call_efforts | {line.uuid: effort})
        return {None: requests}


def _repeats(line: Line, previous: Line) -> bool:
    """Each block of an answer is a line. A later one with the same counts would lose the merge, so it is skipped."""
    is_later = bool(line.timestamp and previous.timestamp and line.timestamp > previous.timestamp)
    is_same_attempt = line.request_ref == previous.request_ref and line.request_id == previous.request_id
    return is_later and is_same_attempt and line.message == previous.message


def _latest(entries: dict[str, T]) -> dict[str, T]:
    return dict(list(entries.items())[-MAX_REMEMBERED:])
