"""The GLM Coding Plan's quota, read with the key that OpenCode, Pi or a variable holds."""

from collections.abc import Mapping

from agentcode_usage import (
    Environment,
    Json,
    Probe,
    QuotaError,
    QuotaProvider,
    QuotaSource,
    Reading,
    Window,
    WindowScope,
)

from ..keys import Key, check_settings, find_key, plan_routes

GLOBAL, CHINA = "api.z.ai", "open.bigmodel.cn"
OPENCODE_IDS = {"zai-coding-plan": GLOBAL, "zhipuai-coding-plan": CHINA}
PI_IDS = {"zai": GLOBAL, "zai-coding-cn": CHINA}
# ZHIPU_API_KEY is left out: it is used for both regions, and a key must not go to the other's host.
VARIABLES = {
    **dict.fromkeys(("ZAI_API_KEY", "Z_AI_API_KEY"), GLOBAL),
    **dict.fromkeys(("ZAI_CODING_CN_API_KEY", "BIGMODEL_API_KEY", "ZHIPUAI_API_KEY"), CHINA),
}
TEAM_HEADERS = {"organization": "Bigmodel-Organization", "project": "Bigmodel-Project"}

SCOPES: dict[str | None, WindowScope] = {
    "TOKENS_LIMIT": "all-models",
    "CREDIT_LIMIT": "all-models",
    "TIME_LIMIT": "tools",
}
DAYS, HOURS, WEEK = 1, 3, 6  # the values of `unit`
REJECTED = (401, 403, 1001)


def provider(environment: Environment, settings: Mapping[str, object]) -> QuotaProvider:
    check_settings("zai", settings, TEAM_HEADERS)
    team = {TEAM_HEADERS[name]: str(value) for name, value in sorted(settings.items())}
    return QuotaProvider(
        name="zai",
        label="z.ai",
        sources=[QuotaSource("z.ai Coding Plan", lambda probe: _call_endpoint(probe, team))],
        login=lambda: [_key(environment), team],
        pays_for=plan_routes("glm-", opencode=OPENCODE_IDS, pi=PI_IDS),
    )


def _key(environment: Environment) -> Key | None:
    return find_key(environment, opencode=OPENCODE_IDS, pi=PI_IDS, variables=VARIABLES)


def _call_endpoint(probe: Probe, team: Mapping[str, str]) -> Reading | None:
    found = _key(probe.environment)
    if found is None:
        return None
    key = found.token
    url = f"{found.base_url(probe)}/api/monitor/usage/quota/limit{'?type=2' if team else ''}"
    try:
        return _reading(probe.get(url, {"Authorization": key, **team}))
    except QuotaError as error:
        if error.kind != "auth_rejected":
            raise
    return _reading(probe.get(url, {"Authorization": f"Bearer {key}", **team}))


def _reading(reply: Json) -> Reading:
    if not reply.has("code", "success", "data"):
        raise QuotaError("bad_reply")
    code, data = reply["code"].amount, reply["data"]
    if reply["success"].value is False or (reply["code"] and code != 200):  # failures come with HTTP status 200
        raise QuotaError("auth_rejected" if code in REJECTED else "provider_error")
    return Reading([_window(entry) for entry in data["limits"].objects or data.objects], data["level", "planName"].text)


def _window(entry: Json) -> Window:
    scope = SCOPES.get(entry["type"].text, "unknown")
    seconds = None if scope == "tools" else _seconds(entry["unit"].number, entry["number"].number)
    return Window(entry["percentage"].number, seconds, entry["nextResetTime"].epoch_ms, scope)


def _seconds(unit: float | None, count: float | None) -> float | None:
    if unit == WEEK:
        return 7 * 86400 if count in (1, 7) else None
    return count * (3600 if unit == HOURS else 86400) if count and unit in (HOURS, DAYS) else None
