"""Masks the keys and passwords that people paste into prompts, before a title or a parser's state is stored."""

import re
from collections.abc import Collection
from functools import cache

import msgspec

from agentcode_usage.base.text import printable

MASK = "[secret]"
TITLE_LENGTH = 120
_EXAMINED_LENGTH = 400

_PREFIXES = (
    r"sk[-_]|rk_|pk_live_|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|xai-|gsk_|hf_|npm_|pypi-|acu_|AIza|ya29\.|eyJ|A[KS]IA"
)
_LABELS = r"(?i:(?<![a-z])(?:(?:api)?key|token|secret|pass(?:word|wd|phrase)|pwd|credentials?))"

# In each pattern, the group `kept` is what stands before the secret. Ids do not match these.
_CERTAIN = (
    # The second and third cases are a key that was cut off, and one without capitals or digits.
    rf"(?P<kept>)(?<![A-Za-z0-9])(?:{_PREFIXES})"
    r"(?:(?=[\w.-]{0,60}[0-9A-Z])(?:[\w.-]{15,}[\w=]|[\w.-]{4,}(?=…$))|[\w-]{0,20}[a-z]{20}[\w-]*)",
    r"(?P<kept>://[^\s/:@]{0,100}:)(?!\[secret)(?:[^\s/]+(?=@)|(?![0-9]*…)[^\s/]+(?=…$))",
    r"(?P<kept>-----BEGIN [A-Z ]*PRIVATE KEY-----\s*)(?!\[secret)\S(?s:.*)",
    r"(?P<kept>\b(?i:bearer|basic) +)(?=[\w.~+/-]{0,60}[0-9])[\w.~+/=-]{12,}",
    # A value after a label counts only if it has a digit or is quoted, so that "token: refresh it" stays.
    rf"""(?P<kept>{_LABELS}["']?(?: *[=:] *| +is +)["']?)(?=[^\s"']{{0,60}}[0-9])[^\s"']{{8,}}""",
    rf"""(?P<kept>{_LABELS}["']? *[=:] *["'])(?!\[secret)[^"'\n]{{6,}}""",
    r"(?P<kept>(?i:pass(?:word|wd|phrase)|secret)\w{0,20}=)(?![\"']?\[secret)\S{4,}",
    r"(?P<kept>)\b[0-9a-f]{32}\.[A-Za-z0-9]{16}\b",
)
# These also match some ids, so they apply only to titles. A commit's hash and a UUID have no capitals, and stay.
_LIKELY = (
    r"(?P<kept>)(?<![A-Za-z0-9+/])(?=[\w+/-]*?[A-Z][a-z]{0,3}[0-9])(?=[\w+/-]*?[0-9][A-Z]{0,3}[a-z])"
    r"(?=[\w+/-]*?[A-Za-z0-9]{16})[A-Za-z0-9+][A-Za-z0-9+/_-]{31,}=*",
    rf"(?P<kept>{_LABELS} +)(?=[\w-]*[0-9])[\w-]{{20,}}",
)
_MAY_HOLD_A_SECRET = r"[A-Za-z0-9_+/.-]{12}|[=:…]|-----| is "


@cache
def _compiled(*patterns: str) -> list[re.Pattern[str]]:
    return [re.compile(pattern) for pattern in patterns]


def mask(text: str, *, is_prose: bool = False) -> str:
    """Replace each secret in `text`. In prose, long random-looking words count as secrets too."""
    if re.search(_MAY_HOLD_A_SECRET, text):  # most titles end here, and compile none of the patterns
        for pattern in _compiled(*_CERTAIN, *_LIKELY * is_prose):
            text = pattern.sub(rf"\g<kept>{MASK}", text)
    return text


def clean_title(text: str) -> str:
    """The first line, masked before it is shortened, because the start of a key is harder to recognise."""
    line = mask(text.lstrip()[:_EXAMINED_LENGTH].partition("\n")[0].rstrip(), is_prose=True)
    return printable(line if len(line) <= TITLE_LENGTH else f"{line[: TITLE_LENGTH - 1]}…")


def mask_state(packed: bytes, titles: Collection[str] = ()) -> bytes:
    """Mask the texts in a bookmark, where a parser may remember a prompt. Those among `titles` are prose."""

    def masked(value: object) -> object:
        if isinstance(value, str):
            is_prose = value in titles
            return mask(value, is_prose=is_prose) if is_prose or " " in value or "=" in value else _mask_word(value)
        if isinstance(value, list):
            return list(map(masked, value))
        return {key: masked(each) for key, each in value.items()} if isinstance(value, dict) else value

    before = msgspec.msgpack.decode(packed)
    after = masked(before)
    return packed if after == before else msgspec.msgpack.encode(after)


def _mask_word(word: str) -> str:
    """Most texts in a bookmark are ids, which need only this quick test."""
    return mask(word) if re.match(_PREFIXES, word) else word
