"""The keys that reports group and filter by. Any other well-formed key is a label that a plugin or a host gives."""

from typing import Literal

from agentcode_usage.base.errors import InputError
from agentcode_usage.base.labels import LOG_FOLDER, key_fault
from agentcode_usage.base.spelling import near_match

Kind = Literal["period", "profile", "session", "label"]
"""Where a key's value comes from: the request's time, a field of its `Profile`, its session, or its labels."""

ACCOUNT = "account"

_DIMENSIONS: dict[Kind, tuple[str, ...]] = {
    "period": ("hour", "day", "week", "month"),
    "profile": ("harness", "model", "provider", "machine"),
    "session": ("project", "agent", "session"),
    "label": (ACCOUNT, "branch", "subagent", "skill", "effort", "entry", "pr", "channel", "thread", LOG_FOLDER),
}

PERIODS, PROFILE_KEYS, SESSION_KEYS, STANDARD_LABELS = _DIMENSIONS.values()

REPORT_KEYS = tuple(key for keys in _DIMENSIONS.values() for key in keys)
"""The keys that every ledger has."""


def is_label(key: str) -> bool:
    return key in STANDARD_LABELS or key not in REPORT_KEYS


def checked_key(given: str, action: str) -> str:
    """Only the ledger knows which labels exist, so this refuses just what can be no key at all."""
    key = str(given).strip().lower()
    if key not in REPORT_KEYS and key_fault(key):
        raise unknown_key(key, action, ())
    return key


def unknown_key(key: str, action: str, labels: tuple[str, ...]) -> InputError:
    known = tuple(dict.fromkeys((*REPORT_KEYS, *labels)))
    example = "day,model" if action == "group" else "branch=main"
    match = near_match(key, known)
    advice = f"did you mean {match!r}?" if match else f"try {example} (the keys are {', '.join(known[:50])})"
    return InputError(f"cannot {action} by {key[:100]!r}; {advice}")
