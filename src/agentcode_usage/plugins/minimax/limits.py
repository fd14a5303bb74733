"""A Token Plan's quota, read with the key that OpenCode, Pi, a variable or MiniMax's own program holds."""

from collections.abc import Iterator, Mapping
from functools import partial

from agentcode_usage import (
    Environment,
    Json,
    QuotaError,
    QuotaErrorKind,
    QuotaProvider,
    Reading,
    Window,
    read_json,
)

from ..gateways import names_other_address
from ..keys import Api, Key, api_source, best_key, find_key, host_of_region, key_in, plan_routes

GLOBAL, CHINA = "api.minimax.io", "api.minimax.cn"
OPENCODE_IDS = {"minimax-coding-plan": GLOBAL, "minimax-cn-coding-plan": CHINA}
PI_IDS = {"minimax": GLOBAL, "minimax-cn": CHINA}
PAY_AS_YOU_GO = "sk-api-"

FAILURES: dict[float | None, QuotaErrorKind] = {1004: "auth_rejected", 2049: "auth_rejected", 2062: "no_quota"}
EXHAUSTED, OUTSIDE_THE_PLAN = 2, 3
WINDOWS = {"current_interval": "", "current_weekly": "weekly_"}  # the prefixes of a window's figures and of its times


def provider(environment: Environment, settings: Mapping[str, object]) -> QuotaProvider:
    host = host_of_region("minimax", settings, {"global": GLOBAL, "china": CHINA})
    find = partial(_key, host=host)
    return QuotaProvider(
        name="minimax",
        label="MiniMax",
        sources=[api_source("MiniMax Token Plan", find, _read)],
        login=lambda: find(environment),
        pays_for=plan_routes("minimax-", opencode=OPENCODE_IDS, pi=PI_IDS),
    )


def _key(environment: Environment, host: str) -> Key | None:
    variables = {"MINIMAX_CODING_API_KEY": host, "MINIMAX_API_KEY": host, "MINIMAX_CN_API_KEY": CHINA}
    in_variable = partial(find_key, environment, used_by=[*OPENCODE_IDS, *PI_IDS])
    return best_key(
        environment,
        partial(find_key, environment, opencode=OPENCODE_IDS, pi=PI_IDS),
        *(partial(in_variable, variables={name: its_host}) for name, its_host in variables.items()),
        partial(_own_key, environment),
        is_useful=_is_for_a_plan,
    )


def _own_key(environment: Environment) -> Key | None:
    config = read_json((environment.path("MMX_CONFIG_DIR") or environment.home / ".mmx") / "config.json")
    host, oauth = CHINA if config["region"].text == "cn" else GLOBAL, config["oauth"]
    if key := key_in(config["api_key"], host):
        return key._replace(is_for_gateway=names_other_address(environment, config, host))
    return key_in(oauth["access_token"], host, oauth["expires_at"].iso_time)


def _is_for_a_plan(key: Key) -> bool:
    return not key.token.startswith(PAY_AS_YOU_GO)


def _read(api: Api) -> Reading:
    if not _is_for_a_plan(api.key):
        raise QuotaError("no_quota")
    reply = api.get("/v1/token_plan/remains")
    status = reply["base_resp"]["status_code"]
    if status and status.amount != 0:  # failures come with HTTP status 200
        raise QuotaError(FAILURES.get(status.amount, "provider_error"))
    if not reply.has("model_remains"):
        raise QuotaError("bad_reply")
    return Reading([window for entry in reply["model_remains"].objects for window in _windows(entry)])


def _windows(entry: Json) -> Iterator[Window]:
    """The entry's counts are not used, because the same field has meant both what is used and what remains."""
    name = entry["model_name"].text or ""
    is_general = name == "general" or name.startswith("MiniMax-M")
    for figures, times in WINDOWS.items():
        status, left = entry[f"{figures}_status"].amount, entry[f"{figures}_remaining_percent"].signed_amount
        start, end = entry[f"{times}start_time"].epoch_ms, entry[f"{times}end_time"].epoch_ms
        percent = 100 if status == EXHAUSTED else None if left is None else max(0, 100 - left)
        if status != OUTSIDE_THE_PLAN and (end or percent is not None):
            seconds = (end - start).total_seconds() if start and end else None
            yield Window(percent, seconds, end, "all-models" if is_general else "model-family", name)
