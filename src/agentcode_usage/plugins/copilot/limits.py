"""Copilot's quota, read with the GitHub token that OpenCode, Pi, a variable or an editor's plugin holds."""

import re
from collections.abc import Mapping
from datetime import datetime
from functools import partial
from pathlib import Path

from agentcode_usage import Environment, Json, QuotaError, QuotaProvider, Reading, Window, percent_of, read_json

from ..keys import Api, Key, api_source, best_key, check_settings, is_for_gateway, key_in
from ..logins import find_login

GITHUB = "github.com"
IDS = ("github-copilot",)
TOKEN_FIELDS = ("refresh", "key", "access")  # in Pi, `access` is a short-lived token that GitHub's API does not take
HOST_VARIABLES = ("COPILOT_GH_HOST", "GH_HOST")
DOMAIN = re.compile(r"(?:https?://)?([a-z0-9-]+(?:\.[a-z0-9-]+)+)/?")
POOLED_PLANS = ("business", "enterprise")


def provider(environment: Environment, settings: Mapping[str, object]) -> QuotaProvider:
    check_settings("copilot", settings, ["token_variable"])
    # GH_TOKEN and GITHUB_TOKEN are used only on request, because most who hold one have not asked for this.
    variable = str(settings.get("token_variable", "COPILOT_GITHUB_TOKEN"))
    return QuotaProvider(
        name="copilot",
        label="Copilot",
        sources=[api_source("GitHub API", lambda environment: _key(environment, variable), _read)],
        login=lambda: _key(environment, variable),
    )


def _key(environment: Environment, variable: str) -> Key | None:
    folder = environment.local_app_data if environment.platform == "win32" else environment.xdg_config
    editors = (partial(_editors_key, folder / "github-copilot" / name) for name in ("apps.json", "hosts.json"))
    return best_key(environment, partial(_agents_key, environment, variable), *editors)


def _agents_key(environment: Environment, variable: str) -> Key | None:
    # Where `gh` is pointed at another server, a token in a variable may be that server's.
    is_elsewhere = any(environment.variables.get(name, "").lower() not in ("", GITHUB) for name in HOST_VARIABLES)
    variables = () if is_elsewhere else (variable,)
    login = find_login(environment, opencode=IDS, pi=IDS, variables=variables, fields=TOKEN_FIELDS)
    if login is None:
        return None
    named = login.entry["enterpriseUrl"].text or login.entry["metadata"]["enterpriseUrl"].text or GITHUB
    if not (domain := DOMAIN.fullmatch(named.lower())):
        raise QuotaError("credentials_unreadable")
    host = f"api.{domain[1]}"
    return Key(login.key, host, is_for_gateway=bool(login.harness) and is_for_gateway(environment, login, host))


def _editors_key(file: Path) -> Key | None:
    entries = (entry for name, entry in read_json(file).members.items() if name.partition(":")[0] == GITHUB)
    return next(filter(None, (key_in(entry["oauth_token"], f"api.{GITHUB}") for entry in entries)), None)


def _read(api: Api) -> Reading:
    user = api.get("/copilot_internal/user")
    if not user.has("copilot_plan", "quota_snapshots", "monthly_quotas"):
        raise QuotaError("bad_reply")
    premium, chat = user["quota_snapshots"]["premium_interactions"], user["quota_snapshots"]["chat"]
    windows = [_window(each, user) for each in (premium, chat) if _is_metered(each)]
    if not chat and (limit := user["monthly_quotas"]["chat"].amount):  # the older reply for the free plan
        left = percent_of(user["limited_user_quotas"]["chat"].signed_amount, limit)
        windows.append(Window(_used(left), None, _reset(user)))
    plan = user["copilot_plan"].text
    # On a personal plan `has_quota` can be false with credit left.
    is_pool_empty = plan in POOLED_PLANS and premium["has_quota"].value is False
    return Reading(windows, plan, blocked=is_pool_empty, blocked_by="credits")


def _is_metered(snapshot: Json) -> bool:
    return snapshot.is_object and snapshot["unlimited"].value is not True and snapshot["entitlement"].amount != 0


def _window(snapshot: Json, user: Json) -> Window:
    resets_at = snapshot["quota_reset_at"].epoch_seconds or _reset(user)
    return Window(_used(snapshot["percent_remaining"].signed_amount), None, resets_at)


def _used(percent_left: float | None) -> float | None:
    return None if percent_left is None else 100 - percent_left


def _reset(user: Json) -> datetime | None:
    return user["quota_reset_date_utc", "quota_reset_date", "limited_user_reset_date"].iso_time
