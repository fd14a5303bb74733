"""Turns a storage's conversations, entries and documents into sessions."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any
from zlib import crc32

import msgspec
from msgspec import Struct

from agentcode_pi.durable import buzz
from agentcode_pi.messages import UNCOUNTABLE, Message, Usage
from agentcode_usage import Request, Session, decode_json, from_ms, holds_usage, unknown_format

USAGE, AGENT, PLACES = KINDS = ("pi.usage", "pi.agent", "buzz.places")
"""The documents that are read."""

Revision = tuple[str, Any]
"""`base` with a value, or `delta` with a list of operations."""

_ENTRIES = ("pi.user", "pi.system", "pi.assistant", "pi.tool-result", "pi.compaction", "pi.reset")
_NOTHING = (0,) * 6


class Reference(Struct, rename="camel", gc=False):
    conversation_id: int | None = None


class Record(Struct, rename="camel", gc=False):
    """An entry or a conversation."""

    id: int
    kind: str | None = None
    conversation_id: int | None = None
    model: list[Message] | None = None
    owner: Reference | None = None
    parent: Reference | None = None


class Totals(Struct):
    models: dict[str, Usage] = {}
    tools: dict[str, Usage] = {}


class Configuration(Struct):
    cwd: str | None = None


def _amounts(usage: Usage) -> list[Any]:
    return [usage.input, usage.output, usage.cache_read, usage.cache_write, usage.cache_write_1h or 0, usage.usd or 0]


def _remainder(total: Usage, listed: Sequence[float]) -> Usage:
    """What `total` holds beyond the `listed` amounts."""
    rest: list[Any] = [None if a is None else a - b for a, b in zip(_amounts(total), listed, strict=True)]
    input, output, read, write, write_1h, usd = rest
    return Usage(input, output, read, write, max(write_1h, 0), round(usd, 10))  # Float errors differ between scans.


class Conversation(Struct, array_like=True):
    name: str | None = None
    """It is made from the first message, because conversation ids start again in every storage."""
    owner: int | None = None
    forked_from: int | None = None
    agent: str | None = None
    first_ms: int = 0
    last_ms: int = 0
    compacted_ms: int = 0
    has_prompt: bool = False
    has_place: bool = False
    lost_commit: int | None = None
    """The first commit in which one of its entries may have been lost."""
    listed: dict[str, list[int | float]] = {}
    """What its entries add up to, under the keys of its totals. A tool's key begins with a slash."""
    unlisted: dict[str, Usage] = {}
    """What only its totals hold: compactions, and tools that other tools called."""

    def sums(self) -> Iterator[Request]:
        for key, usage in self.unlisted.items():
            provider, _, model = key.partition("/")
            at = from_ms((provider and self.compacted_ms) or self.first_ms)
            request = usage.request((), at, model if provider else None, provider or None)
            request.key, request.is_sum = f"{self.name} {key}", True
            yield request


class Storage(Struct, array_like=True):
    conversations: dict[int, Conversation] = {}
    pending: dict[int, Session] = {}
    """What was read but not yet returned, by conversation."""

    def add_conversation(self, record: Record) -> None:
        conversation, _ = self._touch(record.id)
        conversation.owner = record.owner.conversation_id if record.owner else None
        conversation.forked_from = record.parent.conversation_id if record.parent else None

    def add_entry(self, raw: bytes, id: int | None = None) -> None:
        """Add an entry to conversation `id`, or to the one it names. Raises `ValueError` if it cannot be counted."""
        entry = decode_json(raw, Record)
        id = id or entry.conversation_id or 0
        is_read = any(message.usage for message in entry.model or ())
        if not is_read and entry.kind not in _ENTRIES and holds_usage(raw):
            raise ValueError(unknown_format(f"an entry of the unknown kind {entry.kind!r} holds token counts"))
        conversation, session = self._touch(id)
        if entry.kind == "pi.assistant" and not entry.model:
            raise ValueError(UNCOUNTABLE)
        for message in entry.model or ():
            at, usage = message.timestamp, message.usage
            if at and not conversation.name:
                self._begin(id, conversation, at, message)
            if at and at > conversation.last_ms:
                conversation.last_ms = at
            if usage or entry.kind == "pi.assistant":
                if not usage or not at or usage.is_unknown:
                    raise ValueError(UNCOUNTABLE)
                key = f"/{message.tool_name}" if message.role == "toolResult" else f"{message.provider}/{message.model}"
                listed = conversation.listed.get(key, _NOTHING)
                conversation.listed[key] = [a + (b or 0) for a, b in zip(listed, _amounts(usage), strict=True)]
                if request := message.request(usage, (at, entry.id, message.response_id), from_ms(at)):
                    session.requests.append(request)
            elif entry.kind == "pi.user" and not conversation.has_prompt:
                conversation.has_prompt, session.title = True, buzz.title_of(message.text())
            elif entry.kind == "pi.system":
                conversation.agent = buzz.agent_of(bytes(message.sections)) or conversation.agent
            elif entry.kind == "pi.compaction" and at:
                conversation.compacted_ms = max(conversation.compacted_ms, at)

    def add_document(self, kind: str, id: int, commit: int, value: object) -> None:
        """Take a document as it stood after a commit. All entries up to that commit must have been added."""
        if kind == USAGE:
            self._add_totals(id, commit, msgspec.convert(value, Totals))
        elif kind == AGENT:
            self._touch(id)[1].directory = msgspec.convert(value, Configuration).cwd
        else:
            for placed, channel, thread in buzz.places_of(value):
                if placed not in self.conversations or not self.conversations[placed].has_place:
                    conversation, session = self._touch(placed)
                    conversation.has_place, session.channel, session.thread = True, channel, thread

    def add_gap(self, id: int, reason: str) -> None:
        self._touch(id)[1].gaps.append(reason)

    def lose_entry(self, id: int, commit: int) -> None:
        conversation = self.conversations.setdefault(id, Conversation())
        conversation.lost_commit = conversation.lost_commit or commit

    def take_sessions(self) -> Iterator[Session]:
        """Return and forget what is pending for each conversation that has a name by now."""
        for id, session in list(self.pending.items()):
            conversation = self.conversations[id]
            if not conversation.name:
                continue
            del self.pending[id]
            session.id, session.agent = conversation.name, conversation.agent
            session.started_at, session.last_at = from_ms(conversation.first_ms), from_ms(conversation.last_ms)
            session.requests += conversation.sums()
            if conversation.owner is not None:
                owner = self.conversations.get(conversation.owner)
                session.parent = owner.name if owner else None
                if not session.parent:  # It is returned again once its owner has a name.
                    self._touch(id)
            yield session

    def _touch(self, id: int) -> tuple[Conversation, Session]:
        if id not in self.pending:
            self.pending[id] = Session("")
            self.conversations.setdefault(id, Conversation())
        return self.conversations[id], self.pending[id]

    def _begin(self, id: int, conversation: Conversation, at: int, message: Message) -> None:
        # One event can wake two agents in the same millisecond, but their prompts differ.
        conversation.name, conversation.first_ms = f"{at}-{id}-{crc32(message.text().encode()):08x}", at
        if conversation.forked_from in self.conversations:  # a fork does not repeat the instructions
            conversation.agent = self.conversations[conversation.forked_from].agent

    def _add_totals(self, id: int, commit: int, totals: Totals) -> None:
        conversation, session = self._touch(id)
        for key, total in (totals.models | {f"/{name}": usage for name, usage in totals.tools.items()}).items():
            rest = _remainder(total, conversation.listed.get(key, _NOTHING))
            counts = [count or 0 for count in (rest.input, rest.output, rest.cache_read, rest.cache_write)]
            if max(counts) <= 0:
                continue
            # A sum can never be taken back, and would count a lost entry twice once that is repaired.
            if min(counts) < 0 or (conversation.lost_commit and conversation.lost_commit <= commit):
                session.gaps.append("a conversation's entries do not match its totals, so its compactions are unknown")
            else:
                conversation.unlisted[key] = rest


def replay(revisions: Iterable[Revision]) -> object:
    """A document's value: its newest base with the later deltas applied. Raises `ValueError` if one does not fit."""
    root: list[Any] = []  # With a holder around it, the whole value is changed like any part of it.
    try:
        for kind, content in revisions:
            for verb, *arguments in [("r", content)] if kind == "base" else content:
                if verb == "r":
                    root[:] = arguments
                else:
                    _apply(root, verb, [0, *arguments[0]], arguments[1:])
        return root[0]
    except (LookupError, TypeError, AttributeError):
        raise ValueError("a change does not fit its value") from None


def _apply(holder: Any, verb: str, path: list[Any], arguments: list[Any]) -> None:
    *steps, key = path
    for step in steps:
        holder = holder[step]
    match verb, arguments:
        case "s", [value] if isinstance(holder, list) and key == len(holder):
            holder.append(value)
        case "s", [value]:
            holder[key] = value
        case "d", [] if isinstance(holder, dict):
            holder.pop(key, None)
        case "d", []:
            del holder[key]
        case "a", [text]:
            holder[key] += text
        case "t", [units]:
            holder[key] = holder[key].encode("utf-16-le")[2 * units :].decode("utf-16-le", "replace")
        case "p", [index, count, items]:
            holder[key][index : index + count] = items
        case "m", [order]:
            holder[key] = [holder[key][index] for index in order]
        case _:
            raise ValueError(f"the operation {verb!r} is unknown")
