"""Turns one logged answer into requests."""

import re
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from msgspec import Struct

from agentcode_usage import Count, Request, holds_usage

_is_anthropic_id = re.compile(r"msg_(?:\w+_)??01[A-Za-z0-9]{22}").fullmatch
_long_run = re.compile(r"(?=[A-Za-z-]*\d)[A-Za-z0-9-]{12,}|[A-Za-z]{20,}").search

Labels = Mapping[str, Any]
Prompt = tuple[int | None, int, int]
"""A request's input, cache reads and cache writes."""

PLACEHOLDER_TOKENS = 30
"""An answer's first event reports a few tokens of output, and some versions never log the final count."""


class CacheSplit(Struct, gc=False):
    ephemeral_1h_input_tokens: Count | None = None


class ServerTools(Struct, gc=False):
    web_search_requests: Count | None = None


class Counts(Struct, gc=False):
    input_tokens: Count | None = None
    output_tokens: Count | None = None
    cache_read_input_tokens: Count | None = None
    cache_creation_input_tokens: Count | None = None
    cache_creation: CacheSplit | None = None

    @property
    def prompt(self) -> Prompt:
        return self.input_tokens, self.cache_read_input_tokens or 0, self.cache_creation_input_tokens or 0

    def lacks_a_count(self) -> bool:
        cache = (self.cache_read_input_tokens, self.cache_creation_input_tokens)
        return None in cache or self.input_tokens is None or self.output_tokens is None

    def is_empty(self) -> bool:
        return not (self.output_tokens or any(self.prompt))

    def one_hour_tokens(self) -> int:
        return (self.cache_creation and self.cache_creation.ephemeral_1h_input_tokens) or 0


class Iteration(Counts, gc=False):
    type: str | None = None
    model: str | None = None


class Usage(Counts, gc=False):
    server_tool_use: ServerTools | None = None
    iterations: list[Iteration] | None = None
    speed: str | None = None
    service_tier: str | None = None
    inference_geo: str | None = None


_KNOWN_FIELDS = Usage.__struct_fields__


class Message(Struct, gc=False):
    id: str | None = None
    role: str | None = None
    model: str | None = None
    stop_reason: str | None = None
    usage: Usage | None = None

    @property
    def is_unfinished(self) -> bool:
        return self.stop_reason is None and ((self.usage and self.usage.output_tokens) or 0) <= PLACEHOLDER_TOKENS


class Answer(Struct, gc=False, array_like=True):
    """What is remembered of an answer's line, to recognise the lines of its later blocks."""

    id: str | None
    attempt: str | None
    """Claude Code's own reference for the attempt, or else the server's request id."""
    has_reference: bool
    prompt: Prompt
    stop_reason: str | None
    is_unfinished: bool
    calls_tool: bool
    key: str = ""

    def choose_key(self, uuid: str | None, previous: "Answer | None", *, follows: bool) -> None:
        """Find the key that all blocks and copies of this answer share. `follows` says that no turn came between."""
        earlier = previous if previous and previous.id == self.id else None
        if self.id and _is_anthropic_id(self.id):  # copies keep this id, and may lose all else
            if earlier and not follows and self._contradicts(earlier):  # a gateway can imitate it
                self.key = f"{self.id} line {uuid}"
            else:
                self.key = earlier.key if earlier else self.id
        elif self.attempt and (self.has_reference or _looks_unique(self.attempt)):
            self.key = f"{self.id} {self.attempt}"
        elif earlier and earlier.attempt == self.attempt and self._continues(earlier, follows):
            self.key = earlier.key
        elif not uuid:
            self.key = f"{self.id} {self.attempt or self.prompt}"
        else:  # a gateway's id may also come in other sessions, so the answer's first line identifies it
            self.key = f"{self.id} line {uuid}"

    def _contradicts(self, earlier: "Answer") -> bool:
        if self.has_reference and earlier.has_reference:
            return self.attempt != earlier.attempt
        are_final = self.stop_reason and earlier.stop_reason and any(self.prompt) and any(earlier.prompt)
        return bool(are_final and self.attempt and earlier.attempt and self.prompt != earlier.prompt)

    def _continues(self, earlier: "Answer", follows: bool) -> bool:
        if follows:  # some gateways guess the prompt's size, or leave it out, until the last block
            return earlier.is_unfinished or self.prompt == earlier.prompt or not any(self.prompt)
        if not (earlier.calls_tool and self.calls_tool):  # only a tool's result can come between an answer's blocks
            return False
        return self.prompt == earlier.prompt if any(earlier.prompt) else earlier.is_unfinished and any(self.prompt)


def _looks_unique(id: str | None) -> bool:
    """Whether an id has a long part that looks random or is a precise time, unlike `msg_7` or `chatcmpl-123`."""
    run = _long_run((id or "").removeprefix("chatcmpl-")[:200])
    return bool(run and len(set(run[0])) > 4)


def unknown_counts(message_id: str | None, usage: dict[str, object]) -> list[str]:
    """Name the fields that may have taken the place of a count that an answer lacks."""
    others = [
        name for name, count in usage.items() if name not in _KNOWN_FIELDS and holds_usage({"usage": {name: count}})
    ]
    if usage.get("input_tokens") is None or usage.get("output_tokens") is None:
        return others
    # A gateway often leaves out the cache's counts, and adds those of another API.
    return [name for name in others if "cache" in name.lower()] if _is_anthropic_id(message_id or "") else []


def requests_of(
    key: str, at: datetime, message: Message, usage: Usage, labels: Labels, cost: float | None = None
) -> list[Request]:
    """Return the answer's request, and one for each pass that its top-level counts leave out."""
    request = _request(key, at, message.model, usage, labels)
    request.cost_usd = cost
    request.web_searches = (usage.server_tool_use and usage.server_tool_use.web_search_requests) or 0
    request.is_lower_bound = message.is_unfinished
    if usage.speed == "fast":
        request.mode = "fast"
    elif usage.service_tier == "batch":
        request.mode = "batch"
    if usage.inference_geo == "us":
        request.region = "us"
    passes = usage.iterations or ()
    if not (request.output and (request.input or request.cache_read or request.cache_write)):
        _mark_unknown(request, message, usage)
    if not passes or (len(passes) == 1 and passes[0].type == "message" and not usage.is_empty()):
        return [request]
    return _with_passes(request, passes, is_empty=usage.is_empty())


def _mark_unknown(request: Request, message: Message, usage: Usage) -> None:
    """A gateway that does not count logs zeros, though no request is without a prompt."""
    if usage.is_empty():
        request.input = request.output = request.cache_read = request.cache_write = None
        request.is_lower_bound = False
    elif not _is_anthropic_id(message.id or ""):
        if not any(usage.prompt):
            request.input = None
        elif message.stop_reason in ("end_turn", "tool_use"):
            request.output = None


def _with_passes(request: Request, passes: Sequence[Iteration], *, is_empty: bool) -> list[Request]:
    # After a fallback the top-level counts are the serving model's, and each `message` pass was declined.
    served = "fallback_message" if any(each.type == "fallback_message" for each in passes) else "message"
    own = [each for each in passes if (each.type or served) == served]
    request.model = next((each.model for each in reversed(own) if each.model and served != "message"), request.model)
    # The top-level split is that of the first pass alone, which may have been declined.
    hour = sum(each.one_hour_tokens() for each in own)
    request.cache_write_1h = max(request.cache_write_1h, hour) if served == "message" else hour
    is_copy = is_empty and not all(each.is_empty() for each in passes)  # a fork zeroes only the top-level counts
    requests = [] if is_copy else [request]
    for index, each in enumerate(passes):
        is_free = each.type == "message" and not each.output_tokens  # it was declined before any output
        if (each.type or served) == served or is_free or each.is_empty():
            continue
        kind = "advisor" if each.type == "advisor_message" else each.type
        model = each.model or (request.model if kind == "compaction" else None)
        requests.append(_request(f"{request.key} {kind} {index}", request.at, model, each, request.labels))
        requests[-1].region, requests[-1].mode = request.region, None if kind == "advisor" else request.mode
    return requests


def _request(key: str, at: datetime, model: str | None, counts: Counts, labels: Labels) -> Request:
    read, write = counts.cache_read_input_tokens or 0, counts.cache_creation_input_tokens or 0  # absent without a cache
    hour = counts.one_hour_tokens()
    return Request(key, at, model, counts.input_tokens, counts.output_tokens, read, write, hour, labels=labels)
