"""Every refusal is in the trail, and no number of them can fill it."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import timedelta

import pytest
from click.testing import CliRunner
from starlette.testclient import TestClient

from agentcode_usage import AgentcodeError, Host, RefusedError
from agentcode_usage.cli import cli
from agentcode_usage.server import McpApp


def refusals(world, *fields):
    return [tuple(getattr(event, field) for field in fields) for event in world.access.trail.events(event="refused")]


@pytest.fixture
def world(make):
    return make(real_audit=True)


def test_a_refused_child_is_recorded_against_its_parent(world):
    world.add("capped", budget_usd=0, directory="~/shop")
    childless, free = (
        world.agents.acting_as(new.token) for new in (world.add("childless", depth=0), world.add("free"))
    )

    def refuse(agents, **options):
        with pytest.raises(AgentcodeError):
            agents.add("child", harness="claude", **options)

    refuse(childless)
    refuse(world.agents, parent="capped")
    refuse(free, directory="~/shop")
    world.agents.revoke("free")
    refuse(free)
    assert refusals(world, "agent", "by", "target", "reason") == [
        ("childless", "childless", "add child", "depth_exceeded"),
        ("capped", None, "add child", "budget_spent"),
        ("free", "free", "add child", None),
        ("free", "free", "add child", "no_matching_grant"),
    ]
    assert "out from under a budget" in refusals(world, "detail")[2][0]


def test_an_http_request_with_an_ended_token_is_recorded_and_one_with_an_unknown_token_is_not(world):
    expired, child = world.add("expired", expires=timedelta(hours=1)), world.add("child", parent="expired")
    world.wait(hours=1)
    client = TestClient(McpApp(world.host), base_url="http://localhost")
    for token in (expired.token, child.token, child.token, "acu_unknown"):
        assert client.post("/", headers={"Authorization": f"Bearer {token}"}).status_code == 401
    assert refusals(world, "agent", "reason", "detail", "count") == [
        ("expired", "no_matching_grant", "expired", 1),
        ("child", "delegation_chain_invalid", "expired", 2),
    ]


def test_a_missing_domain_is_not_worded_as_an_ended_grant(world):
    caller = world.add().caller
    missing, unknown = (world.access.call(caller, tool).content for tool in ("browser", "nothing"))
    assert missing == unknown
    assert missing["message"].startswith("None of this agent's domains offers this.")
    with pytest.raises(RefusedError, match="None of this agent's domains"):
        world.gate.check(caller, "send", domain="browser")
    world.agents.revoke("worker")
    assert "no live grant" in world.access.call(caller, "work").text
    assert refusals(world, "domain", "detail") == [
        ("browser", "domain not held"),
        (None, "no such tool"),
        ("work", "revoked"),
    ]


def test_equal_refusals_from_any_host_become_one_count_for_each_hour(world, make):
    agent, other, start = world.add(max_uses=1), make(real_audit=True), world.now
    world.call(agent)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda each: each.call(agent), [world, other] * 20))
    world.call(agent, "browser")
    for _ in range(3):
        world.wait(minutes=25)
        world.call(agent)
    assert refusals(world, "target", "count", "first_at", "at") == [
        ("browser", 1, None, start),
        ("work", 42, start, start + timedelta(minutes=50)),
        ("work", 1, None, start + timedelta(minutes=75)),
    ]


def test_an_agent_that_varies_what_it_asks_for_cannot_grow_the_trail_either(world):
    agents = world.agents.acting_as(world.add(depth=0).token)
    for number in range(60):
        with suppress(RefusedError):
            agents.add(f"child-{number}", harness="claude")
    assert refusals(world, "target", "count") == [*((f"add child-{number}", 1) for number in range(20)), (None, 40)]


def test_the_command_shows_the_count():
    with Host() as host:
        caller = host.access.agents.add("worker", harness="claude").caller
        for _ in range(3):
            host.access.call(caller, "usage_read")
    assert "domain not held, 3 times since" in CliRunner().invoke(cli, "audit", env={"COLUMNS": "200"}).stdout
