"""Turns a storage's conversations, entries and documents into sessions."""

from collections.abc import Iterator
from zlib import crc32

import msgspec
from msgspec import Struct

from agentcode_pi.durable import buzz
from agentcode_pi.durable.documents import AGENT, USAGE
from agentcode_pi.messages import UNCOUNTABLE, Message, Usage
from agentcode_usage import Request, Session, from_ms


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


class Tally(Struct, array_like=True, gc=False):
    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    cache_write_1h: int = 0
    usd: float = 0

    def add(self, usage: Usage) -> None:
        self.input += usage.input or 0
        self.output += usage.output or 0
        self.cache_read += usage.cache_read or 0
        self.cache_write += usage.cache_write or 0
        self.cache_write_1h += usage.cache_write_1h or 0
        self.usd += usage.usd or 0

    def short_of(self, total: Usage) -> Usage:
        """What `total` holds beyond this."""

        def rest(count: int | None, listed: int) -> int | None:
            return None if count is None else count - listed

        return Usage(
            rest(total.input, self.input),
            rest(total.output, self.output),
            rest(total.cache_read, self.cache_read),
            rest(total.cache_write, self.cache_write),
            max((total.cache_write_1h or 0) - self.cache_write_1h, 0),
            round((total.usd or 0) - self.usd, 10),  # without the dust, which differs from one scan to the next
        )


class Conversation(Struct, array_like=True):
    name: str | None = None
    """Given by its first message. Its id will not do, since ids start again in every storage."""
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
    listed: dict[str, Tally] = {}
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
    news: dict[int, Session] = {}
    """What is still to be told, by conversation."""

    def add_conversation(self, record: Record) -> None:
        conversation, _ = self._touch(record.id)
        conversation.owner = record.owner.conversation_id if record.owner else None
        conversation.forked_from = record.parent.conversation_id if record.parent else None

    def add_entry(self, id: int, entry: Record) -> None:
        """Raises `ValueError` for one that cannot be counted."""
        conversation, news = self._touch(id)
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
                conversation.listed.setdefault(key, Tally()).add(usage)
                if usage.has_tokens:
                    mark, model = (at, entry.id, message.response_id), message.response_model or message.model
                    news.requests.append(usage.request(mark, from_ms(at), model, message.provider))
            elif entry.kind == "pi.user" and not conversation.has_prompt:
                conversation.has_prompt, news.title = True, buzz.title_of(message.text())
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
                    conversation, news = self._touch(placed)
                    conversation.has_place, news.channel, news.thread = True, channel, thread

    def add_gap(self, id: int, reason: str) -> None:
        self._touch(id)[1].gaps.append(reason)

    def lose_entry(self, id: int, commit: int) -> None:
        conversation = self.conversations.setdefault(id, Conversation())
        conversation.lost_commit = conversation.lost_commit or commit

    def tell(self) -> Iterator[Session]:
        """The news of each conversation that has a name by now."""
        for id, session in list(self.news.items()):
            conversation = self.conversations[id]
            if not conversation.name:
                continue
            del self.news[id]
            session.id, session.agent = conversation.name, conversation.agent
            session.started_at, session.last_at = from_ms(conversation.first_ms), from_ms(conversation.last_ms)
            session.requests += conversation.sums()
            if conversation.owner is not None:
                owner = self.conversations.get(conversation.owner)
                session.parent = owner.name if owner else None
                if not session.parent:  # it is told again once its owner has a name
                    self._touch(id)
            yield session

    def _touch(self, id: int) -> tuple[Conversation, Session]:
        if id not in self.news:
            self.news[id] = Session("")
            self.conversations.setdefault(id, Conversation())
        return self.conversations[id], self.news[id]

    def _begin(self, id: int, conversation: Conversation, at: int, message: Message) -> None:
        # One event can wake two agents in the same millisecond, but their prompts differ.
        conversation.name, conversation.first_ms = f"{at}-{id}-{crc32(message.text().encode()):08x}", at
        if conversation.forked_from in self.conversations:  # a fork does not repeat the instructions
            conversation.agent = self.conversations[conversation.forked_from].agent

    def _add_totals(self, id: int, commit: int, totals: Totals) -> None:
        conversation, news = self._touch(id)
        for key, total in (totals.models | {f"/{name}": usage for name, usage in totals.tools.items()}).items():
            rest = conversation.listed.get(key, Tally()).short_of(total)
            counts = [count or 0 for count in (rest.input, rest.output, rest.cache_read, rest.cache_write)]
            if max(counts) <= 0:
                continue
            # A sum can never be taken back, and would count a lost entry twice once that is mended.
            if min(counts) < 0 or (conversation.lost_commit and conversation.lost_commit <= commit):
                news.gaps.append("a conversation's entries do not match its totals, so its compactions are unknown")
            else:
                conversation.unlisted[key] = rest
