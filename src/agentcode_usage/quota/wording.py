"""Names for windows and spans. A window is named by its length or kind, never by its place in a reply."""

from agentcode_usage.quota.readings import Window

_UNITS = (("day", 86400), ("hour", 3600), ("minute", 60))
_KINDS = {"spend": "Spending limit", "tools": "Tool calls", "unknown": "Other limit"}


def short_span(seconds: float) -> str:
    """Such as `5h` or `3d 4h`."""
    hours, minutes = divmod(int(max(0, seconds)) // 60, 60)
    days, hours = divmod(hours, 24)
    parts = [(days, "d"), (hours, "h")] if days else [(hours, "h"), (minutes, "m")]
    return " ".join(f"{count}{unit}" for count, unit in parts if count) or "<1m"


def window_label(window: Window) -> str:
    if window.scope in _KINDS:
        return _KINDS[window.scope]
    family = f" ({window.name or 'some models'})" if window.scope == "model-family" else ""
    return f"{_length(window.seconds)} window{family}"


def _length(seconds: float | None) -> str:
    if seconds is None:
        return "Current"
    if 28 <= seconds / 86400 <= 31:
        return "Monthly"
    for unit, size in _UNITS:
        count = round(seconds / size)
        if count and abs(seconds - count * size) <= seconds / 100:
            return f"{count}-{unit}"
    return f"{seconds:.0f}-second"
