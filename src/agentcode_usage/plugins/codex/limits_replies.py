"""Codex's limits, which the endpoint, the session logs and the app server each spell their own way."""

from collections.abc import Mapping
from datetime import datetime

from msgspec.structs import replace

from agentcode_usage import Balance, Json, QuotaError, Reading, Window, percent_of

MAIN = "codex"

_USAGE_KEYS = ("plan_type", "rate_limit", "additional_rate_limits", "spend_control", "individual_limit", "credits")


def limit_id(limit: Json) -> str:
    return limit["limit_id", "limitId"].text or MAIN


def from_usage(usage: Json, now: datetime) -> Reading:
    """The endpoint's reply."""
    if not usage.has(*_USAGE_KEYS):
        raise QuotaError("bad_reply")
    main, control = usage["rate_limit"], usage["spend_control"]
    windows = _windows(main, now)
    for side in usage["additional_rate_limits"].objects:
        windows += _for_family(_windows(side["rate_limit"], now), side["limit_name", "metered_feature"].text)
    windows += _spend(control["individual_limit"] or usage["individual_limit"] or main["individual_limit"], now)
    refused = main["allowed"].value is False or main["limit_reached"].value is True or control["reached"].value is True
    return _reading(usage, windows, blocked=refused)


def from_limits(limits: Mapping[str, tuple[Json, datetime]]) -> Reading:
    """The logs' or the app server's limits by their id, each with the time it was read."""
    if not limits:
        return Reading([])
    main, observed_at = limits.get(MAIN) or (Json(), max(at for _, at in limits.values()))
    windows = _windows(main, observed_at) + _spend(main["individual_limit", "individualLimit"], observed_at)
    for id, (side, at) in limits.items():
        if id != MAIN:
            family = _for_family(_windows(side, at), side["limit_name", "limitName"].text or id)
            windows += [replace(window, observed_at=at) for window in family]
    refused = main["spend_control_reached", "spendControlReached"].value is True
    return replace(_reading(main, windows, blocked=refused), observed_at=observed_at)


def _reading(account: Json, windows: list[Window], *, blocked: bool) -> Reading:
    reached = account["rate_limit_reached_type", "rateLimitReachedType"]
    return Reading(
        windows,
        plan=account["plan_type", "planType"].text,
        blocked=blocked or bool(reached.text or reached["type"].text),
        credits=Balance(account["credits"]["balance"].amount),
    )


def _windows(limit: Json, at: datetime) -> list[Window]:
    return [
        Window(window["used_percent", "usedPercent"].number, _seconds(window), _reset(window, at))
        for window in (limit["primary_window", "primary"], limit["secondary_window", "secondary"])
        if window.is_object
    ]


def _for_family(windows: list[Window], name: str | None) -> list[Window]:
    return [Window(window.percent, window.seconds, window.resets_at, "model-family", name) for window in windows]


def _spend(limit: Json, at: datetime) -> list[Window]:
    if not limit.is_object:
        return []
    percent, remaining = limit["used_percent"].number, limit["remaining_percent", "remainingPercent"].number
    if percent is None and remaining is not None:
        percent = 100 - remaining
    if percent is None:
        percent = percent_of(limit["used"].amount, limit["limit"].amount)
    return [Window(percent, None, _reset(limit, at), "spend")]


def _seconds(window: Json) -> float | None:
    minutes = window["window_minutes", "windowDurationMins"].number
    return minutes * 60 if minutes else window["limit_window_seconds"].number


def _reset(window: Json, at: datetime) -> datetime | None:
    after = window["reset_after_seconds", "resets_in_seconds"].number
    counted = Json(None if after is None else at.timestamp() + after)
    return window["reset_at", "resets_at", "resetsAt"].epoch_seconds or counted.epoch_seconds
