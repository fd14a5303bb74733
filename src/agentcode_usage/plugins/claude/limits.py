"""Claude's quota: what Claude Code stored, else what it answers, else (only if allowed) the endpoint itself."""

import hashlib
import json
import os
import unicodedata
from pathlib import Path

from agentcode_usage import (
    Environment,
    Json,
    Probe,
    QuotaError,
    QuotaProvider,
    QuotaSource,
    Reading,
    peek_json,
    read_json,
)

from .limits_replies import from_session, from_usage

BASE_URL = "https://api.anthropic.com"
SCOPE = "user:profile"
MAX_STATE_BYTES = 64 << 20

COMMAND = [
    *("claude", "-p", "--input-format", "stream-json", "--output-format", "stream-json", "--verbose"),
    # The user's own settings stay, as they may name a proxy or another way to log in.
    *("--setting-sources", "user", "--settings", json.dumps({"disableAllHooks": True}), "--strict-mcp-config"),
]
GET_USAGE = {"type": "control_request", "request_id": "1", "request": {"subtype": "get_usage"}}


def provider(environment: Environment) -> QuotaProvider:
    return QuotaProvider(
        name="claude",
        label="Claude",
        sources=[
            QuotaSource("Claude Code cache", _read_cache, "stored"),
            QuotaSource("Claude Code", _ask_program, "program"),
            QuotaSource("Claude API", _call_endpoint),
        ],
        login=lambda: _login(environment),
        direct=False,  # Anthropic's terms reserve a subscription's token for its own programs
        min_interval=300,  # asking more often gets a login throttled for hours
        receive=from_session,
    )


def _state_file(environment: Environment) -> Path:
    return (environment.path("CLAUDE_CONFIG_DIR") or environment.home) / ".claude.json"


def _login_variable(environment: Environment) -> str:
    """The variable that names the login's folder. The first wins even when it is empty."""
    override = "CLAUDE_SECURESTORAGE_CONFIG_DIR"
    return override if override in environment.variables else "CLAUDE_CONFIG_DIR"


def _credentials_file(environment: Environment) -> Path:
    return (environment.path(_login_variable(environment)) or environment.home / ".claude") / ".credentials.json"


def _login(environment: Environment) -> list[str | None]:
    credentials = _credentials_file(environment)
    account = peek_json(_state_file(environment), MAX_STATE_BYTES)["oauthAccount"]
    return [
        os.path.realpath(credentials),
        account["accountUuid"].text,
        account["organizationUuid"].text,
        peek_json(credentials)["claudeAiOauth"]["accessToken"].text,
        environment.variables.get("CLAUDE_CODE_OAUTH_TOKEN"),
    ]


def _read_cache(probe: Probe) -> Reading | None:
    file = _state_file(probe.environment)
    if not (os.path.exists(file) or peek_json(_credentials_file(probe.environment))["claudeAiOauth"]):
        return None
    state = peek_json(file, MAX_STATE_BYTES)
    cached, account = state["cachedUsageUtilization"], state["oauthAccount"]["accountUuid"].text
    fetched_at = cached["fetchedAtMs"].epoch_ms
    if not (account and fetched_at and cached["accountUuid"].text == account):
        raise QuotaError("no_data")
    return from_usage(cached["utilization"], observed_at=fetched_at) or Reading([])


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
    return _understood(usage["rate_limits"], usage["subscription_type"])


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
    return _understood(reply, login["subscriptionType"])


def _understood(usage: Json, plan: Json) -> Reading:
    reading = from_usage(usage, plan=plan.text)
    if reading is None:
        raise QuotaError("bad_reply")
    return reading


def _credentials(probe: Probe) -> Json:
    file = _credentials_file(probe.environment)
    if probe.environment.platform == "darwin":
        try:
            item = probe.keychain(*_keychain_item(probe.environment))
            if item and item["claudeAiOauth"]:
                return item
        except QuotaError:
            if not os.path.exists(file):  # Claude Code falls back on the file where the keychain is locked
                raise
    return read_json(file)


def _keychain_item(environment: Environment) -> tuple[str, str]:
    folder = unicodedata.normalize("NFC", environment.variables.get(_login_variable(environment), ""))
    suffix = f"-{hashlib.sha256(os.fsencode(folder)).hexdigest()[:8]}" if folder else ""
    return f"Claude Code-credentials{suffix}", environment.variables.get("USER") or environment.home.name
