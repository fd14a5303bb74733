"""Makes a snapshot's row of a reading or an error. Agents read it, so it gets only named fields and fixed sentences."""

import math
import re
from collections import Counter
from datetime import datetime

from agentcode_usage.base.text import short_span
from agentcode_usage.quota.cache import Outcome
from agentcode_usage.quota.errors import MESSAGES
from agentcode_usage.quota.logins import Login
from agentcode_usage.quota.pace import FULL, Observation, all_hold, forecast
from agentcode_usage.quota.provider import QuotaProvider
from agentcode_usage.quota.readings import Balance, Window
from agentcode_usage.quota.snapshot import Amount, ProviderFailure, ProviderQuota, QuotaRow, Severity

WARNING_PERCENT = 75
CRITICAL_PERCENT = 95

_BLOCKS = {
    "limit": "The provider says that a limit is reached. Wait, or see its own site for which one.",
    "spending": "The provider says that a spending limit is reached. Have it raised, or wait for the next period.",
    "credits": "The provider says that the credits are used up. Add credits, or ask the workspace's owner to.",
}


def provider_row(login: Login, outcome: Outcome, now: datetime) -> ProviderQuota | ProviderFailure:
    seen = outcome.observation
    if seen and not outcome.error:
        return _quota(login, seen, now, stale=seen.is_stale(now))
    kind = outcome.error or "no_data"
    message = outcome.message or MESSAGES[kind]
    retry_at = outcome.next_at if kind == "rate_limited" else None
    return ProviderFailure(
        provider=login.provider.name,
        account=login.account,
        current=login.is_current,
        label=login.provider.label,
        source_label=outcome.source or login.provider.label,
        kind=kind,
        message=message,
        reason=message,
        retry_after_seconds=max(0, math.ceil((retry_at - now).total_seconds())) if retry_at else None,
        last_reading=_quota(login, seen, now, stale=True) if seen else None,
    )


def _quota(login: Login, seen: Observation, now: datetime, *, stale: bool) -> ProviderQuota:
    ids: Counter[str] = Counter()
    rows = [_row(_id(login.provider, window, ids), window, seen.at) for window in seen.windows(now)]
    rows.sort(key=lambda row: (row.percent is None, -(row.percent or 0), row.label))
    binding = [row for row in rows if row.binding]
    tightest = binding[0] if binding and binding[0].percent is not None else None
    has_room = (False if seen.is_used_up(now) else None) if stale else seen.has_room(now)
    left = round(FULL - tightest.percent, 6) if has_room and tightest and tightest.percent is not None else None
    return ProviderQuota(
        provider=login.provider.name,
        account=login.account,
        current=login.is_current,
        label=login.provider.label,
        source_label=seen.source,
        has_room=has_room,
        reason=None if has_room else _reason(seen, has_room, stale, tightest),
        remaining_percent=0 if has_room is False else left,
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
    if stale and has_room is None:
        return "The reading is out of date. Use the provider's own program once, then ask again."
    if has_room is None and not any(window.binds for window in seen.reading.windows):
        return "The reading has no limit that covers all models. Look at the row of the model that you will use."
    if has_room is None:
        return "A figure is missing from the reading. Use the provider's own program once, then ask again."
    is_for_money = seen.reading.blocked and seen.reading.blocked_by != "limit"  # waiting for a reset would not help
    if tightest and (tightest.percent or 0) >= FULL and not is_for_money:
        remedy = "Have it raised, or wait" if tightest.scope == "spend" else "Wait"
        return f"The {tightest.label.lower()} is used up. {remedy} until it is reset."
    return _BLOCKS[seen.reading.blocked_by if seen.reading.blocked else "credits"]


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
