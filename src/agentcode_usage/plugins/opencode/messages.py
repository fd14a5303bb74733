"""The JSON of OpenCode's messages and their parts, wherever it is stored, and the requests that it stands for."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Annotated, Any

from msgspec import Meta, Raw, Struct, field

from agentcode_usage import Count, Request, decode_json, from_ms, holds_usage, unknown_format

Milliseconds = Annotated[float, Meta(ge=0, le=10**14)]

FILE_TITLE, PROMPT_TITLE, STORED_TITLE = range(3)
"""The ranks of titles. OpenCode no longer updates the files of the JSON store."""

_PARTS_WITHOUT_REQUESTS = ("text", "reasoning", "tool", "file", "subtask", "compaction", "retry")
is_step = re.compile(rb'"type": ?"step-finish"').search
_is_placeholder = re.compile(r"(New|Child) session - \d{4}-\d\d-\d\dT").match


class Cache(Struct, gc=False):
    read: Count | None = None
    write: Count | None = None


class Tokens(Struct, gc=False):
    input: Count | None = None
    output: int | None = None
    """It is negative where OpenCode took off reasoning that the provider had not included."""
    reasoning: Count | None = None
    total: int | None = None
    cache: Cache = field(default_factory=Cache)

    def counts(self) -> list[int | None]:
        """Input, output with reasoning, cache reads and cache writes."""
        counts = [self.input, self.output, self.cache.read, self.cache.write]
        # Versions differ in whether `output` holds the reasoning, and one session may have been used with both.
        if self.reasoning and self.output is not None and self.total != sum(filter(None, counts)):
            counts[1] = self.output + self.reasoning
        return counts


class Times(Struct, gc=False):
    created: Milliseconds
    completed: Milliseconds | None = None


class Step(Struct, gc=False, kw_only=True):
    """What one request used. A message and a `step-finish` part both hold these fields."""

    cost: float | None = None
    tokens: Tokens | None = None


class Part(Struct, gc=False):
    type: str
    text: str = ""
    synthetic: bool = False


class Answer(Step, gc=False, kw_only=True):
    """The fields that a message has in both versions of OpenCode."""

    time: Times | None = None
    finish: str | None = None
    error: Raw = Raw(b"null")
    agent: Any = None

    @property
    def is_finished(self) -> bool:
        return bool(self.time and self.time.completed)

    @property
    def has_succeeded(self) -> bool:
        return self.is_finished and self.finish != "error" and bytes(self.error) == b"null"

    def label(self, requests: list[Request], effort: Any, *, is_subagent: bool) -> list[Request]:
        """`agent` is also set outside subagents, and within one it names a compaction or a summary."""
        agent = self.agent if is_subagent and self.agent not in ("compaction", "summary", "title") else None
        for request in requests:
            request.labels = {"subagent": agent, "effort": None if effort == "default" else effort}
        return requests

    def requests_of(self, steps: list[Step], model: str | None, provider: str | None, served: bool) -> list[Request]:
        """One for each step. A step without counts is a request of unknown size if it was `served`."""
        requests = []
        seen = Counter[str]()
        for step in steps:
            if not self.time or not step.tokens or step.tokens.input is step.tokens.output is None:
                raise ValueError(unknown_format("an answer without a time or token counts"))
            input, output, read, write = counts = step.tokens.counts()
            # A fork copies messages under new ids, so the key is made from what the copy keeps.
            key = f"{self.time.created:.0f} {provider} {model} {input} {output} {read} {write}"
            if not any(counts):
                if not served:
                    continue
                key, input, output, read, write = f"{key} {self.time.completed}", None, None, None, None
            seen[key] += 1
            key = key if seen[key] == 1 else f"{key} {seen[key]}"
            at = from_ms(self.time.created)
            requests.append(Request(key, at, model, input, output, read, write, cost_usd=step.cost, provider=provider))
        return requests


class Message(Answer, gc=False):
    """A message of version 1."""

    role: str
    model: str | None = field(default=None, name="modelID")
    provider: str | None = field(default=None, name="providerID")
    variant: Any = None

    def steps(self, parts: Iterable[bytes]) -> list[Step]:
        """Its `step-finish` parts, or else itself. With several, the message holds only the last one's tokens."""
        steps = list(filter(is_step, parts))
        return [decode_json(step, Step) for step in steps] if len(steps) > 1 else [self]

    def requests(self, parts: Sequence[bytes], *, is_subagent: bool) -> list[Request]:
        """There are none for a prompt, a refusal or an answer that has no counts yet."""
        if self.role != "assistant":
            return []
        # A shell command or a subtask that the user starts is also stored as an answer, but it has no step.
        served = self.has_succeeded and (self.finish not in (None, "tool-calls") or any(map(is_step, parts)))
        requests = self.requests_of(self.steps(parts), self.model, self.provider, served)
        return self.label(requests, self.variant, is_subagent=is_subagent)


def read_message(raw: bytes, shape: type[Message] = Message) -> Message:
    message = decode_json(raw, shape)
    if message.role not in ("user", "assistant") and holds_usage(raw):
        raise ValueError(unknown_format(f"it has the unknown role {message.role!r}, and token counts"))
    return message


def check_parts(parts: Iterable[bytes]) -> None:
    """Raise `ValueError` for token counts in a part that is not counted."""
    for raw in parts:
        if (
            not is_step(raw)
            and holds_usage(raw)
            and (type := decode_json(raw, Part).type) not in _PARTS_WITHOUT_REQUESTS
        ):
            raise ValueError(unknown_format(f"a part of the unknown type {type!r} holds token counts"))


def real_title(title: str | None) -> str | None:
    """None for the title that a session has until a model has named it."""
    return None if not title or _is_placeholder(title) else title


def typed_text(parts: Iterable[bytes]) -> str | None:
    """The first text among a prompt's parts that OpenCode did not add itself."""
    for raw in parts:
        try:
            part = decode_json(raw, Part)
        except ValueError:  # The text is used only for titles.
            continue
        if part.type == "text" and part.text.strip() and not part.synthetic:
            return part.text
    return None


def repository(worktree: str | None) -> str | None:
    """A project's main checkout. Sessions outside any repository share a project whose checkout is `/`."""
    return None if worktree == "/" else worktree
