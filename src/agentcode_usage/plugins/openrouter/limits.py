"""A key's spending limit, and the balance of its account where the key may read that."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta

from agentcode_usage import Balance, Environment, Json, QuotaError, QuotaProvider, Reading, Window, percent_of

from ..keys import Api, Key, api_source, find_key

HOST = "openrouter.ai"
IDS = {"openrouter": HOST}
DAY = 86400


def provider(environment: Environment) -> QuotaProvider:
    return QuotaProvider(
        name="openrouter",
        label="OpenRouter",
        sources=[api_source("OpenRouter API", _key, _read)],
        login=lambda: _key(environment),
        pays_for=lambda route: route.provider in IDS,
    )


def _key(environment: Environment) -> Key | None:
    return find_key(environment, opencode=IDS, pi=IDS, variables={"OPENROUTER_API_KEY": HOST})


def _read(api: Api) -> Reading:
    key = api.get("/api/v1/key")["data"]
    if not key.has("limit", "usage"):
        raise QuotaError("bad_reply")
    windows = [_window(key, api.probe.now)] if key["limit"] else []
    balance = _balance(api)
    is_empty = balance is not None and balance <= 0
    return Reading(windows, credits=Balance(balance, "USD"), blocked=is_empty, blocked_by="credits")


def _window(key: Json, now: datetime) -> Window:
    """The key's `usage` is for all time, so only what remains shows how much of the limit is used."""
    limit, remaining = key["limit"].number, key["limit_remaining"].signed_amount
    used = None if limit is None or remaining is None else max(0, limit - remaining)
    seconds, resets_at = _period(key["limit_reset"].text, now)
    return Window(100 if limit == 0 else percent_of(used, limit), seconds, resets_at, "spend")


def _period(reset: str | None, now: datetime) -> tuple[int | None, datetime | None]:
    """The limit's length and its next reset, which the reply does not give. Its days and weeks are those of UTC."""
    today = now.astimezone(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
    match reset:
        case "daily":
            return DAY, today + timedelta(days=1)
        case "weekly":
            return 7 * DAY, today + timedelta(days=7 - today.weekday())
        case "monthly":
            return None, (today.replace(day=1) + timedelta(days=31)).replace(day=1)
    return None, None


def _balance(api: Api) -> float | None:
    """The path is meant for management keys. An ordinary key may be refused, or get two zeros for a funded account."""
    with suppress(QuotaError):
        account = api.get("/api/v1/credits")["data"]
        bought, used = account["total_credits"].number, account["total_usage"].number
        if bought is not None and used is not None and (bought or used):
            return round(bought - used, 9)
    return None
