"""A key that the user set up for another address is not sent to the provider."""

import json
from importlib import import_module
from urllib.parse import urlsplit

import pytest

from agentcode_usage import Environment, Json, Probe, QuotaError

GATEWAY = "https://gateway.example/v1"
OPENCODE, PI = ".local/share/opencode/auth.json", ".pi/agent/auth.json"
CONFIG, MODELS = ".config/opencode/opencode.jsonc", ".pi/agent/models.json"


def stored(id, key="k", **fields):
    return {id: {"type": "api", "key": key, **fields}}


def options(id, address=GATEWAY, **more):
    return {"provider": {id: {"options": {"baseURL": address, **more}}}}


def sent(home, name, files, variables, base_url=None):
    """The host and key of the first request, or else the message of the refusal. No request is made."""
    requests = []

    class Recorder(Probe, frozen=True):
        def get(self, url, headers):
            requests.append((urlsplit(url).hostname, headers["Authorization"].removeprefix("Bearer ")))
            return Json()

    for path, content in files.items():
        (home / path).parent.mkdir(parents=True, exist_ok=True)
        (home / path).write_text(content if isinstance(content, str) else json.dumps(content))
    environment = Environment(home, variables)
    settings = [] if name in ("deepseek", "openrouter") else [{}]
    provider = import_module(f"agentcode_usage.plugins.{name}.limits").provider(environment, *settings)
    with pytest.raises(QuotaError) as raised:
        provider.sources[0].read(Recorder(environment, environment.now(), base_url, 0))
    return requests[0] if requests else str(raised.value)


COMMENTED = '{// mine\n"provider": {"deepseek": {/* " */ "options": {"baseURL": "{env:URL}",},}}}'


@pytest.mark.parametrize(
    ("name", "files", "variables"),
    [
        ("openrouter", {OPENCODE: stored("openrouter"), CONFIG: options("openrouter")}, {}),
        ("deepseek", {OPENCODE: stored("deepseek"), CONFIG: COMMENTED}, {"URL": "http://localhost:4000"}),
        ("deepseek", {OPENCODE: stored("deepseek", metadata={"baseURL": GATEWAY})}, {}),
        ("deepseek", {CONFIG: options("mine", apiKey="{env:DEEPSEEK_API_KEY}")}, {"DEEPSEEK_API_KEY": "k"}),
        ("deepseek", {}, {"DEEPSEEK_API_KEY": "k", "DEEPSEEK_API_BASE": "https://api.deepseek.com.example"}),
        ("moonshot", {PI: stored("moonshotai"), MODELS: {"providers": {"moonshotai": {"baseUrl": GATEWAY}}}}, {}),
        ("moonshot", {}, {"MOONSHOT_API_KEY": "k", "MOONSHOT_BASE_URL": "https://api.moonshot.cn/v1"}),
        ("kimi", {}, {"KIMI_API_KEY": "k", "KIMI_BASE_URL": GATEWAY}),
        ("kimi", {}, {"KIMI_API_KEY": "k", "OPENCODE_CONFIG_CONTENT": json.dumps(options("kimi-for-coding"))}),
        ("minimax", {".mmx/config.json": {"api_key": "k", "base_url": GATEWAY}}, {}),
        ("copilot", {OPENCODE: stored("github-copilot"), CONFIG: options("github-copilot")}, {}),
        ("zai", {}, {"ZAI_API_KEY": "k", "ANTHROPIC_AUTH_TOKEN": "k", "ANTHROPIC_BASE_URL": GATEWAY}),
    ],
)
def test_a_gateways_key_goes_only_where_the_user_says(home, name, files, variables):
    assert "so it was not sent" in sent(home, name, files, variables)
    assert sent(home, name, files, variables, "https://chosen.example") == ("chosen.example", "k")


@pytest.mark.parametrize(
    ("files", "variables"),
    [
        ({OPENCODE: stored("deepseek"), CONFIG: options("deepseek", "https://api.deepseek.com/beta")}, {}),
        ({OPENCODE: stored("deepseek"), CONFIG: options("ollama")}, {}),
        ({OPENCODE: stored("deepseek"), CONFIG: COMMENTED}, {}),
        ({OPENCODE: stored("deepseek", "theirs"), CONFIG: options("deepseek"), PI: stored("deepseek")}, {}),
        ({CONFIG: options("deepseek", apiKey="theirs")}, {"DEEPSEEK_API_KEY": "k"}),
        ({}, {"DEEPSEEK_API_KEY": "k", "OPENAI_API_KEY": "theirs", "OPENAI_BASE_URL": GATEWAY}),
    ],
)
def test_the_providers_own_key_is_still_sent(home, files, variables):
    assert sent(home, "deepseek", files, variables) == ("api.deepseek.com", "k")


@pytest.mark.parametrize("settings", ["shop/opencode.json", "shop/src/.opencode/opencode.jsonc"])
def test_a_projects_gateway_holds_the_key_back(home, monkeypatch, settings):
    (home / "shop/src").mkdir(parents=True)
    monkeypatch.chdir(home / "shop/src")
    files = {OPENCODE: stored("deepseek"), settings: options("deepseek")}
    assert "so it was not sent" in sent(home, "deepseek", files, {})
