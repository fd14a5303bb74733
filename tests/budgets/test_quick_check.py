"""A verdict on a name needs no pydantic, and is the same as the one that the gate gives."""

import json
import subprocess
import sys
from contextlib import ExitStack
from datetime import timedelta

import pytest

from agentcode_usage import Host, InputError
from tests.history.logs import NOON, Log, request


def outcome(host, name, **options):
    try:
        return host.verdict(name, **options)
    except InputError as error:
        return str(error)


def test_a_host_that_has_not_used_access_gives_the_same_verdicts():
    with Host(clock=lambda: NOON, entry_points=False) as owner, ExitStack() as turns:

        def add(name, **limits):
            return owner.access.agents.add(name, harness="app", in_process=True, **limits)

        lead, other, spent = add("lead", budget_usd=5), add("other"), add("spent", budget_usd=1)
        child, gone = add("child", parent="lead", budget_usd=2), add("gone", parent="lead")
        add("brief", expires=timedelta(seconds=5))
        owner.access.agents.revoke("gone")
        owner.record(spent.caller, request(cost_usd=1.5))
        owner.record(child.caller, request(cost_usd=0.5))
        turns.enter_context(owner.access.gate.enter(add("used", max_uses=1).caller, "turn"))
        turns.enter_context(owner.access.gate.enter(child.caller, "turn", reserve_usd="1.5"))
        names = ["lead", "spent", "gone", "brief", "used", "nobody", child.reference, child.reference[:10]]
        cases = [(name, {}) for name in (*names, f"other#{child.caller.id}")]
        cases += [("child", {"token": each.token, "under_way": True}) for each in (lead, child, other, gone)]
        cases += [("lead", {"token": token}) for token in (child.token, "")]
        later, found = {"clock": lambda: NOON + timedelta(seconds=10), "entry_points": False}, []
        with Host(**later) as full:
            assert full.access.gate.policy is None
            for name, options in cases:
                with Host(**later) as quick:
                    found.append(outcome(quick, name, **options))
                assert found[-1] == outcome(full, name, **options), (name, options)
    assert [getattr(each, "reason", "error") for each in found] == [
        *(None, "budget_spent", "no_matching_grant", "no_matching_grant", "grant_exhausted", "error"),
        *("budget_reserved", "budget_reserved", "error", None, None, "error", "error", "error", "error"),
    ]


def test_a_policy_holds_for_a_verdict_on_a_name():
    with Host(entry_points=False) as host:
        host.access.agents.add("worker", harness="app")
        host.access.gate.policy = lambda call: False
        assert host.verdict("worker").reason == "host_policy_denied"


@pytest.mark.parametrize("command", ["guard", "hook"])
def test_the_commands_of_every_turn_import_no_pydantic(home, monkeypatch, command):
    log = Log(home, "claude")
    with Host(clock=lambda: NOON) as host:
        worker = host.access.agents.add("worker", harness="claude", budget_usd=5)
        assert host.verdict("worker", session="s1").spent_usd == 0
    log.write(log.answer(1))
    monkeypatch.setenv("AGENTCODE_TOKEN", worker.token)
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "agentcode_usage", command, "--agent", worker.reference],
        input=json.dumps({"session_id": "s1"}),
        capture_output=True,
        text=True,
    )
    assert (done.returncode, "has room" in done.stdout, "pydantic" in done.stderr) == (0, True, False)
