"""Reads a session's `updates.jsonl`, which has one sum for each turn and model."""

import re
from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import PureWindowsPath
from typing import Annotated
from urllib.parse import unquote

from msgspec import Meta, Raw, Struct, field

from agentcode_usage import (
    Count,
    Lines,
    LogParser,
    Request,
    Retraction,
    Session,
    decode_json,
    from_ms,
    holds_usage,
    unknown_format,
)

TICKS_PER_USD = 10**10
LATE = timedelta(seconds=10)
"""A subagent that is cancelled may log its turn a moment after its parent has. A later turn is a resume of its own."""

_TOOL_RESULT = re.compile(rb'\{"timestamp":\d+,[^{]*+\{[^{]*+\{"sessionUpdate":"tool_call_update"')
_ANSWERS = ("agent_message_chunk", "agent_thought_chunk", "tool_call")
_WITHOUT_REQUESTS = (
    *("tool_call_update", "auto_compact_started", "auto_compact_completed"),
    *("subagent_progress", "goal_updated"),  # These keep tallies of what turns also hold.
)


class ModelUsage(Struct, rename="camel", gc=False):
    input_tokens: Count
    """With the cached tokens."""
    output_tokens: Count
    cached_read_tokens: Count = 0
    cache_creation_tokens: Count = 0
    cost_usd_ticks: Annotated[int, Meta(ge=0, le=10**15)] | None = None
    model_usage: "dict[str, ModelUsage] | None" = None

    def by_model(self) -> list[tuple[str | None, "ModelUsage"]]:
        if self.model_usage:
            return [(model, self.model_usage[model]) for model in sorted(self.model_usage)]
        return [(None, self)] if self.input_tokens or self.output_tokens else []

    def sum(self, key: tuple[object, ...], at: datetime, model: str | None) -> Request:
        if not self.input_tokens and not self.output_tokens:
            return Request(key, at, model, None, None, None, None, is_sum=True)
        read, write = self.cached_read_tokens, self.cache_creation_tokens
        input, usd = self.input_tokens - read - write, (self.cost_usd_ticks or 0) / TICKS_PER_USD
        return Request(
            key, at, model, input if input >= 0 else None, self.output_tokens, read, write, 0, 0, usd, is_sum=True
        )


class PromptMeta(Struct, rename="camel", gc=False):
    model_id: str | None = None
    host_turn: bool = False
    hide_from_scrollback: bool = False


class Update(Struct, gc=False):
    kind: str = field(name="sessionUpdate")
    prompt_id: str | None = None
    usage: ModelUsage | None = None
    child_session_id: str | None = None
    parent_prompt_id: str | None = None
    subagent_type: str | None = None
    content: Raw = Raw(b"null")
    meta: PromptMeta | None = field(default=None, name="_meta")


class EventMeta(Struct, rename="camel", gc=False):
    event_id: str = ""
    agent_timestamp_ms: Annotated[float, Meta(ge=0, le=10**14)] | None = None
    prompt_id: str | None = None
    stream_start_ms: float | None = None


class Params(Struct, gc=False):
    update: Update
    meta: EventMeta = field(default_factory=EventMeta, name="_meta")


class Line(Struct, gc=False):
    params: Params


class RawLine(Struct, gc=False):
    params: dict[str, Raw]


class Text(Struct, gc=False):
    text: str = ""


class Subagent(Struct, array_like=True):
    prompt: str | None
    """The parent's turn that started it."""
    has_finished: bool = False


class Updates(LogParser, omit_defaults=True):
    model: str | None = None
    open_turn: str | None = None
    titled: list[str] = []
    subagents: dict[str, Subagent] = {}
    """By session, those whose parent's turn has no sums yet."""

    def parse(self, lines: Lines) -> Iterator[Session]:
        folder = lines.path.parent
        directory = unquote(folder.parent.name)
        if not PureWindowsPath(directory).root:  # The name of a very long directory is shortened.
            directory = ""
        for line in lines.decode(Line, skip=_TOOL_RESULT, matters=holds_usage):
            update, meta = line.params.update, line.params.meta
            # A fork or a continued subagent copies events, and only their ids still say whose they are.
            session = Session(meta.event_id.rpartition("-")[0] or folder.name, directory=directory)
            if update.kind == "turn_completed":
                yield from self._end_turn(session, update, meta, lines)
            elif update.kind in _ANSWERS:
                yield from self._begin_turn(session, meta)
            elif update.kind == "user_message_chunk":
                yield from self._read_prompt(session, update)
            elif update.kind == "subagent_spawned" and (child := update.child_session_id):
                self.subagents[child] = Subagent(update.parent_prompt_id)
                yield Session(child, parent=session.id, labels={"subagent": update.subagent_type})
            elif update.kind == "subagent_finished":
                if subagent := self.subagents.get(update.child_session_id or ""):
                    subagent.has_finished = True
            elif update.kind not in _WITHOUT_REQUESTS:
                _reject_unread_usage(update, lines)

    def _read_prompt(self, session: Session, update: Update) -> Iterator[Session]:
        meta = update.meta or PromptMeta()
        self.model = meta.model_id or self.model
        if session.id in self.titled or meta.host_turn or meta.hide_from_scrollback:
            return
        try:
            session.title = decode_json(bytes(update.content), Text).text.strip()
        except ValueError:  # The text is used only for titles.
            return
        if session.title:
            self.titled.append(session.id)
            yield session

    def _begin_turn(self, session: Session, meta: EventMeta) -> Iterator[Session]:
        """A turn's size is unknown until it ends, and for good if it is killed. Its first sum has the same key."""
        if meta.stream_start_ms and meta.agent_timestamp_ms and meta.prompt_id not in (None, self.open_turn):
            self.open_turn, at = meta.prompt_id, from_ms(meta.agent_timestamp_ms)
            session.requests.append(Request((meta.prompt_id, 0), at, self.model, None, None, None, None, is_sum=True))
            yield session

    def _end_turn(self, session: Session, update: Update, meta: EventMeta, lines: Lines) -> Iterator[Session]:
        if not update.usage:
            _reject_unread_usage(update, lines)
        elif not update.prompt_id or not meta.agent_timestamp_ms:
            lines.reject(unknown_format("a turn without an id or a time"))
        elif sums := update.usage.by_model():
            at = from_ms(meta.agent_timestamp_ms)
            session.requests += [each.sum((update.prompt_id, n), at, model) for n, (model, each) in enumerate(sums)]
            yield session
            for child in [id for id, each in self.subagents.items() if each.prompt == update.prompt_id]:
                if self.subagents.pop(child).has_finished:  # The turn's sums include a subagent that ended within it.
                    yield Session(child, retractions=[Retraction(until=at + LATE)])


def _reject_unread_usage(update: Update, lines: Lines) -> None:
    """This looks only at the update, since the `totalTokens` beside most updates is the size of the context."""
    if holds_usage(decode_json(lines.raw, RawLine).params["update"], answers=False):
        lines.reject(unknown_format(f"an update of the type {update.kind!r} with token counts that are not read"))
