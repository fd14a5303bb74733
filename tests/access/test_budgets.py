from collections import defaultdict

import pytest

from agentcode_usage import Host, InputError, RefusedError, Spending


@pytest.fixture
def spent(world):
    """What the fake meter reports, by agent id."""
    amounts = defaultdict(lambda: Spending(usd=0))
    world.access.budgets.meter = amounts.__getitem__
    return amounts


def admit(world, agent):
    try:
        with world.gate.enter(agent.caller, "turn"):
            return None
    except RefusedError as refusal:
        return refusal.reason


def test_a_spent_budget_refuses_turns_and_children_below_it_but_not_tools(world, spent):
    root = world.add("root", budget_usd=5, max_uses=9)
    child = world.add("child", parent="root", budget_usd=50)
    spent[root.caller.id] = Spending(usd="4.999999")
    assert admit(world, child) is None
    spent[root.caller.id] = Spending(usd=5)
    world.access.budgets.allow_unseen = True
    assert (admit(world, child), world.uses("root")) == ("budget_spent", 1)
    with pytest.raises(RefusedError, match="is spent"):
        world.add("grandchild", parent="child")
    assert (world.call(child), admit(world, world.add("free"))) == (None, None)


@pytest.mark.parametrize("why", ["unlinked", "unpriced"])
def test_unseen_spending_refuses_turns_unless_the_host_allows_it(world, spent, why):
    agent = world.add(budget_usd=5)
    spent[agent.caller.id] = Spending(usd=1, **{why: True})
    assert admit(world, agent) == f"spending_{why}"
    world.access.budgets.allow_unseen = True
    assert admit(world, agent) is None


def test_a_failing_meter_refuses_turns_and_children(world):
    agent = world.add(budget_usd=5)
    world.access.budgets.meter = lambda agent_id: 1 / 0
    assert admit(world, agent) == "spending_unknown"
    with pytest.raises(RefusedError, match="could not be read"):
        world.add("child", parent="worker")


def test_links_are_kept_before_the_session_exists_and_after_the_agent_ends(world, home):
    world.add(directory="~/a/../tree")
    world.agents.link("worker", session="later")
    world.agents.revoke("worker")
    links = world.agents.get("worker").links
    assert [(link.session, link.directory) for link in links] == [(None, home.resolve() / "tree"), ("later", None)]


def test_a_token_cannot_link_spending_out_from_under_a_budget(world, spent):
    lead = world.agents.acting_as(world.add("lead").token)
    capped = world.agents.acting_as(lead.add("capped", harness="claude", budget_usd=5, directory="~/tree").token)
    lead.link("capped", session="s")
    lead.add("free", harness="claude")
    for link in ({"session": "s"}, {"session": "s@1"}, {"directory": "~/tree"}, {"directory": "~/x/../tree/deeper"}):
        with pytest.raises(InputError, match="out from under a budget"):
            lead.link("free", **link)
        for name in ("free", "capped"):
            with pytest.raises(InputError, match="no agent named"):
                capped.link(name, **link)
    with pytest.raises(InputError, match="out from under a budget"):
        lead.add("another", harness="claude", directory="~/tree/deeper")

    capped.add("helper", harness="claude", directory="~/tree/deeper")
    capped.link("helper", session="s")
    world.agents.link("free", session="s")
    assert [link.session for agent in world.agents.list() for link in agent.links] == [None, "s", None]
    with pytest.raises(InputError, match="linked to another agent"):
        capped.link("helper", session="s")


def test_a_token_may_link_a_directory_that_takes_nothing_from_a_budget(world, spent):
    world.add("outer", budget_usd=5, directory="~/all")
    inner = world.agents.acting_as(world.add("inner", directory="~/all/shop").token)
    inner.add("in-its-own", harness="claude", directory="~/all/shop/tests")
    inner.add("other-harness", harness="codex", directory="~/all")
    with pytest.raises(InputError, match="out from under a budget"):
        inner.add("beside", harness="claude", directory="~/all/docs")
    assert [agent.name for agent in inner.list()] == ["in-its-own", "other-harness"]


@pytest.mark.parametrize("platform", ["darwin", "win32"])
def test_another_spelling_of_a_directory_takes_nothing_from_a_budget(home, platform):
    with Host(home=home, platform=platform, entry_points=False) as host:
        host.access.agents.add("capped", harness="claude", budget_usd=5, directory="~/Caf\u00e9")
        free = host.access.agents.acting_as(host.access.agents.add("free", harness="claude").token)
        with pytest.raises(InputError, match="out from under a budget"):
            free.add("child", harness="claude", directory="~/cafe\u0301/tests")
        free.add("child", harness="claude", directory="~/caf\u00e9-2")
