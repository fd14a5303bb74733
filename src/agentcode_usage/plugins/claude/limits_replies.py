"""The shapes in which Anthropic and Claude Code tell of limits."""

from datetime import datetime

from agentcode_usage import Balance, Json, Reading, Window, percent_of

SESSION = 5 * 3600
WEEK = 7 * 86400

_LENGTHS = {"five_hour": SESSION, "seven_day": WEEK}
_FAMILIES = {"seven_day_opus": "Opus", "seven_day_sonnet": "Sonnet"}
_KINDS = {"session": SESSION, "weekly_all": WEEK}
_OTHER_KEYS = ("limits", "spend", "extra_usage", "seven_day_oauth_apps", "seven_day_cowork", "seven_day_routines")
_MAX_EXPONENT = 12


def from_usage(usage: Json, *, plan: str | None = None, observed_at: datetime | None = None) -> Reading | None:
    """The reply of the usage endpoint. None if this is not one."""
    if not usage.has(*_LENGTHS, *_FAMILIES, *_OTHER_KEYS):
        return None
    listed = [_listed_window(entry) for entry in usage["limits"].objects]
    windows = listed + [flat for flat in _flat_windows(usage) if not any(_repeats(flat, each) for each in listed)]

    spend, extra = usage["spend"], usage["extra_usage"]
    spent = extra_spent = limit = percent = None
    if extra["is_enabled"].value is True:
        extra_spent = Balance(_major(extra["used_credits"].amount, 2), extra["currency"].text or "USD")
        if not spend.is_object:
            limit = extra["monthly_limit"].amount
            percent = _first(percent_of(extra["used_credits"].amount, limit), extra["utilization"].number)
    if spend["enabled"].value is True:
        spent, limit = _money(spend["used"]), _money(spend["limit"]).amount
        percent = _first(percent_of(spent.amount, limit), spend["percent"].number)
    if limit:
        windows.append(Window(percent, scope="spend", overflow=any(window.binds for window in windows)))
    return Reading(windows, plan, observed_at=observed_at, spend=spent, extra_usage=extra_spent)


def from_session(message: Json) -> Reading | None:
    """What Claude Code hands its status line, or a `rate_limit_event` of its JSON stream. None for other messages."""
    if message["type"].text == "rate_limit_event":
        return _from_event(message["rate_limit_info"])
    if not message.has("rate_limits", "context_window", "model"):
        return None
    return Reading(
        [
            Window(window["used_percentage"].number, seconds, window["resets_at"].epoch_seconds)
            for key, seconds in _LENGTHS.items()
            if (window := message["rate_limits"][key]).is_object
        ]
    )


def _from_event(info: Json) -> Reading:
    rejected_by = info["rateLimitType"].text if info["status"].text == "rejected" else None
    windows = []
    for key, seconds in _LENGTHS.items():
        if (window := info["unifiedWindows"][key]).is_object:
            windows.append(
                Window(percent_of(window["utilization"].number, 1), seconds, window["resetsAt"].epoch_seconds)
            )
        elif key == rejected_by:  # it gives no figure, but a window that refuses work is full
            windows.append(Window(100, seconds, info["resetsAt"].epoch_seconds))
    return Reading(windows, blocked=rejected_by in _LENGTHS)


def _listed_window(entry: Json) -> Window:
    kind, family = entry["kind"].text, entry["scope"]["model"]["display_name"].text
    percent, resets_at = entry["percent"].number, entry["resets_at"].iso_time
    active = entry["is_active"].value is not False
    if kind in _KINDS:
        return Window(percent, _KINDS[kind], resets_at, active=active)
    if kind == "weekly_scoped" and family:
        return Window(percent, WEEK, resets_at, "model-family", family, active=active)
    return Window(percent, None, resets_at, "unknown", active=active)


def _flat_windows(usage: Json) -> list[Window]:
    return [
        Window(
            usage[key]["utilization"].number,
            _LENGTHS.get(key, WEEK),
            usage[key]["resets_at"].iso_time,
            "model-family" if key in _FAMILIES else "all-models",
            _FAMILIES.get(key),
        )
        for key in (*_LENGTHS, *_FAMILIES)
        if usage[key].is_object
    ]


def _repeats(flat: Window, listed: Window) -> bool:
    same_family = (flat.name or "").lower() in (listed.name or "").lower()
    return same_family and (flat.scope, flat.seconds) == (listed.scope, listed.seconds)


def _money(money: Json) -> Balance:
    return Balance(_major(money["amount_minor"].amount, _first(money["exponent"].number, 2)), money["currency"].text)


def _major(minor: float | None, exponent: float | None) -> float | None:
    return None if minor is None or exponent is None or exponent > _MAX_EXPONENT else minor / 10**exponent


def _first(figure: float | None, otherwise: float | None) -> float | None:
    return otherwise if figure is None else figure
