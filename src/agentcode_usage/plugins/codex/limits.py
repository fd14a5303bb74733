"""Codex's quota: what its session logs hold, else what its app server answers, else the endpoint itself."""

import os
import tomllib
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from agentcode_usage import (
    Environment,
    Json,
    Probe,
    QuotaError,
    QuotaProvider,
    QuotaSource,
    Reading,
    last_lines,
    peek_json,
    read_json,
)

from .limits_replies import MAIN, from_limits, from_usage, limit_id

BASE_URL = "https://chatgpt.com/backend-api"

# It starts hooks and MCP servers only for a thread, and we open none. Plugins would be synced at once.
COMMAND = ["codex", "app-server", "-c", "features.hooks=false", "-c", "features.plugins=false"]
MESSAGES = [
    {"id": 1, "method": "initialize", "params": {"clientInfo": {"name": "agentcode-usage", "version": "1"}}},
    {"method": "initialized"},
    {"id": 2, "method": "account/rateLimits/read"},
]
INVALID_REQUEST = -32600

# How much of the rollouts is searched, newest first, however many and however large they are.
DEEP_FILES, DEEP_BYTES = 4, 16 << 20
RECENT_FILES, MOST_FILES, TAIL_BYTES = 32, 512, 256 << 10


def provider(environment: Environment) -> QuotaProvider:
    return QuotaProvider(
        name="codex",
        label="Codex",
        sources=[
            QuotaSource("Codex session log", _read_rollouts, "stored"),
            QuotaSource("Codex app server", _ask_program, "program"),
            QuotaSource("Codex API", _call_endpoint),
        ],
        login=lambda: _login(_home(environment)),
        account=lambda: _account(_home(environment)),
    )


def _home(environment: Environment) -> Path:
    return environment.path("CODEX_HOME") or environment.home / ".codex"


def _login(home: Path) -> list[str | None]:
    tokens = peek_json(home / "auth.json")["tokens"]
    return [os.path.realpath(home), tokens["account_id"].text, tokens["access_token"].text]


def _account(home: Path) -> tuple[str, object]:
    tokens = peek_json(home / "auth.json")["tokens"]
    workspace, user = tokens["account_id"].text, tokens["access_token"].claims["sub"].text
    return os.path.realpath(home), (workspace, user) if workspace or user else None


def _read_rollouts(probe: Probe) -> Reading | None:
    files = _rollouts(_home(probe.environment))
    newest: dict[str, tuple[Json, datetime]] = {}
    for rank, file in enumerate(files[:MOST_FILES]):
        if rank >= RECENT_FILES and MAIN in newest:
            break
        for line in last_lines(Path(file), b'"rate_limits"', DEEP_BYTES if rank < DEEP_FILES else TAIL_BYTES):
            limit, at = line["payload"]["rate_limits"], line["timestamp"].iso_time
            is_count = line["type"].text == "event_msg" and line["payload"]["type"].text == "token_count"
            if is_count and at and limit.is_object:
                id = limit_id(limit)
                if (id not in newest or at > newest[id][1]) and _tells_something(limit, at):
                    newest[id] = limit, at
    return from_limits(newest) if files else None


def _tells_something(limit: Json, at: datetime) -> bool:
    reading = from_limits({MAIN: (limit, at)})
    return bool(reading.windows) or reading.blocked


def _rollouts(home: Path) -> list[str]:
    """Last written first. A resumed thread stays in the folder of its first day, so names do not tell."""
    written = {}
    for root in ("sessions", "archived_sessions"):
        for folder, _, names in os.walk(home / root):
            for file in (os.path.join(folder, name) for name in names if name.endswith(".jsonl")):
                with suppress(OSError):
                    written[file] = os.stat(file).st_mtime
    return sorted(written, key=lambda file: (written[file], file), reverse=True)


def _ask_program(probe: Probe) -> Reading | None:
    home = probe.environment.path("CODEX_HOME")
    answer = probe.ask(COMMAND, MESSAGES, _is_answer, {"CODEX_HOME": str(home) if home else None})
    if answer is None:
        return None
    error, result = answer["error"], answer["result"]
    if error["code"].value == INVALID_REQUEST:
        is_logged_out = (error["message"].text or "").startswith("codex account authentication required")
        raise QuotaError("not_configured" if is_logged_out else "no_quota")
    if error:
        raise QuotaError("provider_error")
    if not result.has("rateLimits", "rateLimitsByLimitId"):
        raise QuotaError("bad_reply")
    limits = {id: limit for id, limit in result["rateLimitsByLimitId"].members.items() if limit.is_object}
    limits = limits or {limit_id(result["rateLimits"]): result["rateLimits"]}
    return from_limits({id: (limit, probe.now) for id, limit in limits.items()})


def _is_answer(line: Json) -> bool:
    return line["id"].value == 2 and line.has("result", "error")


def _call_endpoint(probe: Probe) -> Reading | None:
    home = _home(probe.environment)
    config = _config(home)
    if config["cli_auth_credentials_store"].text in ("keyring", "ephemeral"):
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
    return from_usage(reply, probe.now)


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
