"""A host's own calls."""

import asyncio
import io
import subprocess
import sys
from decimal import Decimal

import pytest

from agentcode_usage import Host, InputError
from tests.history.logs import NOON, request

DIES_AFTER_RECORDING = """
import os, signal
from agentcode_usage import Host, Request
host = Host()
host.record(host.access.agents.get("planner").caller, Request("r", host.environment.now(), "m", 1, 1, cost_usd=2))
os.kill(os.getpid(), signal.SIGKILL)
"""


def test_a_key_counts_once_for_each_agent_and_needs_no_plugin(team_on_each_store):
    team = team_on_each_store
    lead = team.add("lead", "my-app", in_process=True, budget_usd="0.009")
    child = team.add("child", "my-app", parent="lead", in_process=True)
    assert [team.host.record(lead.caller, request()) for _ in range(2)] == [Decimal("0.0045"), 0]
    assert team.turn(child) is None
    team.agents.revoke("child")
    assert asyncio.run(team.host.arecord(child.caller, request())) == Decimal("0.0045")
    with team.another_host(plugins={}) as other:
        assert other.verdict(lead).reason == "budget_spent"
        assert [(row.agent, row.requests) for row in other.report("agent").rows] == [("child", 1), ("lead", 1)]


def test_a_recorded_request_is_its_agents_whatever_is_linked(team):
    planner = team.add("planner", in_process=True)
    team.add("thief", session=f"recorded:{planner.caller.id}")
    team.host.record(planner.caller, request(cost_usd=1))
    team.agents.revoke("planner")
    team.add("planner", in_process=True)
    assert [account.own.cost_usd for account in team.host.spending()] == [1, 0, 0]


def test_it_outlives_a_process_that_is_killed_at_once():
    host = Host()
    planner = host.access.agents.add("planner", harness="my-app", in_process=True, budget_usd=2)
    assert host.verdict(planner).ok
    assert subprocess.run([sys.executable, "-c", DIES_AFTER_RECORDING], check=False).returncode != 0
    assert host.verdict(planner).reason == "budget_spent"


def test_it_reaches_the_fleet_at_once_or_after_an_outage(machine, server):
    here, there = machine("here"), machine("there")
    planner = here.access.agents.add("planner", harness="my-app", in_process=True, budget_usd=5)
    here.record(planner.caller, request("1", cost_usd=1))
    assert there.verdict(planner).spent_usd == 1
    server.stop()
    assert here.record(planner.caller, request("2", cost_usd=2)) == 2
    assert there.verdict(planner).is_uncertain
    server.start()
    there.record(planner.caller, request("1", cost_usd=1))
    here.history.scan()
    assert there.verdict(planner).spent_usd == 3


def test_an_export_keeps_it_under_the_agents_name(team, tmp_path):
    team.host.record(team.add("planner", in_process=True).caller, request(cost_usd=1))
    team.host.record(team.host.access.caller([], name="vouched"), request(cost_usd=2))
    elsewhere = Host(home=tmp_path / "elsewhere", entry_points=False)
    elsewhere.history.import_(io.BytesIO(b"".join(team.host.history.export())))
    assert {row.agent: row.cost_usd for row in elsewhere.report("agent").rows} == {"planner": 1, "vouched": 2}


@pytest.mark.parametrize(
    "wrong",
    [
        {"input": 1},
        request(key=""),
        request(key=7),
        request(input=-1),
        request(input=1.5),
        request(model=5),
        request(at=NOON.replace(tzinfo=None)),
        request(cost_usd=float("nan")),
        request(cost_usd=float("inf")),
        request(cost_usd=-1),
    ],
)
def test_an_impossible_request_is_refused_and_nothing_is_stored(team, wrong):
    with pytest.raises(InputError):
        team.host.record(team.add("planner", in_process=True).caller, wrong)
    assert team.host.sessions() == []


@pytest.mark.parametrize("cost", ["0.01", Decimal("NaN")])
def test_a_cost_that_is_no_number_is_refused(team, cost):
    planner = team.add("planner", in_process=True)
    with pytest.raises(InputError, match="is no cost"):
        team.host.record(planner.caller, request(cost_usd=cost))


def test_recording_for_something_that_is_no_caller_is_refused(team):
    for wrong in (team.add("planner", in_process=True), "planner", None):
        with pytest.raises(InputError, match="give the agent's `caller`"):
            team.host.record(wrong, request())
