"""The providers whose replies are all constructed, each through the real reader, and where their keys are sent."""

import json
from contextlib import suppress
from datetime import datetime
from importlib import import_module
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from agentcode_usage import Probe, QuotaError

from .test_logins import OPENCODE, PI, store_credentials
from .test_samples import compare

FOLDER = Path(__file__).with_name("constructed")


def load(provider, name):
    return json.loads((FOLDER / provider / name).read_bytes())


EXPECTED = {folder.name: load(folder.name, "expected.json") for folder in sorted(FOLDER.iterdir())}
SAMPLES = [(provider, name) for provider, expected in EXPECTED.items() for name in expected if name != "login"]
OTHER_LOGINS = [(provider, way) for provider, each in EXPECTED.items() for way in each["login"].get("others", ())]


def log_in(machine, login):
    machine.variables |= login.get("variables", {})
    for path, content in login.get("files", {}).items():
        machine.write(path, content)
    if rows := login.get("credential_rows"):
        store_credentials(machine, *((row["active"], row["value"]) for row in rows), id=rows[0]["integration_id"])


def stage(machine, provider, name, login=None):
    sample, usual = load(provider, name), EXPECTED[provider]["login"]
    machine.now = datetime.fromisoformat(sample["now"])
    machine.configure(f'[quota.{provider}]\nbase_url = "{machine.url}"\n')
    log_in(machine, login or EXPECTED[provider][name].get("login", usual))
    machine.serve({}, 404)
    for path, reply in {usual["paths"][name]: sample, **sample.get("also", {})}.items():
        machine.serve(reply["body"], reply["status"], reply["headers"], path=path)


def check(machine, provider, name, login=None):
    stage(machine, provider, name, login)
    usual = EXPECTED[provider]["login"]

    compare(machine, machine.read(provider), EXPECTED[provider][name], usual["token"])

    assert {headers["Authorization"] for _, headers in machine.requests} == {f"Bearer {usual['token']}"}
    assert len(machine.posted) == (len(machine.requests) if usual["method"] == "POST" else 0)


@pytest.mark.parametrize(("provider", "name"), SAMPLES)
def test_a_sample_gives_its_windows_and_balance_or_its_error(machine, provider, name):
    check(machine, provider, name)


@pytest.mark.parametrize(("provider", "login"), OTHER_LOGINS)
def test_every_other_place_of_a_login_is_found(machine, provider, login):
    check(machine, provider, next(iter(EXPECTED[provider]["login"]["paths"])), login)


def stored(path, id, **entry):
    return {"files": {path: {id: entry or {"key": "k"}}}}


def variables(*names, **others):
    return {"variables": dict.fromkeys(names, "k") | others}


KIMI_GLOBAL = ".kimi-code/credentials/kimi-code-env-0e4f99c69cc27850.json"
KIMI_EXPIRED = {".kimi-code/credentials/kimi-code.json": {"access_token": "old", "expires_at": 1}}
APPS = ".config/github-copilot/apps.json"


@pytest.mark.parametrize(
    ("provider", "login", "settings", "host"),
    [
        ("openrouter", variables("OPENROUTER_API_KEY"), {}, "openrouter.ai"),
        ("deepseek", variables("DEEPSEEK_API_KEY"), {}, "api.deepseek.com"),
        ("deepseek", stored(PI, "openrouter") | variables("OPENAI_API_KEY"), {}, None),
        ("moonshot", variables("MOONSHOT_API_KEY"), {}, "api.moonshot.ai"),
        ("moonshot", variables("MOONSHOT_API_KEY"), {"region": "china"}, "api.moonshot.cn"),
        ("moonshot", stored(PI, "moonshotai"), {"region": "china"}, "api.moonshot.ai"),
        ("moonshot", stored(OPENCODE, "moonshotai-cn"), {}, "api.moonshot.cn"),
        ("kimi", variables("KIMI_API_KEY"), {}, "api.kimi.com"),
        ("kimi", variables("KIMI_API_KEY"), {"region": "global"}, "api.kimi.ai"),
        ("kimi", {"files": {KIMI_GLOBAL: {"access_token": "k"}}}, {}, "api.kimi.ai"),
        ("kimi", {"files": KIMI_EXPIRED}, {}, None),
        ("kimi", {"files": KIMI_EXPIRED | {OPENCODE: {"kimi-code-plan-global": {"key": "k"}}}}, {}, "api.kimi.ai"),
        ("kimi", stored(PI, "kimi-coding", access="k", expires=1), {}, None),
        ("minimax", variables("MINIMAX_API_KEY"), {}, "api.minimax.io"),
        ("minimax", variables("MINIMAX_CN_API_KEY"), {}, "api.minimax.cn"),
        ("minimax", {"files": {".mmx/config.json": {"api_key": "k", "region": "cn"}}}, {}, "api.minimax.cn"),
        ("minimax", variables(MINIMAX_API_KEY="sk-api-k"), {}, None),
        ("minimax", stored(PI, "minimax", key="sk-api-k") | variables("MINIMAX_CN_API_KEY"), {}, "api.minimax.cn"),
        ("copilot", stored(OPENCODE, "github-copilot", refresh="k", access=""), {}, "api.github.com"),
        ("copilot", stored(PI, "github-copilot", refresh="k", enterpriseUrl="https://a.ghe.com/"), {}, "api.a.ghe.com"),
        ("copilot", stored(PI, "github-copilot", refresh="k", enterpriseUrl="a.ghe.com@other.example"), {}, None),
        ("copilot", stored(APPS, "github.company.example:app", oauth_token="k"), {}, None),
        ("copilot", variables("GH_TOKEN", "GITHUB_TOKEN"), {}, None),
        ("copilot", variables("GH_TOKEN"), {"token_variable": "GH_TOKEN"}, "api.github.com"),
        ("copilot", variables("COPILOT_GITHUB_TOKEN", GH_HOST="a.ghe.com"), {}, None),
        ("gemini", {"files": {".gemini/oauth_creds.json": {"access_token": "k"}}}, {}, "cloudcode-pa.googleapis.com"),
        ("gemini", {"files": {".gemini/oauth_creds.json": {"access_token": "k", "expiry_date": 1}}}, {}, None),
    ],
)
def test_a_key_goes_only_to_its_own_host_even_if_it_is_refused(machine, provider, login, settings, host):
    sent = []

    class Refuser(Probe, frozen=True):
        def get(self, url, headers, body=None):
            sent.append((*urlsplit(url)[:2], headers["Authorization"]))
            raise QuotaError("auth_rejected")

        post = get

    log_in(machine, login)
    environment, hook = machine.host().environment, import_module(f"agentcode_usage.plugins.{provider}").quota
    [source] = hook(*(environment, settings)[: hook.__code__.co_argcount])[0].sources
    with suppress(QuotaError):
        source.read(Refuser(environment, machine.now, None, 0))
    assert sent == ([("https", host, "Bearer k")] if host else [])


def test_a_damaged_login_is_named_only_if_no_other_place_has_one(machine):
    machine.write(".kimi-code/credentials/kimi-code.json", "no object")
    assert machine.read("kimi").kind == "credentials_unreadable"
    check(machine, "kimi", "counts.json", stored(PI, "kimi-coding", key="made-up-key-0000"))


def test_a_wrong_region_is_named_and_sends_nothing(machine):
    stage(machine, "moonshot", "global.json")
    machine.configure('[plugins.moonshot]\nregion = "cn"\n')
    assert (machine.read("moonshot").kind, machine.requests) == ("provider_error", [])
    [error] = [each.error for each in machine.host().quota.providers() if each.error]
    assert "must be 'global' or 'china'" in error


@pytest.mark.parametrize("folder", ["work", "work/.gemini"])
def test_gemini_is_asked_for_an_accounts_project_with_that_accounts_login(machine, folder):
    machine.variables["GOOGLE_CLOUD_PROJECT"] = "mine"
    stage(machine, "gemini", "standard.json")
    machine.write("work/.gemini/oauth_creds.json", {"access_token": "work"})
    machine.configure(f'[accounts.work]\nharness = "gemini"\npath = "~/{folder}"\n')

    assert "no limit that covers all models" in machine.read("gemini", account="work").reason
    assert (machine.posted[0]["cloudaicompanionProject"], machine.posted[1]) == (
        "mine",
        {"project": "made-up-project-4711"},
    )
    assert {headers["Authorization"] for _, headers in machine.requests} == {"Bearer work"}


@pytest.mark.parametrize(
    ("key", "percent", "resets_at"),
    [
        ({"limit": 10, "limit_remaining": -1, "limit_reset": "weekly"}, 110, "2026-12-21T00:00:00Z"),
        ({"limit": 0, "limit_remaining": 0}, 100, None),
    ],
)
def test_a_full_openrouter_key_has_no_room_in_a_funded_account(machine, key, percent, resets_at):
    stage(machine, "openrouter", "monthly-limit-and-credits.json")
    machine.serve({"data": key}, path="/api/v1/key")
    found = machine.read("openrouter").to_dict()
    assert (found["hasRoom"], found["tightest"]["percent"], found["tightest"]["resetsAt"]) == (
        False,
        percent,
        resets_at,
    )


def test_copilots_older_reply_for_the_free_plan_says_what_remains(machine):
    stage(machine, "copilot", "free.json")
    older = {
        "monthly_quotas": {"chat": 50},
        "limited_user_quotas": {"chat": 10},
        "limited_user_reset_date": "2027-01-05",
    }
    machine.serve(older, path="/copilot_internal/user")
    found = machine.read("copilot")
    assert (found.remaining_percent, found.tightest.resets_at.day) == (20, 5)
