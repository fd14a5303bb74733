"""Code Assist's quota for each model, read with Gemini CLI's login."""

import os

from agentcode_usage import Environment, Json, LoginFolder, QuotaError, QuotaProvider, Reading, Window, read_json

from ..keys import Api, Key, api_source, fullest_of_each, key_in

HOST = "cloudcode-pa.googleapis.com"
FOLDER = LoginFolder("GEMINI_CLI_HOME", "~", inner=".gemini")
PROJECT_VARIABLE = "GOOGLE_CLOUD_PROJECT"
CLIENT = {"ideType": "IDE_UNSPECIFIED", "pluginType": "GEMINI"}


def provider(environment: Environment) -> QuotaProvider:
    return QuotaProvider(
        name="gemini",
        label="Gemini",
        sources=[api_source("Code Assist API", _key, _read)],
        login=lambda: [_key(environment), environment.variables.get(PROJECT_VARIABLE)],
        login_folder=FOLDER,
    )


def _key(environment: Environment) -> Key | None:
    file = FOLDER.path_in(environment) / ".gemini/oauth_creds.json"
    login = read_json(file) if os.path.exists(file) else Json()
    return key_in(login["access_token"], HOST, login["expiry_date"].epoch_ms)


def _read(api: Api) -> Reading:
    named = api.probe.environment.variables.get(PROJECT_VARIABLE)
    request = {"metadata": CLIENT, **({"cloudaicompanionProject": named} if named else {})}
    account = api.post("/v1internal:loadCodeAssist", request)
    if not account.has("currentTier", "allowedTiers", "ineligibleTiers"):
        raise QuotaError("bad_reply")
    project = account["cloudaicompanionProject"].text or named
    if not (account["currentTier"] and project):  # setting one up would change the account
        raise QuotaError("no_quota")
    buckets = api.post("/v1internal:retrieveUserQuota", {"project": project})["buckets"].objects
    windows = fullest_of_each((model, _window(bucket)) for bucket in buckets if (model := bucket["modelId"].text))
    plan = account["paidTier"]["name"].text or account["currentTier"]["name"].text
    return Reading(windows, plan, blocked=bool(windows) and all(window.percent == 100 for window in windows))


def _window(bucket: Json) -> Window:
    left = bucket["remainingFraction"].number
    used = None if left is None else 100 * (1 - left)
    return Window(used, None, bucket["resetTime"].iso_time, "model-family", bucket["modelId"].text)
