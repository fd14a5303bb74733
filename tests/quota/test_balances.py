"""Readings that have a prepaid balance, and the providers that a user does not have."""

import json

import pytest

from agentcode_usage import Balance, Reading, Window
from agentcode_usage.testing import mcp_client

from .test_choice import snapshot_of
from .test_commands import invoke
from .test_constructed import stage


@pytest.mark.parametrize(
    ("reading", "room", "left"),
    [
        (Reading([], credits=Balance(0.001, "USD")), True, None),
        (Reading([], credits=Balance(0, "USD")), False, 0),
        (Reading([], credits=Balance(-2, "USD"), allowed=True), True, None),
        (Reading([], credits=Balance(5), blocked=True), False, 0),
        (Reading([], credits=Balance(None)), None, None),
        (Reading([Window(40)], credits=Balance(0)), True, 60),
    ],
)
def test_a_balance_decides_the_room_only_where_it_stands_alone(reading, room, left):
    [row] = snapshot_of(acme=reading).providers
    assert (row.has_room, row.remaining_percent, row.reason is None) == (room, left, bool(room))


def test_a_balance_is_chosen_after_any_plan_with_room():
    snapshot = snapshot_of(prepaid=Reading([], credits=Balance(100, "USD")), plan=Reading([Window(99)]))
    assert (snapshot.choice.provider, snapshot.choose("prepaid").provider) == ("plan", "prepaid")
    assert snapshot.choose(min_remaining=2) is None


@pytest.mark.parametrize(("has_credits", "outcome"), [(True, ("ok", None)), (False, ("error", "no_quota"))])
def test_codexs_balance_is_its_limit_only_on_a_plan_that_is_paid_from_it(machine, has_credits, outcome):
    machine.log_in("codex")
    machine.serve({"rate_limit": None, "credits": {"has_credits": has_credits, "balance": str(int(has_credits))}})
    found = machine.read("codex")
    assert (found.status, found.kind) == outcome


@pytest.fixture
def log_in(machine, monkeypatch):
    def log_in(provider, sample):
        stage(machine, provider, f"{sample}.json")
        monkeypatch.setenv(name := f"{provider.upper()}_API_KEY", machine.variables[name])

    return log_in


@pytest.mark.parametrize(
    ("provider", "sample", "options", "status", "words"),
    [
        ("deepseek", "usd", "", 0, "has room. The balance is $18.42."),
        ("deepseek", "usd", "--min-balance 18.42", 0, "$18.42"),
        ("deepseek", "usd", "--min-balance 18.43", 1, "less than 18.43. Add credits."),
        ("deepseek", "usd", "--min-remaining 10", 3, "use --min-balance"),
        ("deepseek", "usd", "--min-balance nan", 2, "not an amount"),
        ("deepseek", "overdrawn", "--min-balance -5", 1, "-0.37 CNY"),
        ("openrouter", "monthly-limit-and-credits", "--min-balance 100 --min-remaining 70", 1, "62.5% left"),
        ("openrouter", "daily-limit-credits-zeroed", "--min-balance 0", 3, "no balance"),
    ],
)
def test_guard_checks_a_balance(log_in, provider, sample, options, status, words):
    log_in(provider, sample)
    done = invoke("guard", "--provider", provider, *options.split())
    assert (done.exit_code, words in done.output) == (status, True)


def test_quota_leads_with_what_the_user_has(log_in, monkeypatch):
    log_in("openrouter", "no-limit-overdrawn")
    monkeypatch.setenv("COLUMNS", "200")
    heading, reason, balance, _, rest = invoke("quota").stdout.splitlines()
    assert (heading.split()[:3], "Add credits" in reason) == (["OpenRouter", "no", "room"], True)
    assert (balance, rest.startswith("No login was found for claude, codex")) == ("  Balance -$0.40", True)
    assert json.loads(invoke("quota", "--json").stdout)["providers"][0]["provider"] == "openrouter"


@pytest.mark.anyio
async def test_an_agent_is_given_rows_only_for_what_the_user_has(machine):
    stage(machine, "moonshot", "global.json")
    machine.configure('[accounts.work]\nharness = "grok"\npath = "~/work"\n')
    host = machine.host()
    async with mcp_client(host, host.access.caller(["usage"])) as client:
        snapshot = json.loads((await client.call_tool("usage_read")).content[0].text)["snapshot"]

    rows = [(row["provider"], row["account"], row["credits"]) for row in snapshot["providers"]]
    assert rows[1:] == [("grok", "work", None), ("moonshot", None, {"amount": 31.20751, "currency": "USD"})]
    assert {"claude", "deepseek"} <= set(snapshot["notConfigured"])
    assert snapshot["choice"] == {"provider": "moonshot", "account": None}
