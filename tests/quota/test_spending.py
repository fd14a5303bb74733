"""The dollars spent in a provider's window."""

import json
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from agentcode_usage import Request, Session, hookimpl

from .test_accounts import add_account
from .test_commands import invoke

SONNET, HAIKU = "claude-sonnet-4-5", "claude-haiku-4-5"  # 100,000 input tokens cost $0.30 and $0.10


def log(machine, model, hours_ago, folder=".claude"):
    at, id = machine.now - timedelta(hours=hours_ago), f"{folder}-{hours_ago}"
    usage = {
        "input_tokens": 100_000,
        "output_tokens": 0,
        "cache_creation_input_tokens": 0,
        "cache_read_input_tokens": 0,
    }
    message = {"id": id, "model": model, "usage": usage, "stop_reason": "stop_sequence"}
    line = {"type": "assistant", "sessionId": id, "timestamp": at.isoformat(), "message": message}
    machine.write(f"{folder}/projects/shop/{hours_ago}.jsonl", line)


def serve(machine, used=10, hours_left=3):
    def window(**left):
        return {"utilization": used, "resets_at": (machine.now + timedelta(**left)).isoformat()}

    machine.serve(
        {"five_hour": window(hours=hours_left), "seven_day": window(days=2), "seven_day_sonnet": window(days=2)}
    )


def spent(machine, provider="claude", **options):
    """By account, the figures of each window, in the order of their labels."""
    quota = machine.host(**options).quota
    return {
        each.account: [(row.spent_usd, row.usd_per_hour, row.spent_partial) for row in each.rows]
        for each in quota.with_spending(quota.read(provider)).providers
    }


@pytest.fixture(autouse=True)
def logged_in(machine):
    machine.log_in("claude")
    serve(machine)


def test_a_window_holds_only_its_own_time_account_provider_and_family(machine):
    add_account(machine, "claude")
    for hours_ago, model in {1: SONNET, 2: HAIKU, 2.001: HAIKU, 100: SONNET, 121: SONNET}.items():
        log(machine, model, hours_ago)
    for hours_ago, model in {0.1: "glm-4.6", 0.2: f"us.anthropic.{SONNET}-v1:0", 0.3: f"{SONNET}@20250929"}.items():
        log(machine, model, hours_ago)
    log(machine, HAIKU, 1, ".claude-work")

    assert spent(machine) == {
        None: [(0.4, 0.2, False), (0.8, 0.006667, False), (0.6, 0.005, False)],
        "work": [(0.1, 0.05, False), (0.1, 0.000833, False), (None, None, False)],
    }


@pytest.mark.parametrize(
    ("used", "models", "figures"),
    [
        (0, [], (0, 0, False)),
        (10, [], (None, None, False)),
        (0, ["claude-unheard-of"], (None, None, False)),
        (10, ["claude-unheard-of", HAIKU], (0.1, 0.05, True)),
    ],
)
def test_unknown_is_not_zero(machine, used, models, figures):
    serve(machine, used)
    for index, model in enumerate(models):
        log(machine, model, 1 + index / 10)
    assert spent(machine)[None][0] == figures


def test_a_folder_without_a_name_is_not_charged_for_another(machine):
    log(machine, SONNET, 1)
    spent(machine)
    machine.variables["CLAUDE_CONFIG_DIR"] = str(machine.home / "other")
    machine.write("other/.credentials.json", {"claudeAiOauth": {"accessToken": "other"}})
    log(machine, HAIKU, 1, "other")
    assert spent(machine)[None][0] == (0.1, 0.05, True)


def test_a_window_that_has_just_begun_has_no_rate(machine):
    serve(machine, hours_left=4.99)
    log(machine, HAIKU, 0.005)
    assert spent(machine)[None][0] == (0.1, None, False)


def test_what_a_former_login_spent_is_left_out(machine):
    log(machine, SONNET, 0.5)
    machine.read("claude")
    machine.log_in("claude", token="another")
    machine.read("claude", after=60)
    machine.now += timedelta(hours=1)
    log(machine, HAIKU, 0.25)
    assert spent(machine)[None][0] == (0.1, 0.1, True)


def test_another_harnesss_requests_count_only_where_the_login_is_certain(machine):
    def plugin(*routes):
        requests = [Request(name, machine.now, "gpt-5", 1, 1, cost_usd=usd, provider=name) for name, usd in routes]
        return SimpleNamespace(usage=hookimpl(lambda: Session("s", requests)))

    machine.log_in("codex")
    window = {"used_percent": 10, "limit_window_seconds": 18000, "reset_after_seconds": 3600}
    machine.serve({"rate_limit": {"primary_window": window}})
    plugins = {"pi": plugin(("openai-codex", 2), ("openai", 16))}

    assert spent(machine, "codex", plugins=plugins) == {None: [(2, 0.5, False)]}
    add_account(machine, "codex")
    assert spent(machine, "codex", plugins=plugins) == {None: [(None, None, False)], "work": [(None, None, False)]}


def test_only_the_quota_command_reads_history_and_it_does_without(machine):
    machine.now = datetime.now(UTC)
    serve(machine)
    log(machine, SONNET, 1)
    ledger = machine.host().environment.data_folder / "ledger.db"

    assert invoke("guard", "--provider", "claude").exit_code == 0
    assert (machine.host().quota.read_recent().providers[0].tightest.spent_usd, ledger.exists()) == (None, False)
    assert "$0.30 spent, $0.15 an hour" in invoke("quota").stdout
    assert json.loads(invoke("quota", "--json").stdout)["providers"][0]["tightest"]["spentUsd"] == 0.3

    ledger.write_text("no database" * 100)
    shown = invoke("quota").stdout
    assert ("10%" in shown, "spent" in shown) == (True, False)
