"""A clock that is wrong for a while destroys nothing."""

from datetime import timedelta

import pytest


def events(world):
    return [(event.at, event.event) for event in world.access.trail.events()]


@pytest.mark.parametrize("days_ahead", [30, 365, 36500])
def test_calls_under_a_clock_that_is_ahead_prune_nothing(make, days_ahead):
    world = make(real_audit=True)
    agent = world.add()
    for _ in range(17):
        world.wait(days=5)
        world.call(agent)
    before, now = events(world), world.now
    for hours in range(0, 50, 10):
        world.now = now + timedelta(days=days_ahead, hours=hours)
        assert world.call(agent) is None
    world.now = now
    assert events(world)[: len(before)] == before


def test_pruning_goes_on_once_the_clock_is_right_again(make):
    world = make(real_audit=True)
    agent, start = world.add(), world.now
    for day in (365, *range(0, 101, 4)):
        world.now = start + timedelta(days=day)
        world.call(agent)
    world.now = start  # so that the trail shows all that it still holds
    assert min(at for at, _ in events(world)) == start + timedelta(days=12)


def test_a_use_goes_back_although_another_was_spent_under_a_clock_that_is_ahead(world):
    agent, other = world.add(max_uses=1), world.add("other", max_uses=1)

    def call_a_year_later_and_fail(event):
        world.sink.before = lambda event: None
        world.wait(days=365)
        assert world.call(other) is None
        raise OSError

    world.sink.before = call_a_year_later_and_fail
    assert (world.call(agent), world.uses()) == ("audit_unavailable", 0)


def test_an_agent_whose_name_was_taken_over_does_not_come_back_with_the_clock(make):
    world = make()
    first = world.add(expires=timedelta(hours=1))
    world.wait(days=365)
    world.add()
    assert [agent.state for agent in world.agents.list()] == ["expired", "live"]
    assert make().access.authenticate(first.token) is None
