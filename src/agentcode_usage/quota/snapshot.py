"""The snapshot that Python, the command, the page and agents all get. Its JSON keeps Agent Code's field names."""

import math
import re
from collections import Counter
from datetime import datetime
from typing import Literal

from pydantic import ConfigDict, Field
from pydantic.alias_generators import to_camel

from agentcode_usage.base import models
from agentcode_usage.base.text import short_span
from agentcode_usage.quota.cache import Outcome
from agentcode_usage.quota.errors import MESSAGES, QuotaErrorKind
from agentcode_usage.quota.pace import FULL, Observation, all_hold, forecast
from agentcode_usage.quota.provider import QuotaProvider
from agentcode_usage.quota.readings import Balance, Window, WindowScope

Severity = Literal["normal", "warning", "critical", "unknown"]

WARNING_PERCENT = 75
CRITICAL_PERCENT = 95

_BLOCKS = {
    "limit": "The provider says that a limit is reached. Wait, or see its own site for which one.",
    "spending": "The provider says that a spending limit is reached. Have it raised, or wait for the next period.",
    "credits": "The provider says that the credits are used up. Add credits, or ask the workspace's owner to.",
}


class Model(models.Model):
    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
        json_schema_serialization_defaults_required=True,
        extra="ignore",
    )


class Amount(Model):
    amount: float
    currency: str | None


class QuotaRow(Model):
    """One limit."""

    id: str
    label: str
    percent: float | None = Field(description="How much is used. Null is unknown, never zero.")
    severity: Severity
    resets_at: datetime | None
    active: bool
    detail: str | None
    scope: WindowScope
    name: str | None = Field(description="The model family, for that scope.")
    window_seconds: int | None
    binding: bool = Field(description="Whether all work stops when this limit is reached.")
    lasts_until_reset: bool | None = Field(description="At the mean pace since the window began.")
    runs_out_at: datetime | None


class ProviderRow(Model):
    provider: str
    label: str
    source_label: str


class ProviderQuota(ProviderRow):
    """A provider's reading."""

    status: Literal["ok"] = "ok"
    has_room: bool | None = Field(description="Whether it can take work now. Null is unknown.")
    reason: str | None = Field(None, description="Why there is no room, or why that is unknown, and what to do.")
    remaining_percent: float | None = Field(description="What is left of the tightest window, if the room is known.")
    lasts_until_reset: bool | None = Field(description="Whether every binding window does, at the present pace.")
    tightest: QuotaRow | None = Field(description="The fullest binding window.")
    blocked: bool = Field(description="The provider itself says that it refuses work.")
    observed_at: datetime
    age_seconds: int
    stale: bool = Field(description="The reading is too old to show whether there is room.")
    plan: str | None
    rows: list[QuotaRow]
    spend: Amount | None
    extra_usage: Amount | None
    credits: Amount | None


class ProviderFailure(ProviderRow):
    """A provider that could not be read. Its use is unknown, not zero."""

    status: Literal["error"] = "error"
    has_room: None = None
    kind: QuotaErrorKind
    message: str
    retry_after_seconds: int | None = Field(description="How long the provider asks us to wait.")
    last_reading: ProviderQuota | None


class CacheUse(Model):
    hit: bool
    ttl_ms: int


class Snapshot(Model):
    fetched_at: datetime = Field(description="When the oldest of the fetches behind this snapshot began.")
    cache: CacheUse
    providers: list[ProviderQuota | ProviderFailure]


class ProviderInfo(Model):
    """A provider on a settings page. Its switch is `quota.NAME`."""

    name: str
    label: str
    package: str | None
    enabled: bool
    locked: bool
    error: str | None = Field(description="Why its plugin failed. For the owner only: it can hold paths.")


def provider_row(provider: QuotaProvider, outcome: Outcome, now: datetime) -> ProviderQuota | ProviderFailure:
    """Only named fields and fixed sentences go into a row, because agents read it."""
    seen = outcome.observation
    if seen and not outcome.error:
        return _quota(provider, seen, now, stale=seen.is_stale(now))
    kind = outcome.error or "no_data"
    retry_at = outcome.next_at if kind == "rate_limited" else None
    return ProviderFailure(
        provider=provider.id or provider.name,
        label=provider.label,
        source_label=outcome.source or provider.label,
        kind=kind,
        message=outcome.message or MESSAGES[kind],
        retry_after_seconds=max(0, math.ceil((retry_at - now).total_seconds())) if retry_at else None,
        last_reading=_quota(provider, seen, now, stale=True) if seen else None,
    )


def _quota(provider: QuotaProvider, seen: Observation, now: datetime, *, stale: bool) -> ProviderQuota:
    ids: Counter[str] = Counter()
    rows = [_row(_id(provider, window, ids), window, seen.at) for window in seen.windows(now)]
    rows.sort(key=lambda row: (row.percent is None, -(row.percent or 0), row.label))
    binding = [row for row in rows if row.binding]
    tightest = binding[0] if binding and binding[0].percent is not None else None
    has_room = None if stale else seen.has_room(now)
    left = round(FULL - tightest.percent, 6) if has_room and tightest and tightest.percent is not None else 0
    return ProviderQuota(
        provider=provider.id or provider.name,
        label=provider.label,
        source_label=seen.source,
        has_room=has_room,
        reason=None if has_room else _reason(seen, has_room, stale, tightest),
        remaining_percent=None if has_room is None else left,
        lasts_until_reset=None if stale else all_hold([has_room, *(row.lasts_until_reset for row in binding)]),
        tightest=tightest,
        blocked=seen.is_blocked(now),
        observed_at=seen.at,
        age_seconds=max(0, int((now - seen.at).total_seconds())),
        stale=stale,
        plan=seen.reading.plan,
        rows=rows,
        spend=_amount(seen.reading.spend),
        extra_usage=_amount(seen.reading.extra_usage),
        credits=_amount(seen.reading.credits),
    )


def _reason(seen: Observation, has_room: bool | None, stale: bool, tightest: QuotaRow | None) -> str:
    if stale:
        return "The reading is out of date. Use the provider's own program once, then ask again."
    if has_room is None:
        return "A figure is missing from the reading. Use the provider's own program once, then ask again."
    is_for_money = seen.reading.blocked and seen.reading.blocked_by != "limit"  # waiting for a reset would not help
    if tightest and (tightest.percent or 0) >= FULL and not is_for_money:
        remedy = "Have it raised, or wait" if tightest.scope == "spend" else "Wait"
        return f"The {tightest.label.lower()} is used up. {remedy} until it is reset."
    return _BLOCKS[seen.reading.blocked_by]


def _id(provider: QuotaProvider, window: Window, taken: Counter[str]) -> str:
    """A window has the same id whichever source reported it."""
    id = "-".join(re.findall(r"\w+", f"{provider.name} {window.label}".lower()))
    taken[id] += 1
    return id if taken[id] == 1 else f"{id}-{taken[id]}"


def _row(id: str, window: Window, observed_at: datetime) -> QuotaRow:
    lasts, runs_out_at = forecast(window, window.observed_at or observed_at)
    lag = (observed_at - (window.observed_at or observed_at)).total_seconds()
    detail = f"read {short_span(lag)} before the rest" if lag >= 60 else None
    return QuotaRow(
        id=id,
        label=window.label,
        percent=window.percent,
        severity=_severity(window.percent),
        resets_at=window.resets_at,
        active=window.active,
        detail="used once the plan has run out" if window.overflow else detail,
        scope=window.scope,
        name=window.name,
        window_seconds=None if window.seconds is None else int(window.seconds),
        binding=window.binds,
        lasts_until_reset=lasts,
        runs_out_at=runs_out_at,
    )


def _severity(percent: float | None) -> Severity:
    if percent is None:
        return "unknown"
    return "critical" if percent >= CRITICAL_PERCENT else "warning" if percent >= WARNING_PERCENT else "normal"


def _amount(balance: Balance | None) -> Amount | None:
    return Amount(amount=balance.amount, currency=balance.currency) if balance and balance.amount is not None else None
