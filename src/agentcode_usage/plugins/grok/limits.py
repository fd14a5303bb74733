"""Grok's quota: from its program's log, or from the billing endpoint."""

import os
from datetime import datetime
from pathlib import Path

from agentcode_usage import (
    Balance,
    Environment,
    Json,
    LoginFolder,
    Probe,
    QuotaError,
    QuotaProvider,
    QuotaSource,
    Reading,
    Window,
    last_lines,
    peek_json,
    percent_of,
    read_json,
)

from ..logins import written_at

BASE_URL = "https://cli-chat-proxy.grok.com"
FOLDER = LoginFolder("GROK_HOME", "~/.grok", overrides=("GROK_AUTH_PATH",))
ISSUERS = ("https://auth.x.ai", "https://accounts.x.ai/sign-in")  # the present one, then the former
LOG_MESSAGE = "billing: fetched credits config"


def provider(environment: Environment) -> QuotaProvider:
    home, file = FOLDER.path_in(environment), _login_file(environment)
    return QuotaProvider(
        name="grok",
        label="Grok",
        sources=[QuotaSource("Grok log", _read_log, "stored"), QuotaSource("Grok API", _call_endpoint)],
        login=lambda: [os.path.realpath(home), _entry(peek_json(file))["key"].text],
        account=lambda: (os.path.realpath(home), _account(file), written_at(file, environment.now())),
        login_folder=FOLDER,
        pays_for=lambda route: route.harness == "grok" and route.model.startswith("grok"),
    )


def _login_file(environment: Environment) -> Path:
    return environment.path("GROK_AUTH_PATH") or FOLDER.path_in(environment) / "auth.json"


def _read_log(probe: Probe) -> Reading | None:
    log = FOLDER.path_in(probe.environment) / "logs/unified.jsonl"
    lines = (
        (line, at)
        for line in last_lines(log, LOG_MESSAGE.encode())
        if line["msg"].text == LOG_MESSAGE and line["ctx"]["config"].is_object and (at := _time(line["ts"]))
    )
    for line, at in lines:
        # A process that was running before the present login came may still use the former one.
        since, pid = probe.logged_in_at, line["pid"].number
        if not (since and pid and any(other["pid"].number == pid and earlier < since for other, earlier in lines)):
            return _reading(line["ctx"], at)
    return Reading([]) if os.path.exists(log) else None


def _call_endpoint(probe: Probe) -> Reading | None:
    entry = _entry(read_json(_login_file(probe.environment)))
    if not entry:
        return None
    if _is_api_key(entry):
        raise QuotaError("no_quota")
    if (entry["principal_type"].text or "").lower() == "team":
        raise QuotaError("no_quota", reason="unmetered")
    probe.check_expiry(_expiry(entry))
    reply = probe.get(
        f"{(probe.base_url or BASE_URL).removesuffix('/v1')}/v1/billing?format=credits",
        {"Authorization": f"Bearer {entry['key'].text}", "X-XAI-Token-Auth": "xai-grok-cli"},
    )
    if not reply["config"].is_object:
        raise QuotaError("bad_reply")
    return _reading(reply, probe.now)


def _entry(logins: Json) -> Json:
    """The login of the preferred issuer that lasts longest; failing that, an API key."""
    keyed = {name: entry for name, entry in logins.members.items() if entry["key"].text}
    for issuer in ISSUERS:
        if issued := [entry for name, entry in keyed.items() if name.partition("::")[0] == issuer]:
            return max(issued, key=lambda entry: expiry.timestamp() if (expiry := _expiry(entry)) else 0)
    return next(filter(_is_api_key, keyed.values()), Json())


def _account(file: Path) -> str | None:
    entry = _entry(peek_json(file))
    return entry["key"].claims["sub"].text or entry["email"].text or entry["key"].text


def _is_api_key(entry: Json) -> bool:
    return (entry["key"].text or "").startswith("xai-")


def _expiry(entry: Json) -> datetime | None:
    claims = entry["key"].claims
    return entry["expires_at"].iso_time or claims["expires_at"].iso_time or claims["exp"].epoch_seconds


def _reading(billing: Json, at: datetime) -> Reading:
    config = billing["config"]
    percent, period = config["creditUsagePercent"].number, config["currentPeriod"]
    start, end = _time(period["start"]), _time(period["end"])
    if percent is None and not (start or end or period["type"]):
        # The older form of the reply. Beside a period, these fields may be for another billing cycle.
        if not (limit := config["monthlyLimit"]["val"].amount):
            return Reading([])
        percent = percent_of(config["used"]["val"].amount, limit)
        start, end = _time(config["billingPeriodStart"]), _time(config["billingPeriodEnd"])
    seconds = (end - start).total_seconds() if start and end else None
    resets_at = end or _time(config["billingPeriodEnd"])
    windows = [Window(percent, seconds, resets_at)]
    windows += [
        Window(product["usagePercent"].number, seconds, resets_at, "model-family", product["product"].text)
        for product in config["productUsage"].objects
        if product["usagePercent"].number is not None
    ]
    used, cap = _dollars(config["onDemandUsed"]), _dollars(config["onDemandCap"])
    if cap.amount:
        windows.append(Window(percent_of(used.amount, cap.amount), None, resets_at, "spend", overflow=True))
    plan = config["subscriptionTier"].text or billing["subscriptionTier"].text
    return Reading(windows, plan, observed_at=at, extra_usage=used, credits=_dollars(config["prepaidBalance"]))


def _time(instant: Json) -> datetime | None:
    return instant.iso_time or instant.epoch_ms


def _dollars(money: Json) -> Balance:
    cents = money["val"].amount
    return Balance(None if cents is None else cents / 100, "USD")
