"""What the two stores have in common."""

import re
from datetime import datetime
from typing import TypeVar

from msgspec import ValidationError

from agentcode_usage import AgentcodeError, Request, decode_json, from_ms, unknown_format

T = TypeVar("T")

# These providers hand the work to another harness, which logs it too.
_HARNESS_BEHIND = {"claude-code": "claude", "openai-codex-cli": "codex", "opencode": "opencode"}

_STARTS_WITH_TIME = re.compile(r"(\d{13})(?:_[^_]+)?")


def start_in(id: str) -> datetime | None:
    """The id of a task or a session begins with the time at which it was made."""
    found = _STARTS_WITH_TIME.fullmatch(id)
    return from_ms(int(found[1])) if found else None


def make_request(
    key: tuple[object, ...],
    ms: int,
    model: str | None,
    provider: str | None,
    counts: tuple[int, int, int, int],
    cost: float | None,
    *,
    input_holds_cache: bool,
) -> Request:
    request = Request(key, from_ms(ms), model, None, None, None, None, cost_usd=cost, provider=provider)
    request.also_logged_by = _HARNESS_BEHIND.get(provider or "")
    input, output, read, write = counts
    if any(counts):
        request.input = max(input - read - write, 0) if input_holds_cache else input
        request.output, request.cache_read, request.cache_write = output, read, write
    else:  # A gateway that does not count leaves zeros. So does an answer that broke off, so it counts as no request.
        request.is_sum = True
    return request


def decode_document(raw: bytes, shape: type[T]) -> T:
    try:
        return decode_json(raw, shape)
    except ValidationError as error:
        raise AgentcodeError(unknown_format(f"it has an unknown shape: {error}")) from None
