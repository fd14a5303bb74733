"""Masks the keys and passwords that people paste into prompts, before a title or a parser's state is stored."""

import re
from collections.abc import Iterable
from functools import lru_cache
from itertools import repeat

import msgspec

from agentcode_usage.base.substrings import contains
from agentcode_usage.base.text import printable

MASK = "[secret]"
TITLE_LENGTH = 120
_EXAMINED_LENGTH = 400

_KEY_STARTS = (
    *(b"sk-", b"sk_", b"rk_", b"pk_live_", b"ghp_", b"gho_", b"ghu_", b"ghs_", b"ghr_", b"github_pat_", b"glpat-"),
    *(b"xai-", b"gsk_", b"hf_", b"npm_", b"pypi-", b"acu_", b"AIza", b"ya29.", b"eyJ", b"AKIA", b"ASIA"),
)
_SLACK_START = b"xox"
_PREFIXES = b"|".join([*map(re.escape, _KEY_STARTS), _SLACK_START + b"[a-z]-"]).decode()
_LABELS = r"(?i:(?<![a-z])(?:(?:api)?key|token|secret|pass(?:word|wd|phrase)?|pwd|credentials?))"

_LABEL_WORDS = ("key", "token", "secret", "pass", "pwd", "credential")

# In each pattern, the group `kept` is what stands before the secret. No id matches these.
_PREFIXED_KEY = (
    # The second and third cases are a key that was cut off, and one without capitals or digits.
    rf"(?P<kept>)(?<![A-Za-z0-9])(?:(?:{_PREFIXES})"
    r"(?:(?=[\w.-]{0,60}[0-9A-Z])(?:[\w.-]{15,}[\w=]|[\w.-]{4,}(?=…$))|[\w-]{0,20}[a-z]{20}[\w-]*)"
    r"|[0-9a-f]{32}\.[A-Za-z0-9]{16}\b)"
)
# These are tried only on a text that has one of their words, which spares most titles all of them.
_PATTERNS_BY_WORDS = {
    ("://",): [r"(?P<kept>://[^\s/:@]{0,100}:)(?!\[secret)(?:[^\s/]+(?=@)|(?![0-9]*…)[^\s/]+(?=…$))"],
    ("-u", "-p"): [
        r"(?P<kept>\b(?:curl|wget)\b.{0,200}? (?:-u *|--user[ =])[\"']?[^\s:]{1,100}:)(?!\[secret)[^\s\"']+",
        r"(?P<kept>\b(?:(?:mysql|mariadb)\w*\b.{0,200}? -p|(?:sshpass|login)\b.{0,200}? -p +))(?!\[secret)\S{4,}",
    ],
    ("-----",): [r"(?P<kept>-----BEGIN [A-Z ]*PRIVATE KEY-----\s*)(?!\[secret)\S(?s:.*)"],
    ("bearer", "basic"): [r"(?P<kept>\b(?i:bearer|basic) +)(?=[\w.~+/-]{0,60}[0-9])[\w.~+/=-]{12,}"],
    _LABEL_WORDS: [
        # A value after a label counts only if it has a digit or is quoted, so that "token: refresh it" stays.
        rf"""(?P<kept>{_LABELS}["']?(?: *[=:] *| +is +)["']?)(?=[^\s"']{{0,60}}[0-9])[^\s"']{{8,}}""",
        rf"""(?P<kept>{_LABELS}["']? *[=:] *["'])(?!\[secret)[^"'\n]{{6,}}""",
        r"(?P<kept>(?i:pass(?:word|wd|phrase)|secret)\w{0,20}=|(?i:_pass|_pwd?)=)(?![\"']?\[secret)\S{4,}",
        r"(?P<kept>--(?i:pass(?:word|wd|phrase)?|token|secret|api-?key) +)(?=\S{0,60}[0-9!@#%])\S{6,}",
        rf"(?P<kept>{_LABELS} +)(?=[\w-]*[0-9])[\w-]{{20,}}",
    ],
}
_SHORTEST_KEY = 18
_SHORTEST_RANDOM_WORD = 32


@lru_cache(maxsize=16)  # a log gives the same title with every part
def mask(text: str, *, is_prose: bool = False) -> str:
    """Replace each secret in `text`. In prose, long random-looking words count too; elsewhere they are ids."""
    lower, longest_word = text.lower(), max(map(len, text.split()), default=0)
    patterns = [_PREFIXED_KEY] if longest_word >= _SHORTEST_KEY or text.endswith("…") else []
    for words, more in _PATTERNS_BY_WORDS.items():
        if any(map(lower.__contains__, words)):
            patterns += more
    for pattern in patterns:
        text = re.sub(pattern, rf"\g<kept>{MASK}", text)
    if is_prose and longest_word >= _SHORTEST_RANDOM_WORD:
        long_word = rf"[A-Za-z0-9+/_-]{{{_SHORTEST_RANDOM_WORD},}}=*"
        text = re.sub(long_word, lambda word: MASK if _looks_random(word[0]) else word[0], text)
    return text


def _looks_random(word: str) -> bool:
    """Names and paths consist of longer syllables. A commit's hash and a UUID do not mix cases."""
    syllables = re.findall(r"[A-Z]?[a-z]+|[A-Z]+|[0-9]+", word)
    has_all_kinds = all(re.search(kind, word) for kind in ("[A-Z]", "[a-z]", "[0-9]"))
    is_unbroken = re.search(r"[A-Za-z0-9]{16}", word)
    return bool(has_all_kinds and is_unbroken) and sum(map(len, syllables)) < 3.5 * len(syllables)


def clean_title(text: str) -> str:
    """The first line, masked before it is shortened, because the start of a key is harder to recognise."""
    line = mask(text.lstrip()[:_EXAMINED_LENGTH].partition("\n")[0].rstrip(), is_prose=True)
    return printable(line if len(line) <= TITLE_LENGTH else f"{line[: TITLE_LENGTH - 1]}…")


def may_hold_secret(packed: bytes, titles: Iterable[str]) -> bool:
    """A quick test of whether a bookmark needs `mask_state`, given the titles that its parser returned."""
    starts = (title.lstrip()[:_EXAMINED_LENGTH] for title in titles)
    has_key_start = any(map(contains, repeat(packed), (*_KEY_STARTS, _SLACK_START)))
    return has_key_start or any(mask(start, is_prose=True) != start for start in starts)


def mask_state(packed: bytes, titles: Iterable[str]) -> bytes:
    """Mask the texts in a bookmark, where a parser may remember a prompt. Those that begin like a title are prose."""
    starts = tuple(filter(None, (title.lstrip().removesuffix("…")[:TITLE_LENGTH] for title in titles)))

    def masked(value: object) -> object:
        if isinstance(value, str):
            return mask(value, is_prose=value.lstrip().startswith(starts))
        if isinstance(value, list):
            return list(map(masked, value))
        return {key: masked(each) for key, each in value.items()} if isinstance(value, dict) else value

    before = msgspec.msgpack.decode(packed)
    after = masked(before)
    return packed if after == before else msgspec.msgpack.encode(after)
