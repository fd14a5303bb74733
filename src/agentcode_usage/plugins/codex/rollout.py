"""Reads Codex's logs: a thread's rollout, and the index of thread names.

Running totals are never subtracted: they restart, interleave and start from a parent's. They only serve to
recognise a repeated line. A request can be a `token_usage_record` in one file and a copied `token_count`, which has no
id, in another. So its key is its turn, its counts, and how many requests with those counts came before it in the turn.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from typing import Any

from msgspec import field

from agentcode_usage import Lines, LogParser, Request, Session, decode_json, holds_usage, unknown_format
from agentcode_usage.plugins.codex import shapes
from agentcode_usage.plugins.codex.continuity import Continuity
from agentcode_usage.plugins.codex.shapes import Fingerprint, Head, Info, Line, Payload, Usage

PROMPT, LOGGED_NAME, INDEXED_NAME = 1, 2, 3
REMEMBERED_TOTALS = 16

_MODES = {"default": None, "standard": None, "auto": None, "fast": "priority"}
_is_uuid = re.compile(r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}").fullmatch


class Rollout(LogParser, omit_defaults=True, gc=False):
    head: Head | None = None
    is_past_head: bool = False
    started_at: datetime | None = None
    title: str | None = None
    title_rank: int = 0

    turn: str | None = None
    model: str | None = None
    set_model: str | None = None
    set_tier: str | None = None
    turn_tier: str | None = None
    """The tier as it was at the turn's first request: a change applies to the next turn."""
    context_turn: str | None = None
    record_turn: str | None = ""
    has_begun_turn: bool = False
    has_had_totals: bool = False
    totals: dict[Fingerprint, None] = {}
    """The latest running totals, as a set that keeps its order."""
    repeats: dict[tuple[str, Fingerprint], int] = {}
    """How often each set of counts has come in this turn."""
    turn_line: int = 0
    """The number of the line at which the turn's context was last logged."""
    has_counts_line: bool = False
    has_counts: bool = False
    """Whether this turn has had a line for token counts, and whether one of those had counts."""
    logs_attribution: bool = False
    is_manual_compaction: bool = False
    """Where Codex logs who asked for a turn, it leaves that out for a compaction that the user started."""
    continuity: Continuity = field(default_factory=Continuity)
    effort: Any = None
    skill: str | None = None
    labels: dict[str, Any] | None = None
    """Those of the requests since the turn or its context last changed."""

    def parse(self, lines: Lines) -> Iterator[Session]:
        if not self.is_past_head:
            self._read_head(lines)
        requests, last_at = [], None
        for line in lines.decode(Line, matters=shapes.is_counted):
            last_at, payload = line.timestamp, line.payload
            kind = payload.type if line.type == "event_msg" else line.type
            if not shapes.is_content(kind):
                if request := self._read_event(kind, line, lines):
                    requests.append(request)
            elif payload.role == "user":
                self._read_skill(lines)
            elif not self.title and kind in ("user_message", "item_completed"):
                self._read_prompt(lines)
        if self.started_at:
            head = self.head or Head(lines.name.partition(".")[0][-36:])
            yield Session(
                head.id,
                requests,
                title=self.title,
                title_rank=self.title_rank,
                directory=head.cwd,
                remote=head.git.repository_url if head.git else None,
                parent=head.parent,
                started_at=self.started_at,
                last_at=last_at,
            )

    def _read_head(self, lines: Lines) -> None:
        """The header is normally the first line. It is ignored once a request has been counted without it."""
        for line in lines.decode(shapes.HeadLine, matters=lambda fields: fields.get("type") == "session_meta"):
            self.started_at = self.started_at or line.timestamp
            if line.type == "session_meta" and line.payload.id:
                self.head = line.payload
                if name := self.head.subagent_name:
                    self.title, self.title_rank = name, PROMPT
            elif line.type == "session_meta":
                lines.reject("a header without the thread's id")
            if line.type in ("session_meta", "token_usage_record") or line.payload.type == "token_count":
                self.is_past_head = True
                return

    def _read_prompt(self, lines: Lines) -> None:
        with suppress(ValueError):
            if prompt := decode_json(lines.raw, shapes.PromptLine).payload.prompt:
                self.title, self.title_rank = prompt[:200], PROMPT

    def _read_skill(self, lines: Lines) -> None:
        if self.turn and not self.skill and (name := shapes.SKILL_NAME.match(lines.raw)):
            self.skill, self.labels = name[1].decode(errors="replace"), None

    def _read_event(self, kind: str | None, line: Line, lines: Lines) -> Request | None:
        payload = line.payload
        self.started_at = self.started_at or line.timestamp
        if line.ordinal is not None:
            self.continuity.check_ordinal(line.ordinal, lines)
        if kind == "token_count" and payload.input_tokens is None and not payload.usage:
            return self._read_token_count(line, lines)
        if kind == "token_usage_record" and payload.usage:
            _check_names(payload.usage, lines)
            return self._recorded(line.timestamp, payload, payload.usage)
        if kind == "task_complete" and not payload.usage:
            return (
                self._read_uncounted_turn(line, lines) if payload.last_agent_message and not self.has_counts else None
            )
        if kind == "turn_context":
            self._enter_turn(payload.turn_id)
            self.model, self.context_turn, self.has_begun_turn = payload.model or self.model, self.turn, True
            self.turn_line, self.effort, self.labels = lines.number, payload.effort, None
        elif kind == "task_started":
            self.has_begun_turn |= self._enter_turn(payload.turn_id)
            self.is_manual_compaction = self.logs_attribution and not payload.turn_attribution
            self.logs_attribution |= bool(payload.turn_attribution)
        elif kind == "thread_settings_applied" and payload.thread_settings:
            self.set_model, self.set_tier = payload.thread_settings.model, payload.thread_settings.service_tier
        elif kind == "thread_name_updated" and payload.thread_name and self.head:
            if payload.thread_id == self.head.id:  # a fork also holds its ancestors' names
                self.title, self.title_rank = payload.thread_name[:200], LOGGED_NAME
        elif kind == "token_usage_record":
            lines.reject(unknown_format("a usage record without counts"))
        else:
            self.continuity.restart()  # an abort, an error or a rollback can move the running total
            if holds_usage(lines.raw, answers=False):
                lines.reject(unknown_format(f"of the type {kind!r}, and has usage in an unknown form"))
        return None

    def _read_token_count(self, line: Line, lines: Lines) -> Request | None:
        self.has_counts_line, info = True, line.payload.info
        if not info:
            self.totals.clear()
            if holds_usage(lines.raw, answers=False):
                lines.reject(unknown_format("a token count in an unknown form"))
            return None
        usage, total = info.last_token_usage, info.total_token_usage
        _check_names(usage, lines)
        running = total.fingerprint()
        is_new = running not in self.totals  # with two writers, the line that it repeats need not be the last
        if is_new and line.ordinal is None:
            counts = usage.fingerprint()
            lacks_record = bool(self.turn) and self.record_turn == self.turn and ("", counts) not in self.repeats
            self.continuity.check_total(running, counts, self.totals, lines, lacks_record=lacks_record)
        is_request = (is_new and self._is_request(running, usage)) or (
            not usage.input_tokens and self._is_request_without_counts(info)
        )
        self.has_counts = True
        return self._request(line.timestamp, usage, total) if is_request else None

    def _is_request_without_counts(self, info: Info) -> bool:
        """A gateway that does not count logs zeros. An estimate of the context's size has a `total_tokens`."""
        usage, total, head = info.last_token_usage, info.total_token_usage, self.head or Head()
        if any(usage.fingerprint()) or usage.total_tokens or self.record_turn == self.turn:
            return False
        if (total.total_tokens and not any(total.fingerprint())) or not self.has_begun_turn:  # the context overflowed
            return False
        # Up to 0.125 the last count is logged again before each request, and zeros do not show which is which.
        return not (head.version and head.version <= [0, 125] and self.turn and self.has_counts)

    def _read_uncounted_turn(self, line: Line, lines: Lines) -> Request | None:
        """The turn ended with an answer. A fork is left out, since it may copy turns without their counts."""
        is_own_turn = self.turn and self.turn == line.payload.turn_id == self.context_turn
        if not is_own_turn or not self.head or self.head.forked_from_id or lines.has_gap_since(self.turn_line):
            return None
        if self.has_counts_line:
            return self._request(line.timestamp, Usage(0, 0), None)
        lines.reject(unknown_format("the end of a turn that has an answer but no token counts"))
        return None

    def _enter_turn(self, turn: str | None) -> bool:
        """Whether this is a real turn id. Migration and import invent others, which are not unique."""
        if not turn or (turn != self.turn and not _is_uuid(turn)):
            return False
        if turn != self.turn:
            self.turn, self.turn_tier, self.repeats = turn, None, {}
            self.has_counts_line = self.has_counts = False
            self.skill = self.labels = None
        return True

    def _is_request(self, total: Fingerprint, usage: Usage) -> bool:
        is_first, self.has_had_totals = not self.has_had_totals, True
        self.totals[total] = None
        if len(self.totals) > 2 * REMEMBERED_TOTALS:
            self.totals = dict.fromkeys(list(self.totals)[-REMEMBERED_TOTALS:])
        if self.record_turn == self.turn:  # it repeats a `token_usage_record`
            return False
        if not any(usage.fingerprint()):  # an estimate of the context's size
            return False
        head = self.head
        if head and head.forked_from_id and not self.has_begun_turn:  # a copy that starts within its turn
            return False
        return not (is_first and head and head.history_base and head.version >= [0, 153])

    def _recorded(self, at: datetime, payload: Payload, usage: Usage) -> Request:
        self._enter_turn(payload.turn_id)
        self.record_turn, self.has_counts = self.turn, True
        request = self._request(at, usage, None)
        # A switch of model can first compact on the old one, yet the record names the new.
        if payload.model and (self.context_turn == self.turn or self.is_manual_compaction or not self.model):
            request.model = payload.model
        return request

    def _request(self, at: datetime, usage: Usage, total: Usage | None) -> Request:
        counts = prompt, read, output, _ = usage.fingerprint()
        scope, is_copy = ("", False) if self.turn else self._scope_without_turn(counts, total)
        nth = self.repeats[scope, counts] = self.repeats.get((scope, counts), 0) + 1
        if self.turn_tier is None or not self.turn:
            self.turn_tier = self.set_tier or "default"
        write = usage.cache_write_input_tokens or 0
        self.labels = self.labels or self._labels()
        request = Request(
            (self.turn or scope, counts, nth),
            at,
            self.model or self.set_model,
            max(prompt - read - write, 0),
            output,
            read,
            write,
            provider=self.head.model_provider if self.head else None,
            mode=_MODES.get(self.turn_tier, self.turn_tier),
            is_copy=is_copy,
            labels={} if is_copy else self.labels,
        )
        if not prompt:  # no request is without a prompt, so a gateway did not count it
            request.input, request.output, request.cache_read, request.cache_write = None, output or None, None, None
        return request

    def _labels(self) -> dict[str, Any]:
        head, labels = self.head, {"effort": self.effort, "skill": self.skill}
        # Ids of version 7 begin with their time, so a turn that is older than its thread was copied from another.
        is_copied = head and self.turn and self.turn[14] == head.id[14:15] == "7" and self.turn < head.id
        return labels | head.labels if head and not (is_copied and (head.forked_from_id or head.parent)) else labels

    def _scope_without_turn(self, counts: Fingerprint, total: Usage | None) -> tuple[str, bool]:
        """Old versions log no turn id. There the running total identifies a request, except for a thread's first."""
        if total and (running := total.fingerprint()) != counts:
            return str(running), False
        if self.head and self.head.forked_from_id:
            return "fork", True
        return (self.head.id if self.head else str(self.started_at)), False


def _check_names(usage: Usage, lines: Lines) -> None:
    if usage.cached_input_tokens is None and re.search(
        rb'"(?!cache_write_input_tokens)\w*[cC]ache\w*":\s*[1-9]', lines.raw
    ):
        lines.reject(unknown_format("a request with its cached tokens under an unknown name"))
        usage.input_tokens = 0  # this makes the prompt unknown; otherwise all of it would be priced as not cached


class ThreadNames(LogParser):
    """Reads `session_index.jsonl`, which has a line for each time that a thread was named."""

    def parse(self, lines: Lines) -> Iterator[Session]:
        for line in lines.decode(shapes.Renaming):
            yield Session(line.id, title=line.thread_name, title_rank=INDEXED_NAME)
