from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from agentcode_usage import InputError, RefusedError, Session
from tests.history.logs import plugin, request


def turn(host, caller):
    """Why a turn was refused, or None."""
    try:
        with host.access.gate.enter(caller, "turn"):
            return None
    except RefusedError as refusal:
        return refusal.reason


def test_a_token_its_limit_its_revocation_and_its_trail_are_the_same_everywhere(machine):
    a, b = machine("a"), machine("b")
    parent = a.access.agents.add("parent", harness="acme", max_uses=3)
    child = b.access.authenticate(a.access.agents.add("child", harness="acme", parent="parent").token)
    assert [turn(host, child) for host in (a, b, a, b)] == [None, None, None, "grant_exhausted"]
    assert len(list(a.access.trail.events(agent="child", event="allowed"))) == 3
    assert [event.reason for event in a.access.trail.events(last=1)] == ["grant_exhausted"]
    b.access.agents.revoke("parent")
    assert (a.access.authenticate(parent.token), turn(a, child)) == (None, "delegation_chain_invalid")


def test_a_crowd_of_threads_shares_a_few_connections(machine, server):
    count = "SELECT COUNT(*) FROM pg_stat_activity WHERE application_name = 'agentcode-usage'"
    ((before,),) = server.run(count)
    host = machine("a")
    agent = host.access.agents.add("worker", harness="acme", max_uses=30, expires=timedelta(hours=1))
    with ThreadPoolExecutor(60) as pool:
        assert set(pool.map(lambda _: host.store_status(), range(300))) == {"reached"}
        refusals = list(pool.map(lambda _: turn(host, agent.caller), range(60)))
    assert (refusals.count(None), refusals.count("grant_exhausted")) == (30, 30)
    assert server.run(count)[0][0] - before <= 4  # to read, to write, for the trail and for the time


def test_expiry_goes_by_the_servers_clock(machine):
    slow, fast = (machine(f"{days}", clock=lambda days=days: datetime.now(UTC) + timedelta(days)) for days in (-1, 1))
    agent = slow.access.agents.add("worker", harness="acme", expires=timedelta(hours=1))
    assert turn(fast, agent.caller) is None
    assert (
        abs(fast.access.agents.get("worker").expires_at - datetime.now(UTC) - timedelta(hours=1)).total_seconds() < 600
    )


def test_a_budget_counts_every_machine_and_is_never_judged_on_one(machine, server):
    a = machine("a", Session("on a", [request("1", cost_usd=3)]))
    agent = a.access.agents.add("worker", harness="acme", budget_usd=5)
    for session in ("on a", "on b"):
        a.access.agents.link("worker", session=session)
    assert turn(a, agent.caller) is None
    machine("b", Session("on b", [request("2", cost_usd=3)])).history.scan()
    assert turn(a, agent.caller) == "budget_spent"
    assert [(row.agent, row.cost_usd) for row in machine("c").report("agent").rows] == [("worker", 6)]
    server.run("UPDATE versions SET version = 99 WHERE name = 'ledger'")  # so that only history is out of reach
    assert turn(machine("a"), agent.caller) == "spending_unknown"
    assert [(row.agent, row.cost_usd, row.partial) for row in machine("a").report("agent").rows] == [
        ("worker", 3, True)
    ]


def test_a_retired_machines_gaps_refuse_no_budget_unless_it_comes_back(machine):
    machine("old", Session("s", [request(cost_usd=3)])).history.scan()
    (old := machine("old", plugins={"acme": plugin(lambda: 1 / 0)})).history.scan()
    machine("kept", plugins={"other": plugin(lambda: 1 / 0)}).history.scan()
    host = machine("a")
    agent = host.access.agents.add("worker", harness="acme", budget_usd=5)
    host.access.agents.link("worker", session="s")
    assert turn(host, agent.caller) == "spending_unknown"
    with pytest.raises(InputError, match="no machine 'odl'; there are: a, kept, old"):
        host.history.retire("odl")
    assert host.history.retire("old") == 1
    assert turn(host, agent.caller) is None
    report = host.report()
    assert (report.totals.cost_usd, [str(gap).split(": ")[1] for gap in report.gaps]) == (3, ["kept"])
    old.history.scan()
    assert turn(host, agent.caller) == "spending_unknown"


def test_without_a_store_there_is_no_machine_to_retire(invoke):
    assert "no `store` is set" in invoke("retire", "old", status=2).stderr


def test_calls_are_refused_while_the_server_is_away_and_pass_once_it_is_back(machine, server):
    host, idle = machine("a"), machine("b")
    agent = host.access.agents.add("worker", harness="acme", max_uses=9)
    assert turn(idle, agent.caller) is None
    server.stop(crash=True)
    with pytest.raises(RefusedError, match=r"^Access could not be checked, so nothing ran\. Try again later\.$"):
        host.access.authenticate(agent.token)
    assert turn(host, agent.caller) == "audit_unavailable"
    server.start()
    assert [turn(each, agent.caller) for each in (idle, host)] == [None, None]
    assert host.access.agents.get("worker").uses == 3


def test_equal_refusals_on_several_machines_are_one_count(machine):
    a, b = machine("a"), machine("b")
    agent = a.access.agents.add("worker", harness="acme", max_uses=1)
    assert [turn(host, agent.caller) for host in (a, b, a, b)] == [None, *["grant_exhausted"] * 3]
    assert [event.count for event in a.access.trail.events(event="refused")] == [3]
