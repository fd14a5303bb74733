"""Claude's quota: from Claude Code's cache, from the program, or, only if the user allows it, from the endpoint."""

import hashlib
import json
import os
import re
import unicodedata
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
    Route,
    Window,
    WindowScope,
    last_lines,
    peek_json,
    percent_of,
    read_json,
)

from ..logins import written_at

BASE_URL = "https://api.anthropic.com"
SCOPE = "user:profile"
TOKEN_VARIABLE = "CLAUDE_CODE_OAUTH_TOKEN"  # it takes the place of the stored login
FOLDER = LoginFolder("CLAUDE_CONFIG_DIR", "~/.claude", overrides=(TOKEN_VARIABLE, "CLAUDE_SECURESTORAGE_CONFIG_DIR"))
TRANSCRIPT_TAIL_BYTES = 1 << 20
MAX_STATE_BYTES = 64 << 20

COMMAND = [
    *("claude", "-p", "--input-format", "stream-json", "--output-format", "stream-json", "--verbose"),
    # The user's own settings stay, as they may name a proxy or another way to log in.
    *("--setting-sources", "user", "--settings", json.dumps({"disableAllHooks": True}), "--strict-mcp-config"),
]
# Without `skip_behaviors` it first reads a week of transcripts.
GET_USAGE = {"type": "control_request", "request_id": "1", "request": {"subtype": "get_usage", "skip_behaviors": True}}

SESSION = 5 * 3600
WEEK = 7 * 86400

LENGTHS = {"five_hour": SESSION, "seven_day": WEEK}
FAMILIES = {"seven_day_opus": "Opus", "seven_day_sonnet": "Sonnet"}
STATUS_LINE_SCOPES: dict[str, WindowScope] = {**dict.fromkeys(LENGTHS, "all-models"), "spend_limit": "spend"}
KINDS = {"session": SESSION, "weekly_all": WEEK}
OTHER_KEYS = ("limits", "spend", "extra_usage", "seven_day_oauth_apps", "seven_day_cowork", "seven_day_routines")
KEYS = (*LENGTHS, *FAMILIES, *OTHER_KEYS)
MAX_EXPONENT = 12


def provider(environment: Environment) -> QuotaProvider:
    return QuotaProvider(
        name="claude",
        label="Claude",
        sources=[
            QuotaSource("Claude Code cache", _read_cache, "stored", checks_account=True),
            QuotaSource("Claude Code", _ask_program, "program"),
            QuotaSource("Claude API", _call_endpoint),
        ],
        login=lambda: _login(environment),
        account=lambda: _account(environment),
        direct=False,  # Anthropic's terms reserve a subscription's token for its own programs
        min_interval=300,  # asking more often gets a login throttled for hours
        receive=_from_session,
        login_folder=FOLDER,
        pays_for=_pays_for,
    )


def _pays_for(route: Route) -> bool:
    """Bedrock's and Vertex's names for the models have a prefix or an `@`, and a gateway's have a slash."""
    return route.harness == "claude" and re.fullmatch(r"claude-[^@/:]+", route.model) is not None


def _state_file(environment: Environment) -> Path:
    return (environment.path("CLAUDE_CONFIG_DIR") or environment.home) / ".claude.json"


def _login_variable(environment: Environment) -> str:
    """The variable that names the login's folder. The first wins even when it is empty."""
    override = "CLAUDE_SECURESTORAGE_CONFIG_DIR"
    return override if override in environment.variables else "CLAUDE_CONFIG_DIR"


def _credentials_file(environment: Environment) -> Path:
    return (environment.path(_login_variable(environment)) or environment.home / ".claude") / ".credentials.json"


def _login(environment: Environment) -> list[str | None]:
    """The host adds the account to these, which tells apart the logins that are in the keychain."""
    credentials = _credentials_file(environment)
    token = peek_json(credentials)["claudeAiOauth"]["accessToken"].text
    return [os.path.realpath(credentials), token, environment.variables.get(TOKEN_VARIABLE)]


def _account(environment: Environment) -> tuple[str, object, datetime | None]:
    folder, stored_token, token = _login(environment)
    if token:  # terminals with different tokens share a folder, and none of them replaces another's login
        return f"{folder} {token}", token, None
    account = peek_json(_state_file(environment), MAX_STATE_BYTES)["oauthAccount"]
    user = account["accountUuid"].text
    who = (user, account["organizationUuid"].text) if user else stored_token
    return str(folder), who, written_at(_credentials_file(environment), environment.now())


def _read_cache(probe: Probe) -> Reading | None:
    file = _state_file(probe.environment)
    if not (os.path.exists(file) or peek_json(_credentials_file(probe.environment))["claudeAiOauth"]):
        return None
    state = peek_json(file, MAX_STATE_BYTES)
    cached, account = state["cachedUsageUtilization"], state["oauthAccount"]["accountUuid"].text
    fetched_at = cached["fetchedAtMs"].epoch_ms
    if probe.environment.variables.get(TOKEN_VARIABLE):
        raise QuotaError("no_data")
    if not (account and fetched_at and cached["accountUuid"].text == account and cached["utilization"].has(*KEYS)):
        raise QuotaError("no_data")
    return _from_usage(cached["utilization"], observed_at=fetched_at)


def _ask_program(probe: Probe) -> Reading | None:
    environment = probe.environment
    # It runs in another folder, where a relative path would name another login.
    folders = {
        name: str(path)
        for name in ("CLAUDE_CONFIG_DIR", "CLAUDE_SECURESTORAGE_CONFIG_DIR")
        if (path := environment.path(name)) and not os.path.isabs(environment.variables[name])
    }
    variables = {**folders, "CLAUDECODE": None, "CLAUDE_CODE_SSE_PORT": None, "DISABLE_AUTOUPDATER": "1"}
    answer = probe.ask(COMMAND, [GET_USAGE], lambda line: line["type"].text == "control_response", variables)
    if answer is None:
        return None
    if answer["response"]["subtype"].text == "error":
        raise QuotaError("provider_error")
    usage = answer["response"]["response"]
    if usage["rate_limits_available"].value is False:
        raise QuotaError("no_quota")
    if usage["rate_limits_available"] and not usage["rate_limits"]:
        raise QuotaError("no_data")
    return _from_usage(usage["rate_limits"], usage["subscription_type"].text)


def _call_endpoint(probe: Probe) -> Reading | None:
    login = _credentials(probe)["claudeAiOauth"]
    token, scopes = login["accessToken"].text, login["scopes"].value
    if not token:
        return None
    probe.check_expiry(login["expiresAt"].epoch_ms)
    if isinstance(scopes, list) and SCOPE not in scopes:
        raise QuotaError("missing_scope")
    headers = {"Authorization": f"Bearer {token}", "anthropic-beta": "oauth-2025-04-20"}
    try:
        reply = probe.get(f"{probe.base_url or BASE_URL}/api/oauth/usage", headers)
    except QuotaError as error:
        if error.status == 403 and error.reply and SCOPE in (error.reply["error"]["message"].text or ""):
            raise QuotaError("missing_scope") from None
        raise
    return _from_usage(reply, login["subscriptionType"].text)


def _credentials(probe: Probe) -> Json:
    environment, file = probe.environment, _credentials_file(probe.environment)
    if token := environment.variables.get(TOKEN_VARIABLE):
        return Json({"claudeAiOauth": {"accessToken": token}})
    if environment.platform == "darwin":
        folder = unicodedata.normalize("NFC", environment.variables.get(_login_variable(environment), ""))
        suffix = f"-{hashlib.sha256(os.fsencode(folder)).hexdigest()[:8]}" if folder else ""
        user = environment.variables.get("USER") or environment.home.name
        try:
            item = probe.keychain(f"Claude Code-credentials{suffix}", user)
            if item and item["claudeAiOauth"]:
                return item
        except QuotaError:
            if not os.path.exists(file):  # Claude Code falls back on the file where the keychain is locked
                raise
    return read_json(file)


def _from_usage(usage: Json, plan: str | None = None, observed_at: datetime | None = None) -> Reading:
    """Parse the reply of the usage endpoint, which Claude Code also caches and passes on."""
    if not usage.has(*KEYS):
        raise QuotaError("bad_reply")
    listed = [_listed_window(entry) for entry in usage["limits"].objects]
    windows = listed + [flat for flat in _flat_windows(usage) if not any(_repeats(flat, each) for each in listed)]

    spend, extra = usage["spend"], usage["extra_usage"]
    spent = extra_spent = limit = percent = None
    if extra["is_enabled"].value is True:
        extra_spent = _money(extra["used_credits"], extra["currency"].text or "USD")
        if not spend.is_object:
            limit = extra["monthly_limit"].amount
            percent = _first(percent_of(extra["used_credits"].amount, limit), extra["utilization"].number)
    if spend["enabled"].value is True:
        used, cap = spend["used"], spend["limit"]
        spent = _money(used["amount_minor"], used["currency"].text, used["exponent"].number)
        limit = _money(cap["amount_minor"], None, cap["exponent"].number).amount
        percent = _first(percent_of(spent.amount, limit), spend["percent"].number)
    if limit:
        windows.append(Window(percent, scope="spend", overflow=any(window.binds for window in windows)))
    return Reading(windows, plan, observed_at=observed_at, spend=spent, extra_usage=extra_spent)


def _from_session(message: Json) -> Reading | None:
    """Parse a status-line message, or a `rate_limit_event` of Claude Code's JSON stream. None for other messages."""
    if message["type"].text == "rate_limit_event":
        return _from_event(message["rate_limit_info"], message["session_id"].text)
    if not message.has("rate_limits", "context_window", "model"):
        return None
    windows = [
        Window(limit["used_percentage"].number, LENGTHS.get(key), limit["resets_at"].epoch_seconds, scope)
        for key, scope in STATUS_LINE_SCOPES.items()
        if (limit := message["rate_limits"][key]).is_object
    ]
    transcript = message["transcript_path"].text
    observed_at = _last_reply_at(transcript) if windows else None
    return Reading(windows, observed_at=observed_at, session=message["session_id"].text, log=transcript)


def _last_reply_at(transcript: str | None) -> datetime | None:
    """A session's figures are as old as its last reply."""
    lines = last_lines(Path(transcript), b'"assistant"', TRANSCRIPT_TAIL_BYTES) if transcript else ()
    return next((line["timestamp"].iso_time for line in lines if line["type"].text == "assistant"), None)


def _from_event(info: Json, session: str | None) -> Reading:
    rejected_by = (info["rateLimitType"].text or "unnamed") if info["status"].text == "rejected" else None
    windows = []
    for key in (*LENGTHS, *FAMILIES):
        if (given := info["unifiedWindows"][key]).is_object:
            percent = percent_of(given["utilization"].number, 1)
            windows.append(_named_window(key, percent, given["resetsAt"].epoch_seconds))
        elif key == rejected_by:  # it gives no figure, but a window that refuses work is full
            windows.append(_named_window(key, 100, info["resetsAt"].epoch_seconds))
    blocked = rejected_by is not None and not rejected_by.startswith("seven_day_")  # those stop only some models
    # An event without figures does not mean that its session has had no reply yet.
    return Reading(windows, blocked=blocked, session=session if windows or blocked else None)


def _named_window(key: str, percent: float | None, resets_at: datetime | None) -> Window:
    scope: WindowScope = "model-family" if key in FAMILIES else "all-models"
    return Window(percent, LENGTHS.get(key, WEEK), resets_at, scope, FAMILIES.get(key))


def _listed_window(entry: Json) -> Window:
    kind, family = entry["kind"].text, entry["scope"]["model"]["display_name"].text
    percent, resets_at = entry["percent"].number, entry["resets_at"].iso_time
    active = entry["is_active"].value is not False
    if kind in KINDS:
        return Window(percent, KINDS[kind], resets_at, active=active)
    if kind == "weekly_scoped" and family:
        return Window(percent, WEEK, resets_at, "model-family", family, active=active)
    return Window(percent, None, resets_at, "unknown", active=active)


def _flat_windows(usage: Json) -> list[Window]:
    return [
        _named_window(key, usage[key]["utilization"].number, usage[key]["resets_at"].iso_time)
        for key in (*LENGTHS, *FAMILIES)
        if usage[key].is_object
    ]


def _repeats(flat: Window, listed: Window) -> bool:
    same_family = (flat.name or "").lower() in (listed.name or "").lower()
    return same_family and (flat.scope, flat.seconds) == (listed.scope, listed.seconds)


def _money(minor_units: Json, currency: str | None, exponent: float | None = None) -> Balance:
    amount, exponent = minor_units.amount, 2 if exponent is None else exponent
    return Balance(None if amount is None or exponent > MAX_EXPONENT else amount / 10**exponent, currency)


def _first(figure: float | None, otherwise: float | None) -> float | None:
    return otherwise if figure is None else figure
