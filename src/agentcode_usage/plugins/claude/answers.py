"""Turns one logged answer into requests."""

import re
from datetime import datetime

from msgspec import Struct

from agentcode_usage import Count, Request

_is_anthropic_id = re.compile(r"msg_(?:\w+_)??01[A-Za-z0-9]{22}").fullmatch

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


class Message(Struct, gc=False):
    id: str | None = None
    model: str | None = None
    stop_reason: str | None = None
    usage: Usage | None = None

    @property
    def is_unfinished(self) -> bool:
        return self.stop_reason is None and ((self.usage and self.usage.output_tokens) or 0) <= PLACEHOLDER_TOKENS


def identity(message_id: str | None, attempt: str | None, usage: Usage) -> str:
    """Copies keep Anthropic's id and may lose all else. A gateway's id may be the same for every answer."""
    if message_id and _is_anthropic_id(message_id):
        return message_id
    prompt = (usage.input_tokens, usage.cache_read_input_tokens or 0, usage.cache_creation_input_tokens or 0)
    return f"{message_id} {attempt or prompt}"


def requests_of(key: str, at: datetime, message: Message, usage: Usage, cost: float | None = None) -> list[Request]:
    """Return the answer's request and one for each advisor pass. Errors and copies with zeroed counts give none."""
    request = _request(key, at, message.model, usage)
    if not (request.input or request.output or request.cache_read or request.cache_write):
        return []
    request.cost_usd = cost
    request.web_searches = (usage.server_tool_use and usage.server_tool_use.web_search_requests) or 0
    request.is_lower_bound = message.is_unfinished
    if usage.speed == "fast":
        request.mode = "fast"
    elif usage.service_tier == "batch":
        request.mode = "batch"
    if usage.inference_geo == "us":
        request.region = "us"
    requests = [request]
    if usage.iterations and len(usage.iterations) > 1:
        # The top-level split is that of the first pass alone.
        passes = sum(each.one_hour_tokens() for each in usage.iterations if each.type == "message")
        request.cache_write_1h = max(request.cache_write_1h, passes)
    for index, iteration in enumerate(usage.iterations or ()):
        if iteration.type == "advisor_message":
            requests.append(_request(f"{key} advisor {index}", at, iteration.model, iteration))
            requests[-1].region = request.region
    return requests


def _request(key: str, at: datetime, model: str | None, counts: Counts) -> Request:
    return Request(
        key,
        at,
        model,
        counts.input_tokens,
        counts.output_tokens,
        counts.cache_read_input_tokens or 0,  # left out where nothing was cached
        counts.cache_creation_input_tokens or 0,
        counts.one_hour_tokens(),
    )
