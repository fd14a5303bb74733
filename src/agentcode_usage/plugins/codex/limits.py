"""Codex's quota: from its session logs, from its app server, or from the endpoint."""

import os
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path

from msgspec.structs import replace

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
    Route,
    Window,
    WindowScope,
    last_lines,
    peek_json,
    percent_of,
    read_json,
)

from ..logins import written_at

BASE_URL = "https://chatgpt.com/backend-api"
FOLDER = LoginFolder("CODEX_HOME", "~/.codex")

# It starts hooks and MCP servers only for a thread, and we open none. Plugins would be synced at once.
COMMAND = ["codex", "app-server", "-c", "features.hooks=false", "-c", "features.plugins=false"]
MESSAGES = [
    {"id": 1, "method": "initialize", "params": {"clientInfo": {"name": "agentcode-usage", "version": "1"}}},
    {"method": "initialized"},
    {"id": 2, "method": "account/rateLimits/read"},
]
UNSEEN_STORES = ("keyring", "ephemeral")
INVALID_REQUEST = -32600

# How much of the rollouts is searched, newest first, however many and however large they are.
DEEP_FILES, DEEP_BYTES = 4, 16 << 20
RECENT_FILES, MOST_FILES, TAIL_BYTES = 32, 512, 256 << 10
FIRST_LINE_BYTES = 1 << 20
RESET_JITTER = timedelta(seconds=10)
LATE_LINES = timedelta(minutes=15)  # how long after its reply began a session may log that reply's figures

MAIN = "codex"  # the id of the limit that covers all models

USAGE_KEYS = ("plan_type", "rate_limit", "additional_rate_limits", "spend_control", "individual_limit", "credits")


def provider(environment: Environment) -> QuotaProvider:
    return QuotaProvider(
        name="codex",
        label="Codex",
        sources=[
            QuotaSource("Codex session log", _read_rollouts, "stored"),
            QuotaSource("Codex app server", _ask_program, "program"),
            QuotaSource("Codex API", _call_endpoint),
        ],
        login=lambda: _login(FOLDER.path_in(environment)),
        account=lambda: _account(FOLDER.path_in(environment), environment.now()),
        login_folder=FOLDER,
        pays_for=_pays_for,
    )


def _pays_for(route: Route) -> bool:
    """Older versions of Codex log no provider. Pi calls a ChatGPT login `openai-codex`."""
    return route.provider in (("openai", "") if route.harness == "codex" else ("openai-codex",))


def _login(home: Path) -> list[str | None]:
    tokens = peek_json(home / "auth.json")["tokens"]
    return [os.path.realpath(home), tokens["account_id"].text, tokens["access_token"].text]


def _account(home: Path, now: datetime) -> tuple[str, object, datetime | None]:
    login = peek_json(home / "auth.json")
    tokens = login["tokens"]
    who = tokens["account_id"].text, tokens["access_token"].claims["sub"].text, login["auth_mode"].text == "apikey"
    stated = login["last_refresh"].iso_time, tokens["id_token"].claims["auth_time"].epoch_seconds
    return os.path.realpath(home), who if login else None, written_at(home / "auth.json", now, *stated)


def _read_rollouts(probe: Probe) -> Reading | None:
    home = FOLDER.path_in(probe.environment)
    if not (files := _rollouts(home)):
        return None
    store = _config(home)["cli_auth_credentials_store"].text
    if store in UNSEEN_STORES or (store == "auto" and not os.path.exists(home / "auth.json")):
        raise QuotaError("no_data")  # the logs name no account, and we would not notice another one in a keyring
    logged: dict[str, list[tuple[Json, datetime]]] = {}
    for rank, file in enumerate(files[:MOST_FILES]):
        if rank >= RECENT_FILES and MAIN in logged:
            break
        if not _began_before(file, probe.logged_in_at):
            for limit, at in _logged_limits(file, DEEP_BYTES if rank < DEEP_FILES else TAIL_BYTES):
                logged.setdefault(_limit_id(limit), []).append((limit, at))
    latest = {id: _latest(limits) for id, limits in logged.items()}
    return _unless_unlimited(_from_limits(latest), latest[MAIN][0] if MAIN in latest else Json())


def _began_before(file: str, instant: datetime | None) -> bool:
    """A session that began before the present login came may still use the former one."""
    if instant:
        with suppress(OSError), open(file, "rb") as log:
            began_at = Json.parse(log.readline(FIRST_LINE_BYTES))["timestamp"].iso_time
            return began_at is not None and began_at < instant
    return False


def _logged_limits(file: str, max_bytes: int) -> list[tuple[Json, datetime]]:
    """The last line about each limit that holds a reading."""
    newest: dict[str, tuple[Json, datetime]] = {}
    for line in last_lines(Path(file), b'"rate_limits"', max_bytes):
        limit, at = line["payload"]["rate_limits"], line["timestamp"].iso_time
        id, is_count = _limit_id(limit), line["payload"]["type"].text == "token_count"
        is_newer = is_count and line["type"].text == "event_msg" and at and (id not in newest or at > newest[id][1])
        if at and is_newer:
            reading = _from_limits({MAIN: (limit, at)})
            if reading.windows or reading.blocked or limit["credits"]["unlimited"].value:
                newest[id] = limit, at
    return list(newest.values())


def _latest(limits: list[tuple[Json, datetime]]) -> tuple[Json, datetime]:
    """The last of the sessions' lines, unless another session had already found one of its windows full."""
    limits = sorted(limits, key=lambda each: each[1], reverse=True)
    last, last_at = limits[0]
    resets = [window.resets_at for window in _windows(last, last_at) if window.resets_at]
    for limit, at in limits:
        full = [each.resets_at for each in _windows(limit, at) if each.resets_at and (each.percent or 0) >= 100]
        if last_at - at <= LATE_LINES and any(abs(one - other) <= RESET_JITTER for one in full for other in resets):
            return limit, at
    return last, last_at


def _rollouts(home: Path) -> list[str]:
    """The logs, last written first. Names are no guide, since a resumed thread stays in its first day's folder."""
    written = {}
    for root in ("sessions", "archived_sessions"):
        for folder, _, names in os.walk(home / root):
            for file in (os.path.join(folder, name) for name in names if name.endswith(".jsonl")):
                with suppress(OSError):
                    written[file] = os.stat(file).st_mtime
    return sorted(written, key=lambda file: (written[file], file), reverse=True)


def _ask_program(probe: Probe) -> Reading | None:
    home = probe.environment.path("CODEX_HOME")
    variables = {"CODEX_HOME": str(home) if home else None}
    answer = probe.ask(COMMAND, MESSAGES, lambda line: line["id"].value == 2 and line.has("result", "error"), variables)
    if answer is None:
        return None
    error, result = answer["error"], answer["result"]
    if error["code"].value == INVALID_REQUEST:
        is_logged_out = (error["message"].text or "").startswith("codex account authentication required")
        raise QuotaError("not_configured" if is_logged_out else "no_quota")
    if error:
        raise QuotaError("provider_error")
    if not result.has("rateLimits", "rateLimitsByLimitId", "ordinaryUsageAllowed"):
        raise QuotaError("bad_reply")
    limits = {id: limit for id, limit in result["rateLimitsByLimitId"].members.items() if limit.is_object}
    limits = limits or {_limit_id(result["rateLimits"]): result["rateLimits"]}
    refused = result["ordinaryUsageAllowed"].value is False  # the backend's own verdict
    reading = _from_limits({id: (limit, probe.now) for id, limit in limits.items()}, refused=refused)
    return _unless_unlimited(reading, limits.get(MAIN) or result["rateLimits"])


def _call_endpoint(probe: Probe) -> Reading | None:
    home = FOLDER.path_in(probe.environment)
    config = _config(home)
    if config["cli_auth_credentials_store"].text in UNSEEN_STORES:
        return None  # only the app server can use these; a file beside them is a former login's
    login = read_json(home / "auth.json")
    token, account = login["tokens"]["access_token"], login["tokens"]["account_id"].text
    if login["auth_mode"].text == "apikey" or (login["OPENAI_API_KEY"].text and not token.text):
        raise QuotaError("no_quota")
    if not token.text:
        return None
    probe.check_expiry(token.claims["exp"].epoch_seconds)
    headers = {"Authorization": f"Bearer {token.text}"} | ({"ChatGPT-Account-Id": account} if account else {})
    try:
        reply = probe.get(_url(probe.base_url or config["chatgpt_base_url"].text or BASE_URL), headers)
    except QuotaError as error:
        if error.reply and error.reply["error"]["code"].text == "token_expired":
            raise QuotaError("login_expired") from None
        raise
    return _from_usage(reply, probe.now)


def _config(home: Path) -> Json:
    file = home / "config.toml"
    try:
        return Json(tomllib.loads(file.read_text("utf-8-sig")) if file.is_file() else None)
    except (OSError, ValueError):
        raise QuotaError("credentials_unreadable") from None  # it says which login is in use, and for which host


def _url(base: str) -> str:
    base = base.rstrip("/")
    if base in ("https://chatgpt.com", "https://chat.openai.com"):
        base += "/backend-api"
    return base + ("/wham/usage" if "/backend-api" in base else "/api/codex/usage")


def _limit_id(limit: Json) -> str:
    return limit["limit_id", "limitId"].text or MAIN


def _from_usage(usage: Json, now: datetime) -> Reading:
    """The endpoint's reply."""
    if not usage.has(*USAGE_KEYS):
        raise QuotaError("bad_reply")
    main, control = usage["rate_limit"], usage["spend_control"]
    windows = _windows(main, now)
    for side in usage["additional_rate_limits"].objects:
        windows += _windows(side["rate_limit"], now, "model-family", side["limit_name", "metered_feature"].text)
    windows += _spend(control["individual_limit"] or usage["individual_limit"] or main["individual_limit"], now)
    refused = main["allowed"].value is False or main["limit_reached"].value is True
    return _unless_unlimited(_reading(usage, windows, refused, control["reached"]), usage)


def _from_limits(limits: Mapping[str, tuple[Json, datetime]], *, refused: bool = False) -> Reading:
    """The logs' or the app server's limits by their id, each with the time it was read."""
    if not limits:
        return Reading([])
    main, observed_at = limits.get(MAIN) or (Json(), max(at for _, at in limits.values()))
    windows = _windows(main, observed_at) + _spend(main["individual_limit", "individualLimit"], observed_at)
    for id, (side, at) in limits.items():
        if id != MAIN:
            family = _windows(side, at, "model-family", side["limit_name", "limitName"].text or id)
            windows += [replace(window, observed_at=at) for window in family]
    reading = _reading(main, windows, refused, main["spend_control_reached", "spendControlReached"])
    return replace(reading, observed_at=observed_at)


def _reading(account: Json, windows: list[Window], refused: bool, spending_reached: Json) -> Reading:
    reached = account["rate_limit_reached_type", "rateLimitReachedType"]
    kind, is_spent = reached.text or reached["type"].text or "", spending_reached.value is True
    blocked, credits = refused or is_spent or bool(kind), account["credits"]
    # Every plan has a balance, mostly 0. Without windows, it is the limit only for a plan that is paid from it.
    is_prepaid = credits["has_credits", "hasCredits"].value is True and credits["unlimited"].value is not True
    return Reading(
        windows,
        plan=account["plan_type", "planType"].text,
        blocked=blocked,
        blocked_by="credits" if kind.endswith("credits_depleted") else "spending" if is_spent else "limit",
        credits=Balance(credits["balance"].signed_amount) if windows or blocked or is_prepaid else None,
    )


def _unless_unlimited(reading: Reading, account: Json) -> Reading:
    if reading.is_empty and account["credits"]["unlimited"].value is True:
        raise QuotaError("no_quota", reason="unlimited")
    return reading


def _windows(limit: Json, at: datetime, scope: WindowScope = "all-models", name: str | None = None) -> list[Window]:
    return [
        Window(window["used_percent", "usedPercent"].number, _seconds(window), _reset(window, at), scope, name)
        for window in (limit["primary_window", "primary"], limit["secondary_window", "secondary"])
        if window.is_object
    ]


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
