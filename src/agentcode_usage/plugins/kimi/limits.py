"""The quota of Kimi for Coding, read with the login that a variable, Kimi Code, OpenCode or Pi holds."""

from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path

from agentcode_usage import (
    Environment,
    Json,
    LoginFolder,
    QuotaError,
    QuotaProvider,
    Reading,
    Route,
    Window,
    percent_of,
    read_json,
)

from ..keys import Api, Key, api_source, best_key, find_key, fullest_of_each, host_of_region, key_in, plan_routes

CHINA, GLOBAL = "api.kimi.com", "api.kimi.ai"
OPENCODE_IDS = {"kimi-code-plan-cn": CHINA, "kimi-code-plan-global": GLOBAL, "kimi-for-coding": CHINA}
PI_IDS = {"kimi-coding": CHINA}
VARIABLES = ("KIMI_CODE_API_KEY", "KIMI_API_KEY")
FOLDER = LoginFolder("KIMI_CODE_HOME", "~/.kimi-code", overrides=VARIABLES)
LOGIN_FILES = {"kimi-code.json": CHINA, "kimi-code-env-0e4f99c69cc27850.json": GLOBAL}
PLAN_MODEL = "kimi-for-coding"

HOUR, DAY, WEEK = 3600, 86400, 7 * 86400
UNITS = {"TIME_UNIT_MINUTE": 60, "TIME_UNIT_HOUR": HOUR, "TIME_UNIT_DAY": DAY, "TIME_UNIT_WEEK": WEEK}
RATIOS = {"limit_5h": 5 * HOUR, "limit_7d": WEEK, "limit_month_total": None}


def provider(environment: Environment, settings: Mapping[str, object]) -> QuotaProvider:
    host = host_of_region("kimi", settings, {"china": CHINA, "global": GLOBAL})
    find = partial(_key, host=host)
    return QuotaProvider(
        name="kimi",
        label="Kimi",
        sources=[api_source("Kimi for Coding", find, _read)],
        login=lambda: find(environment),
        login_folder=FOLDER,
        pays_for=_pays_for,
    )


def _key(environment: Environment, host: str) -> Key | None:
    folder = FOLDER.path_in(environment) / "credentials"
    places = [
        partial(find_key, environment, variables=dict.fromkeys(VARIABLES, host), used_by=[*OPENCODE_IDS, *PI_IDS]),
        *(partial(_own_key, folder / name, own_host) for name, own_host in LOGIN_FILES.items()),
    ]
    if not environment.path(FOLDER.variable):  # another program's key is not the login of a chosen folder
        places.append(partial(find_key, environment, opencode=OPENCODE_IDS, pi=PI_IDS))
    return best_key(environment, *places)


def _own_key(file: Path, host: str) -> Key | None:
    login = read_json(file)
    return key_in(login["access_token"], host, login["expires_at"].epoch_seconds)


def _pays_for(route: Route) -> bool:
    """After a login, Kimi Code's aliases of models begin with `kimi-code/`, which its plugin gives as the provider."""
    if route.harness == "kimi":
        return route.provider == "kimi-code" or route.model.startswith(PLAN_MODEL)
    return plan_routes(PLAN_MODEL, opencode=OPENCODE_IDS, pi=PI_IDS)(route)


def _read(api: Api) -> Reading:
    reply = api.get("/coding/v1/usages")
    if not reply.has("usage", "limits", "usages"):
        raise QuotaError("bad_reply")
    # A ratio can stay at 0 while the count of the same window shows it spent, so the higher of the two is kept.
    return Reading(fullest_of_each((window.seconds or window.resets_at, window) for window in _windows(reply)))


def _windows(reply: Json) -> Iterator[Window]:
    for name, seconds in RATIOS.items():
        if (ratio := reply["usages"][name]).is_object:
            yield Window(percent_of(ratio["used_ratio"].amount, 1), seconds, ratio["reset_time"].iso_time)
    if reply["usage"].has("limit", "used", "remaining"):
        yield _counted(reply["usage"], WEEK)
    for limit in reply["limits"].objects:
        length = (limit["window"]["duration"].amount or 0) * UNITS.get(limit["window"]["timeUnit"].text or "", 0)
        yield _counted(limit["detail"], length)


def _counted(counts: Json, seconds: float) -> Window:
    """A count of zero is left out of the reply, so either of the two may be missing."""
    limit, used, remaining = counts["limit"].amount, counts["used"].amount, counts["remaining"].signed_amount
    if used is None and limit and remaining is not None:
        used = limit - remaining
    return Window(percent_of(used, limit), seconds, counts["resetTime"].iso_time)
