"""Recognises usage in a form that no parser knows, so that a harness's new format becomes a gap and not a loss."""

import re

import msgspec

UPGRADE = "the format may have changed, so upgrade agentcode-usage"

# These stay uncompiled, since most scans never need them. Within a JSON string, quotes are escaped and do not match.
_KINDS = rb"in|input|out|output|prompt|completion|cached?|read|write|reasoning|thoughts|candidates|total"
_COUNT_NAME = rb"(?!\w{0,30}(?:max|limit|budget))(?:\w{0,30}(?:%b)_?tokens?(?:_?count)?|tokens?_?(?:%b|count)|tokens)"
_GROUP_NAME = rb"usage|usage_?metadata|\w{0,30}tokens|\w{0,30}token_?(?:usage|counts)"
_COUNT = rb'"(?:%b)"\s*:\s*[1-9]|"(?:%b)"\s*:\s*\{[^{}]{0,500}?"\s*:\s*[1-9]' % (
    _COUNT_NAME % (_KINDS, _KINDS),
    _GROUP_NAME,
)
_ANSWER = rb'"(?:role|type)"\s*:\s*"assistant"|"role"\s*:\s*"model"'


def unknown_format(what: str) -> str:
    """Word the reason for a gap that a newer version may be able to read."""
    return f"{what[:200]} ({UPGRADE})"


def holds_usage(value: object, *, answers: bool = True) -> bool:
    """Whether JSON text, or a decoded value, has a token count above 0 or, with `answers`, a model's answer."""
    raw = _as_json(value)
    lower = raw.lower()  # every count's name has one of these words, and to find them is many times quicker
    has_count = (b"token" in lower or b"usage" in lower) and re.search(_COUNT, lower)
    return bool(has_count) or (answers and holds_answer(raw))


def holds_answer(raw: bytes) -> bool:
    return (b'"assistant"' in raw or b'"model"' in raw) and bool(re.search(_ANSWER, raw))


def _as_json(value: object) -> bytes:
    if isinstance(value, str):
        return value.encode("utf-8", "replace")
    return bytes(value) if isinstance(value, bytes | bytearray | msgspec.Raw) else msgspec.json.encode(value)
