"""Provider and model names as users' logs hold them: which are priced, which are free, and which have no rate."""

import csv
import os
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path

import pytest

from tests.prices.spending import host_that_spent, request, spend

AT = datetime(2026, 11, 3, 12, tzinfo=UTC)
FREE, UNPRICED = (0, 0), None

# USD per million tokens of input and output.
CASES = {
    "a provider that lacks a model has the maker's rate": [
        ("github-copilot", "claude-sonnet-4.5", (3, 15)),
        ("github-copilot", "gemini-2.5-pro", (1.25, 10)),
        ("cursor", "gpt-5.4", (2.5, 15)),
        ("azure", "glm-5", (1, 3.2)),
        ("opencode-go", "mimo-v2.5", (0.14, 0.28)),
        ("github-copilot", "claude-opus-4.10", UNPRICED),
        ("deepseek", "claude-sonnet-4-5", UNPRICED),
    ],
    "a plan is not free": [
        ("github-copilot", "gpt-4.1", (2, 8)),
        ("zai-coding-plan", "glm-5-turbo", (1.2, 4)),
        ("alibaba-coding-plan", "qwen3.5-plus", (0.4, 2.4)),
        ("kimi-for-coding", "k2p5", (0.6, 3)),
        ("kimi-coding", "k3-256k", (3, 15)),
        ("kimi-code-plan-cn", "k3.1-pro-highspeed", (4, 20)),
        (None, "k3[1m]", (3, 15)),
        ("kimi-for-coding", "kimi-for-coding", UNPRICED),
        ("kimi-for-coding", "k3-mini", UNPRICED),
        ("acme", "k3", UNPRICED),
    ],
    "GLM has Z.ai's rate outside China": [
        (None, "glm-5-turbo", (1.2, 4)),
        ("anthropic", "GLM-5-Turbo", (1.2, 4)),
        (None, "zai/glm-5-turbo", (1.2, 4)),
        ("zhipuai", "glm-5-turbo", (0.69, 3.034)),
    ],
    "a free id is free only where it is offered": [
        ("openrouter", "acme/new-model:free", FREE),
        (None, "anthropic/claude-opus-4.6:free[1m]", FREE),
        ("litellm", "openrouter/acme/new-model:free", FREE),
        ("openrouter", "openrouter/free", FREE),
        ("opencode", "kimi-k2.5-free", FREE),
        ("opencode-zen", "big-pickle", FREE),
        ("litellm", "opencode/big-pickle", FREE),
        ("acme", "kimi-k2.5-free", UNPRICED),
        ("acme", "big-pickle", UNPRICED),
        ("ollama", "acme/new-model:free", UNPRICED),
    ],
    "NVIDIA's hosting is free, and its models elsewhere are not": [
        ("nvidia", "moonshotai/kimi-k2.5", FREE),
        (None, "nvidia_nim/moonshotai/kimi-k2.5", FREE),
        ("openrouter", "nvidia/nemotron-99", UNPRICED),
        (None, "nvidia/nemotron-99", UNPRICED),
    ],
    "a maker's free model is not free elsewhere": [
        ("zai", "glm-4.5-flash", FREE),
        ("anthropic", "glm-4.7-flash", FREE),
        ("google", "gemma-4-31b-it", FREE),
        ("deepinfra", "glm-4.7-flash", UNPRICED),
        ("deepinfra", "zai/glm-4.7-flash", UNPRICED),
    ],
    "our own list matches exact names": [
        ("openai-codex", "gpt-5.3-codex-spark", (1.75, 14)),
        (None, "qwen3-max-2026-01-23", (1.2, 6)),
        ("opencode", "qwen3.5-plus", (0.2, 1.2)),
        ("opencode", "gemini-3-flash", (0.5, 3)),
        ("google-antigravity", "gemini-3-flash", UNPRICED),
        (None, "qwen3.6-plus-mini", UNPRICED),
        (None, "qwen3.6-27b", UNPRICED),
        ("lmstudio", "mimo-v2-flash", UNPRICED),
        (None, "ollama/claude-opus-4-5", UNPRICED),
    ],
}


def reported_rates(names):
    """The input and output rate that a report applies to each provider and model."""
    counts = [{"input": 1000, "output": 0}, {"input": 0, "output": 1000}]
    rows = spend([request(model, provider, at=AT, **each) for provider, model in names for each in counts])
    rates = [None if row.unpriced else float(row.cost_usd * 1000) for row in rows]
    return [None if None in pair else pair for pair in zip(rates[::2], rates[1::2], strict=True)]


@pytest.mark.parametrize("rule", CASES)
def test_rule(rule):
    names = [(provider, model) for provider, model, _ in CASES[rule]]
    assert [(*each, rates) for each, rates in zip(names, reported_rates(names), strict=True)] == CASES[rule]


@pytest.mark.skipif("PYTEST_MODEL_NAMES" not in os.environ, reason="PYTEST_MODEL_NAMES names no table of real names")
def test_every_firm_row_of_the_full_table():
    lines = Path(os.environ["PYTEST_MODEL_NAMES"]).read_text("utf-8").splitlines()
    rows = [row for row in csv.DictReader(lines, delimiter="\t") if row["firm"] == "yes"]
    wrong = []
    for row, rates in zip(rows, reported_rates([(row["provider"] or None, row["model"]) for row in rows]), strict=True):
        outcome = {UNPRICED: "unpriced", FREE: "free"}.get(rates, "priced")
        if outcome != row["outcome"] or (row["input"] and rates != (float(row["input"]), float(row["output"]))):
            wrong.append((row["provider"], row["model"], rates))
    assert rows
    assert wrong == []


def test_free_is_zero_in_every_mode_and_leaves_the_total_whole():
    cached = {"cache_read": 9, "cache_write": 9, "cache_write_1h": 3}
    host, _ = host_that_spent([request("big-pickle", "opencode", mode, **cached) for mode in (None, "priority")])
    report = host.report()
    assert (report.totals.cost_usd, report.totals.partial, report.unpriced_models) == (0, False, [])


def test_our_own_list_has_tiers_and_says_where_it_is_from(open_prices):
    price = open_prices().of("qwen3.6-plus")
    assert [(rates.over_tokens, rates.input) for rates in price.rates] == [(None, Decimal("0.5")), (256_000, 2)]
    assert price.basis == ["alibaba/qwen3.6-plus (models.dev)"]


def test_a_one_hour_write_to_claude_costs_twice_the_input_through_any_seller(usd):
    assert usd("claude-opus-4.7", "github-copilot", cache_write=100_000) == 0.625
    assert usd("claude-opus-4.7", "github-copilot", cache_write=100_000, cache_write_1h=100_000) == 1
