"""Claims, limits, the feed of changes and reservations, on SQLite and PostgreSQL."""

import asyncio
import threading
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest

from agentcode_usage import Host, InputError, RefusedError, Spending


@pytest.fixture
def open_host(store):
    """Hosts that share a store and what was spent. A recorded request is just its cost."""
    spent, hosts = defaultdict(Decimal), []

    def record(caller, usd):
        spent["all"] += usd
        return usd

    def open_host():
        hosts.append(host := Host(store=store, entry_points=False))
        host.access.budgets.meter = lambda _: Spending(usd=spent["all"])
        host.access.budgets.recorder = record
        return host

    yield open_host
    for host in hosts:
        host.close()


def refusal(gate, agent, **options):
    try:
        with gate.enter(agent.caller, "turn", **options):
            return None
    except RefusedError as error:
        return error.reason


def test_a_reservation_holds_against_other_hosts_and_is_drawn_from(open_host):
    one, other = open_host().access, open_host().access
    lead = one.agents.add("lead", harness="acme", budget_usd=1, in_process=True)
    worker = one.agents.add("worker", harness="acme", parent="lead", max_uses=9, in_process=True)
    with one.gate.enter(worker.caller, "turn", reserve_usd="0.7") as turn:
        assert [refusal(other.gate, lead, reserve_usd=usd) for usd in (0.3, 0.31)] == [None, "budget_reserved"]
        turn.record(Decimal("0.5"))
        assert other.reservations.held() == {lead.caller.id: Decimal("0.2")}
        with other.gate.enter(lead.caller, "turn", reserve_usd=0.3):
            assert refusal(other.gate, worker) == "budget_reserved"
            one.gate.check(worker.caller, "turn", under_way=True)
    assert (one.reservations.held(), one.agents.get("worker").uses) == ({}, 1)
    assert refusal(other.gate, lead, reserve_usd=0.5) is None
    with pytest.raises(RefusedError, match="Reserve less"):
        one.gate.check(lead.caller, "turn", reserve_usd=0.51)


def test_parallel_turns_take_exactly_the_room_that_there_is(open_host):
    gates = [open_host().access.gate for _ in range(2)]
    agent = open_host().access.agents.add("lead", harness="acme", budget_usd="0.10", in_process=True)

    def turn(index):
        try:
            with gates[index % 2].enter(agent.caller, "turn", reserve_usd="0.02") as admission:
                return admission.record(Decimal("0.02"))
        except RefusedError:
            return 0

    with ThreadPoolExecutor(10) as pool:
        assert sum(pool.map(turn, range(10))) == Decimal("0.10")


def test_a_turn_that_is_cancelled_while_it_is_admitted_leaves_no_reservation(open_host):
    access = open_host().access
    agent = access.agents.add("lead", harness="acme", budget_usd=1, in_process=True)
    go_on = threading.Event()
    access.gate.policy = lambda call: go_on.wait(10)
    admission = access.gate.enter(agent.caller, "turn", reserve_usd=1)

    async def main():
        with pytest.raises(TimeoutError):
            async with asyncio.timeout(0.01), admission:
                pass

    asyncio.run(main())
    go_on.set()
    give_up = time.monotonic() + 10
    while not hasattr(admission, "decision") or access.reservations.held():
        assert time.monotonic() < give_up
        time.sleep(0.005)


def test_the_feed_gives_each_changed_agent_whole_and_nothing_else(open_host):
    agents, reader = open_host().access.agents, open_host().access.agents
    for name, parent in (("lead", None), ("child", "lead"), ("idle", None)):
        agents.add(name, harness="acme", parent=parent)
    changes = reader.changes()
    assert (changes.is_complete, changes.agents) == (True, agents.list())
    for step, names in [
        (lambda: agents.claim("child", "s"), ["child"]),
        (lambda: agents.claim("child", "s"), []),
        (lambda: agents.claim("lead", "s"), ["lead", "child"]),
        (lambda: agents.set("lead", budget_usd=3), ["lead"]),
        (lambda: agents.revoke("lead"), ["lead", "child"]),
    ]:
        step()
        changes = reader.changes(changes.cursor)
        assert (changes.is_complete, changes.agents) == (False, [agents.get(name) for name in names])
    with pytest.raises(InputError, match="has ended"):
        agents.set("child", budget_usd=9)
