"""Reads the log of one agent of Kimi Code."""

import re
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

from msgspec import Raw, Struct

from agentcode_usage import Count, Lines, LogParser, Request, Session, decode_json, from_ms, holds_usage, unknown_format
from agentcode_usage.plugins.kimi.sessions import STATE, State, session_of
from agentcode_usage.plugins.kimi.shapes import Counts, Milliseconds, peek, prompt_text, request

_LONG_LINES = re.compile(rb'\{"type":"(?:context\.|tools\.|tool_select\.|llm\.tools_snapshot|mcp\.)')
_WITHOUT_REQUESTS = (
    *("context.", "subagent.", "agent.", "turn.", "goal.", "task."),  # These repeat counts, or hold others' text.
    *("token_counting.", "full_compaction.", "micro_compaction."),  # These hold the size of the context.
    *("tools.", "tool_select.", "llm.tools_snapshot", "mcp.", "permission.", "interaction.", "prompt."),
)
_SET_BY_VARIABLES = "__kimi_env_model__"


class Line(Struct, gc=False):
    """Types share the names of fields but not their shapes, so the rest of a line is decoded once its type is known."""

    type: str


class Usage(Struct, rename="camel", gc=False):
    input_other: Count
    output: Count
    input_cache_read: Count = 0
    input_cache_creation: Count = 0
    source: str | None = None


class Record(Struct, gc=False):
    time: Milliseconds
    usage: Usage
    model: str | None = None
    """An alias from the user's settings."""


class Header(Struct, gc=False):
    created_at: Milliseconds | None = None


class Choice(Struct, rename="camel", gc=False):
    model: str | None = None
    model_alias: str | None = None
    thinking_effort: str | None = None


class TurnEnd(Struct, rename="camel", gc=False):
    reply_model: Choice | None = None


class Origin(Struct, gc=False):
    kind: str = "user"


class Prompt(Struct, gc=False):
    input: Raw = Raw(b"null")
    origin: Origin | None = None


class Event(Struct, gc=False):
    type: str = ""
    usage: dict[str, object] | None = None


class LoopEvent(Struct, gc=False):
    event: Event


class Call(Struct, array_like=True, gc=False):
    time: float
    counts: Counts
    alias: str
    effort: str | None

    def request(self, model: str | None, *, is_provisional: bool = False) -> Request:
        found = request((round(self.time),), from_ms(self.time), model, self.counts)
        found.provider = self.alias.partition("/")[0] if "/" in self.alias else None
        found.is_provisional, found.labels = is_provisional, {"effort": self.effort}
        return found


class CodeLog(LogParser, omit_defaults=True):
    started_at: datetime | None = None
    has_title: bool = False
    effort: str | None = None
    models: dict[str, str] = {}
    """By alias, the model that it last stood for."""
    announced: str | None = None
    """The alias of the request under way, where the log has named its model already."""
    last_alias: str | None = None
    unnamed: list[Call] = []
    """The calls whose model the log has not named yet."""
    records: int = 0
    steps: int = 0

    def parse(self, lines: Lines) -> Iterator[Session]:
        session = _session(lines.path)
        for line in lines.decode(Line, skip=_LONG_LINES, unless=b'"usage"', matters=holds_usage):
            try:
                self._read(line.type, lines, session)
            except ValueError as error:
                if line.type == "usage.record":
                    lines.reject(unknown_format(f"a usage record of an unknown shape: {error}"))
        session.started_at = self.started_at
        yield session

    def finish(self, path: Path) -> Iterator[Session]:
        """A turn that is under way or was killed names no model, and neither do early versions."""
        session = _session(path)
        session.started_at = self.started_at
        for call in self.unnamed:
            guess = self.models.get(call.alias) or call.alias.split("/", 1)[-1]
            session.requests.append(call.request(None if guess == _SET_BY_VARIABLES else guess, is_provisional=True))
        yield session

    def _read(self, type: str, lines: Lines, session: Session) -> None:
        if type == "usage.record":
            self._count(decode_json(lines.raw, Record), lines, session)
        elif type == "metadata":
            self.started_at = self.started_at or _start(lines.path, decode_json(lines.raw, Header))
        elif type in ("llm.request", "profile.bind", "config.update"):
            choice = decode_json(lines.raw, Choice)
            self.effort = choice.thinking_effort or self.effort
            if type == "llm.request" and choice.model and choice.model_alias:
                self.announced = choice.model_alias
                session.requests += self._name(choice.model_alias, choice.model)
        elif type == "turn.ended":
            reply = decode_json(lines.raw, TurnEnd).reply_model
            if reply and reply.model and self.last_alias is not None:
                session.requests += self._name(self.last_alias, reply.model)
            self.last_alias = self.announced = None
        elif type == "turn.prompt" and not self.has_title:
            prompt = decode_json(lines.raw, Prompt)
            if session.parent or not prompt.origin or prompt.origin.kind == "user":
                session.title = prompt_text(prompt.input)
                self.has_title = bool(session.title)
        elif type == "context.append_loop_event":
            self._check_step(decode_json(lines.raw, LoopEvent).event, lines)
        elif not type.startswith(_WITHOUT_REQUESTS):
            lines.skip_unknown(type)

    def _count(self, record: Record, lines: Lines, session: Session) -> None:
        usage, alias = record.usage, record.model or ""
        self.records, self.last_alias = self.records + 1, alias
        if usage.source in ("estimated", "partial"):
            lines.reject(
                "an answer whose token counts the provider did not send, so that Kimi Code only estimated them"
            )
            return
        counts = usage.input_other, usage.output, usage.input_cache_read, usage.input_cache_creation
        call = Call(record.time, counts, alias, self.effort)
        if alias == self.announced:
            session.requests.append(call.request(self.models[alias]))
        else:
            self.unnamed.append(call)

    def _name(self, alias: str, model: str) -> list[Request]:
        self.models[alias] = model
        named = [call.request(model) for call in self.unnamed if call.alias == alias]
        self.unnamed = [call for call in self.unnamed if call.alias != alias]
        return named

    def _check_step(self, event: Event, lines: Lines) -> None:
        """Each step repeats the counts of a record, just before or after it. That shows when records are missing."""
        if event.type == "step.end" and event.usage and holds_usage({"usage": event.usage}):
            self.steps += 1
            if self.steps > self.records + 1 and not lines.has_gap_since(1):
                lines.reject(unknown_format("a step whose token counts are in no usage record"))


def _start(path: Path, header: Header) -> datetime | None:
    """A fork copies the header too, so only its `state.json` shows that it started after its source."""
    state = peek(path.parents[2] / STATE, State)
    if state and state.forked_from:
        return state.created
    return from_ms(header.created_at) if header.created_at else None


def _session(path: Path) -> Session:
    return session_of(path.parents[2].name, path.parent.name)
