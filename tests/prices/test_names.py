import pytest

from tests.prices.spending import NOW, host_that_spent, request

PRICED = [
    ("claude-opus-5-5", None, "anthropic/claude-opus-5-5"),
    (" Claude-Opus-5-5[1M]", None, "anthropic/claude-opus-5-5"),
    ("claude-opus-5-5@default", None, "anthropic/claude-opus-5-5"),
    ("claude-opus-4-5@20251101", None, "anthropic/claude-opus-4-5"),
    ("claude-opus-4-5@20251101", "google-vertex", "google/claude-opus-4-5"),
    ("claude-3-5-sonnet-v2@20241022", None, "anthropic/claude-3-5-sonnet"),
    ("claude-sonnet-4-20250514[1m]", None, "anthropic/claude-sonnet-4-0"),
    ("claude-opus-4-5-thinking", "my-proxy", "anthropic/claude-opus-4-5"),
    ("anthropic/claude-opus-5-5", None, "anthropic/claude-opus-5-5"),
    ("anthropic/claude-opus-4.6", "openrouter", "openrouter/anthropic/claude-opus-4.6"),
    ("openrouter/anthropic/claude-opus-4.6", "litellm", "openrouter/anthropic/claude-opus-4.6"),
    ("qwen/qwen3-coder", "anthropic", "openrouter/qwen/qwen3-coder"),
    ("us.anthropic.claude-opus-4-6-v1[1m]", "anthropic", "aws/regional.anthropic.claude-opus-4-6-v1:0"),
    ("bedrock/us.anthropic.claude-opus-4-6-v1", None, "aws/regional.anthropic.claude-opus-4-6-v1:0"),
    (
        "arn:aws:bedrock:us-east-1:1:inference-profile/us.anthropic.claude-opus-4-6-v1",
        None,
        "aws/regional.anthropic.claude-opus-4-6-v1:0",
    ),
    ("global.anthropic.claude-opus-4-6-v1", "amazon-bedrock", "aws/global.anthropic.claude-opus-4-6-v1:0"),
    ("gpt-5.4", "anthropic", "openai/gpt-5.4"),
    ("gpt-5.4", "openai-codex", "openai/gpt-5.4"),
    ("gpt-5.4", "local-proxy", "openai/gpt-5.4"),
    ("gpt-5.4", "azure-openai-responses", "azure/gpt-5.4"),
    ("openai/gpt-5.4", None, "openai/gpt-5.4"),
    ("claude-opus-5-5", "openai-compatible", "anthropic/claude-opus-5-5"),
    ("models/gemini-2.5-pro-preview-06-05", None, "google/gemini-2.5-pro"),
    ("codex-mini-latest", None, "openai/codex-mini"),
    ("claude-opus-5-5", "cloudflare-ai-gateway", "anthropic/claude-opus-5-5"),
    ("glm-5.3", None, "zai/GLM-5.3"),
    ("glm-4.6", "anthropic", "zai/GLM-4.6"),
    ("glm-5.3", "zhipuai", "zhipuai/GLM-5.3"),
]

UNPRICED = [
    ("acme-large", "anthropic"),
    ("<synthetic>", None),
    ("claude-opus-4-10", None),
    ("claude-opus-4-10-2027-01-01", None),
    ("claude-opus-4-10@20270101", "google-vertex"),
    ("us.anthropic.claude-opus-4-10-v1", None),
    ("claude-opus-4-5-mini", None),
    ("claude-opus-4-5-fast", None),
    ("gemini-2.5-pro-ultra", None),
    ("gpt-5.3-codex-flame", "openai"),
    ("claude-opus-4-5", "zai"),
    ("gpt-oss-120b", "ollama"),
    ("openai/gpt-oss-120b", "LM Studio"),
    ("ollama_chat/deepseek-r1", None),
    ("deepseek-r1:8b", "anthropic"),
    ("openrouter/auto", "openrouter"),
    ("a/" * 5000 + "gpt-5.4", None),
    ("\ud800", None),
]


def test_names_as_logs_hold_them_find_their_entry(open_prices):
    prices = open_prices()
    assert [(model, provider, *prices.of(model, provider=provider).basis) for model, provider, _ in PRICED] == PRICED


def test_unknown_models_look_alikes_and_local_models_are_unpriced(open_prices):
    prices = open_prices()
    assert [names for names in UNPRICED if prices.of(names[0], provider=names[1], day=NOW.date()).rates] == []


def test_a_report_names_what_lacks_a_rate():
    labels = {
        "unknown model": request(None),
        "acme-large": request("acme-large", "acme"),
        "claude-opus-4-5 (fast)": request("claude-opus-4-5", mode="fast"),
        "claude-opus-4-5 (region mars)": request("claude-opus-4-5", region="mars"),
        "ollama/gpt-oss-120b": request("gpt-oss-120b", "ollama"),
    }
    host, _ = host_that_spent(labels.values())
    assert sorted(host.report().unpriced_models) == sorted(labels)


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (("claude-opus-4-8", None, "fast", "us"), 11),
        (("claude-opus-4-8", None, "standard", "not_available"), 5),
        (("claude-opus-4-8", None, None, "mars"), None),
        (("claude-opus-4-8", None, "warp"), None),
        (("claude-opus-4-8-fast[1m]",), 10),
        (("claude-opus-4-6", None, "fast"), 30),
        (("us.anthropic.claude-opus-4-6-v1", None, None, "us"), 5.5),
        (("gpt-5.4", "azure", "priority"), None),
        (("x-ai/grok-4.1-fast:free", "openrouter"), 0),
    ],
)
def test_a_mode_or_region_has_its_own_rate_or_none(usd, names, expected):
    assert usd(*names) == expected


def test_a_mode_is_unpriced_before_its_first_known_rate(usd):
    assert usd("gpt-5.4", mode="priority", at="2026-10-11T23:59:59Z") is None
    assert usd("gpt-5.4", mode="priority", at="2026-10-12T00:00Z") == 5


def test_searches_cost_the_same_in_every_mode_and_region(usd):
    assert usd("claude-opus-4-6", None, "fast", "us", web_searches=3) == 0.03
