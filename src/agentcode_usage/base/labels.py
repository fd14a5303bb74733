"""What a label may be called, how many and how long labels may be, and how they are typed."""

import re
from collections.abc import Iterable, Mapping

from agentcode_usage.base.errors import InputError
from agentcode_usage.base.secrets import mask
from agentcode_usage.base.text import printable

MAX_LABELS = 16
MAX_LABEL_LENGTH = 200
_FOLDER_LENGTH = 4096

LOG_FOLDER = "log_folder"
"""The scan gives each request this label, from which its account follows."""

ALWAYS_THERE = frozenset(("model", "provider", "project", "branch", "effort", "entry", LOG_FOLDER))
"""A request that lacks one of these keys may well have had a value that its log does not show, so it is "unknown"."""

RESERVED_KEYS = frozenset(
    (
        *("hour", "day", "week", "month", "harness", "model", "provider", "machine", "project", "agent", "session"),
        *("title", "subtree", "subtree_cost_usd", "harnesses", "costliest_model", "last_day", "labels", LOG_FOLDER),
        *("requests", "input", "output", "cache_read", "cache_write", "cache_write_1h", "web_searches", "tokens"),
        *("cost_usd", "recorded_usd", "estimated_usd", "unpriced", "incomplete_requests", "partial"),
        *("cache_hit_rate", "last_at", "pick", "to_dict"),
    )
)
"""The names that a report's row already has."""


def key_fault(key: object) -> str | None:
    """Why no label can have this key."""
    if not isinstance(key, str) or not re.fullmatch(r"[a-z][a-z0-9_.-]{0,39}", key):
        return "start it with a lower-case letter, and use at most 40 of a-z 0-9 _ . -"
    return "a report's row has a field of that name, so choose another" if key in RESERVED_KEYS else None


def check_labels(labels: Mapping[str, str | None]) -> dict[str, str]:
    """The labels that have a value. Raises `InputError` for any that a scan would leave out or shorten."""
    if not isinstance(labels, Mapping):
        raise InputError("labels must be a mapping, such as {'task': 'checkout'}")
    for key, value in labels.items():
        if fault := key_fault(key):
            raise InputError(f"{str(key)[:50]!r} cannot be a label's key: {fault}")
        if value is not None and not (isinstance(value, str) and len(value) <= MAX_LABEL_LENGTH):
            raise InputError(f"the label {key} must be text of at most {MAX_LABEL_LENGTH} characters")
    given = {key: value for key, value in labels.items() if value}
    if len(given) > MAX_LABELS:
        raise InputError(f"there are {len(given)} labels; give at most {MAX_LABELS}")
    return given


def clean_labels(given: Mapping[str, object], folder: str | None = None) -> dict[str, str]:
    """What is stored of these labels. A wrong one is left out, since it must not cost its request."""
    kept = sorted((key, str(value)) for key, value in given.items() if _is_value(value) and not key_fault(key))
    labels = {key: _clean_value(value) for key, value in kept[:MAX_LABELS]}
    return labels | {LOG_FOLDER: printable(folder[:_FOLDER_LENGTH])} if folder else labels


def _is_value(value: object) -> bool:
    return bool(value.strip()) if isinstance(value, str) else type(value) is int and value.bit_length() <= 64


def _clean_value(text: str) -> str:
    text = printable(mask(text.strip()[: 2 * MAX_LABEL_LENGTH]))
    return text if len(text) <= MAX_LABEL_LENGTH else f"{text[: MAX_LABEL_LENGTH - 1]}…"


def split_pairs(pairs: Iterable[str]) -> dict[str, list[str]]:
    """The values of each key in texts such as `branch=main`."""
    found: dict[str, list[str]] = {}
    for pair in pairs:
        key, has_sign, value = pair.partition("=")
        if not has_sign:
            raise InputError(f"{pair[:100]!r} is not KEY=VALUE; write it like branch=main")
        found.setdefault(key.strip(), []).append(value)
    return found
