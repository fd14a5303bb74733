import shutil
import sqlite3
import time
from datetime import timedelta
from statistics import median

import pytest

from agentcode_usage import AccessStore, Host, InputError, MemoryStore, RefusedError, Spending
from agentcode_usage.testing import check_store
from tests.access.test_commands import add, command, listed


def spans(world, name):
    start = world.agents.list()[0].created_at
    claims = world.agents.get(name).claims
    return [tuple(end and (end - start).total_seconds() for end in (each.since, each.until)) for each in claims]


def test_agents_that_take_turns_in_a_session_each_get_their_own_time(world):
    for name in "ab":
        world.add(name)
    for name in "aaba":
        world.agents.claim(name, "s")
        world.wait(seconds=1)
    world.agents.revoke("a")
    assert (spans(world, "a"), spans(world, "b")) == ([(0, 2), (3, None)], [(2, 3)])
    world.agents.end_claims("a")
    assert spans(world, "a") == [(0, 2), (3, 4.001)]
    assert [event.agent for event in world.sink.named("claimed")] == list("aba")


def test_a_token_claims_for_itself_but_not_from_a_live_stranger_or_a_budget(world):
    view = world.agents.acting_as(world.add("lead").token)
    view.add("child", harness="claude", budget_usd=1)
    world.add("stranger", session="linked")
    world.agents.claim("stranger", "claimed")
    view.claim("lead", "own")
    world.wait(seconds=1)
    view.claim("child", "own")
    for session, why in [("linked", "only the owner can move"), ("claimed@2", "can move"), ("own", "under a budget")]:
        with pytest.raises(InputError, match=why):
            view.claim("lead", session)
    with pytest.raises(InputError, match="only the owner"):
        view.end_claims("child")
    world.agents.revoke("stranger")
    with pytest.raises(InputError, match="only the owner"):
        view.claim("lead", "claimed", since=world.now - timedelta(seconds=1))
    with pytest.raises(InputError, match="only the owner"):
        view.link("child", session="claimed")
    assert view.claim("lead", "claimed").since == world.now


def test_a_name_with_an_id_reaches_an_earlier_agent(world):
    old = world.add()
    world.agents.revoke("worker")
    new = world.add()
    world.agents.link(f"worker#{old.caller.id[:8]}", session="s")
    world.agents.revoke(old.reference)
    assert [link.session for link in world.agents.get(old.reference).links] == ["s"]
    assert (world.agents.get("worker").id, world.call(new)) == (new.caller.id, None)
    for wrong in ("worker#", "worker#zz", f"other#{old.caller.id}"):
        with pytest.raises(InputError, match="no agent"):
            world.agents.get(wrong)


def test_limits_change_from_the_next_call_and_are_recorded(world):
    agent = world.add(max_uses=1, budget_usd=2, expires=timedelta(hours=1))
    assert [world.call(agent), world.call(agent)] == [None, "grant_exhausted"]
    changed = world.agents.set("worker", max_uses=2, expires=None)
    world.wait(hours=2)
    assert (changed.budget_usd, world.call(agent), world.call(agent)) == (2, None, "grant_exhausted")
    assert world.agents.set("worker", max_uses=1).uses_left == 0
    assert world.sink.named("changed")[0].detail == "max_uses 1 to 2, expires_at 2027-01-01T01:00:00+00:00 to none"
    world.sink.fail_once("changed")
    with pytest.raises(RefusedError, match="could not be recorded"):
        world.agents.set("worker", budget_usd=9)
    assert world.agents.get("worker").budget_usd == 2


@pytest.mark.parametrize(
    "limits", [{}, {"depth": 1}, {"budget_usd": -1}, {"budget_usd": "nan"}, {"max_uses": 0}, {"expires": timedelta(0)}]
)
def test_an_impossible_limit_is_refused(make, limits):
    (world := make(store="memory")).add()
    with pytest.raises(InputError):
        world.agents.set("worker", **limits)


def test_a_token_changes_only_descendants_and_no_ended_agent_is_revived(world):
    view = world.agents.acting_as(world.add("lead", max_uses=1, expires=timedelta(hours=1)).token)
    view.add("child", harness="claude")
    world.add("stranger")
    for name, why in (("lead", "only its descendants"), ("stranger", "under this one")):
        with pytest.raises(InputError, match=why):
            view.set(name, max_uses=9)
    child = view.set("child", max_uses=9, expires=timedelta(days=1))
    assert (child.uses_left, child.expires_at) == (1, world.now + timedelta(hours=1))
    world.wait(hours=1)
    for name in ("lead", "child"):
        with pytest.raises(InputError, match="nothing revives"):
            world.agents.set(name, expires=timedelta(days=1))


def test_a_reservation_is_renewed_and_lapses_once_its_turn_is_gone(world, monkeypatch):
    monkeypatch.setattr("agentcode_usage.access.reservations._RENEW_SECONDS", 0.005)
    world.access.budgets.meter = lambda _: Spending(usd=0)
    agent = world.add(budget_usd=1)
    turn = world.gate.enter(agent.caller, "turn", reserve_usd=1).__enter__()
    world.wait(minutes=1)
    give_up = time.monotonic() + 10
    while not world.access.reservations.held():
        assert time.monotonic() < give_up
        time.sleep(0.005)
    del turn
    time.sleep(0.05)
    assert world.access.reservations.held() == {agent.caller.id: 1}
    world.wait(minutes=1)
    assert world.access.reservations.held() == {}


def test_a_turn_that_is_refused_later_or_fails_gives_its_reservation_back(world):
    amounts = iter([0, "0.5"] + [0] * 9)  # another turn ends between the two readings
    world.access.budgets.meter = lambda _: Spending(usd=next(amounts))
    agent = world.add(budget_usd=1, max_uses=1)
    world.sink.fail_once()
    for error in ("Reserve less", "could not be recorded", "by zero", "no uses left"):
        with pytest.raises(Exception, match=error), world.gate.enter(agent.caller, "turn", reserve_usd=1):
            raise ZeroDivisionError("by zero")
        assert world.access.reservations.held() == {}


def test_stops_are_recorded_and_found_by_id(make):
    world = make(real_audit=True)
    old = world.add()
    world.agents.revoke("worker")
    for agent in (old, old, world.add()):
        world.gate.record_stop(agent.caller, RefusedError("budget_spent"), by="hook")
    [stop] = world.access.trail.events(agent=old.reference[:15], event="refused")
    assert (stop.target, stop.reason, stop.count) == ("stopped by hook", "budget_spent", 2)


class ReleasedStore:
    """It has only the methods of `AccessStore`."""

    def __init__(self):
        inner = MemoryStore()
        vars(self).update({name: getattr(inner, name) for name in dir(AccessStore) if not name.startswith("_")})


def test_a_store_without_the_newer_methods_refuses_only_what_needs_them(make):
    check_store(ReleasedStore())
    world = make(store=ReleasedStore())
    lead = world.add("lead", directory="/work", session="s")
    child = world.agents.acting_as(lead.token).add("child", harness="claude", domains=["work"], directory="/work/a")
    assert (world.call(child), [link.machine for link in world.agents.get("lead").links]) == (None, [None, None])
    cursor = world.agents.changes().cursor
    assert world.agents.changes(cursor).agents == []
    world.agents.revoke(child.reference)
    assert [agent.state for agent in world.agents.changes(cursor).agents] == ["live", "revoked"]
    for feature in (
        lambda: world.agents.claim("lead", "s"),
        lambda: world.agents.set("lead", max_uses=1),
        lambda: world.agents.link("lead", directory="/work", machine="other"),
        lambda: world.add(in_process=True),
        lambda: world.gate.enter(lead.caller, "turn", reserve_usd=1),
    ):
        with pytest.raises(InputError, match=r"add these methods.*claim.*unreserve"):
            feature()


def test_the_feed_starts_again_after_a_restore_and_links_follow_a_renamed_machine(home):
    def add_agent(name):
        with Host(home=home, entry_points=False) as host:
            host.access.agents.add(name, harness="acme", directory="/work")
            return host.environment, host.access.agents.changes().cursor

    environment, _ = add_agent("kept")
    file = environment.data_folder / "access.db"
    shutil.copy(file, home / "backup")
    _, cursor = add_agent("lost")
    shutil.copy(home / "backup", file)
    add_agent("later")
    environment.config_file.parent.mkdir(parents=True, exist_ok=True)
    environment.config_file.write_text('machine = "renamed"')
    changes = Host(home=home, entry_points=False).access.agents.changes(cursor)
    assert changes.is_complete
    assert [(each.name, each.links[0].machine) for each in changes.agents] == [
        ("kept", "renamed"),
        ("later", "renamed"),
    ]


def test_a_task_costs_the_store_no_more_after_many_finished_ones(make, monkeypatch):
    steps, connect = [], sqlite3.connect

    def counting(*arguments, **options):
        connection = connect(*arguments, **options)
        connection.set_progress_handler(lambda: steps.append(1), 1)
        return connection

    monkeypatch.setattr(sqlite3, "connect", counting)
    world = make()
    world.access.budgets.meter = lambda _: Spending(usd=0)
    view, costs = world.agents.acting_as(world.add("lead", budget_usd=5).token), []
    cursor = world.agents.changes().cursor
    for _ in range(25):
        steps.clear()
        task = view.add("task", harness="claude", directory="/work", session="linked")
        view.claim(task.reference, "claimed")
        with world.gate.enter(task.caller, "turn", reserve_usd=1):
            cursor = world.agents.changes(cursor).cursor
        view.revoke("task")
        costs.append(len(steps))
        world.wait(seconds=1)
        world.agents.end_claims("task")
        world.wait(seconds=1)
    assert median(costs[-7:]) <= median(costs[2:9]) + 10  # random ids make single costs vary


def test_the_command_changes_limits_and_catches_a_mistyped_directory(home):
    (home / "shop").mkdir()
    assert f"did you mean {home}/shop/api?" in command("agent add w --harness claude --dir ~/shpo/api", status=2).output
    add("w --dir /srv/shop --machine build --session s --budget 1 --max-uses 3")
    assert "$2.50" in command("agent set w --budget $2.5 --max-uses none").stdout
    assert (listed()["w"]["budget_usd"], listed()["w"]["max_uses"]) == (2.5, None)
    for wrong in ("", "--budget lots", "--max-uses 0", "--expires soon"):
        command(f"agent set w {wrong}", status=2)
    old = listed()["w"]["id"][:8]
    command("agent revoke w")
    add("w")
    command(f"agent link w#{old} --nothing")
    assert all(text in command("agent list").stdout for text in (f"w#{old}", "/srv/shop on build", "nothing"))


def test_an_expiry_beyond_the_calendar_is_refused(world):
    with pytest.raises(InputError, match="out of range"):
        world.access.agents.add("worker", harness="claude", expires=timedelta.max)
