"""What must hold of the released agents and switches, in local files and on a fleet's server alike."""

from decimal import Decimal

import pytest

from agentcode_usage import RefusedError
from tests.released import figures


def turns_until_refusal(host, token):
    """How many turns are admitted, and why the next is not."""
    caller = host.access.authenticate(token)
    for turns in range(10):
        try:
            with host.access.gate.enter(caller, "turn"):
                pass
        except RefusedError as refusal:
            return turns, refusal.reason
    return None


def check_agents(host, expected):
    assert figures.agents(host) == expected["agents"]
    assert figures.spending(host) == expected["spending"]
    assert figures.trail(host) == expected["trail"]


def check_tokens_and_limits(host, tokens):
    holders = {name: caller.name for name, token in tokens.items() if (caller := host.access.authenticate(token))}
    assert holders == {name: name for name in ("lead", "child", "writer", "visitor")}
    assert [tool.name for tool in host.access.tools(host.access.authenticate(tokens["child"]))] == ["usage_read"]
    assert {each.agent.name: each.remaining_usd for each in host.spending()}["child"] == Decimal("0.625")
    with pytest.raises(RefusedError) as refusal:
        host.access.agents.acting_as(tokens["child"]).add("grandchild", harness="acme")
    assert refusal.value.reason == "depth_exceeded"

    # The child had spent 1 of its 2 uses, and the two together 2 of the lead's 5.
    assert turns_until_refusal(host, tokens["child"]) == (1, "grant_exhausted")
    assert turns_until_refusal(host, tokens["lead"]) == (2, "grant_exhausted")
    assert turns_until_refusal(host, tokens["writer"]) == (0, "budget_spent")

    host.access.agents.revoke("lead")
    assert host.access.authenticate(tokens["child"]) is None


def check_switches(host):
    assert [plugin.name for plugin in host.plugins.describe() if not plugin.enabled] == ["zai"]
    assert {provider.name: provider.enabled for provider in host.quota.providers()}["grok"] is False
    domains = host.access.domains
    assert "usage" in domains.defaults("codex")
    assert "usage" not in domains.defaults("claude")
    assert domains.choices("reviewer") == {"spend": True}
