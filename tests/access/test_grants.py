import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from datetime import timedelta

import pytest

from agentcode_usage import Caller, Grant, Host, InputError, RefusedError, StoreError

HOUR = timedelta(hours=1)
THEIRS = Caller(id="theirs", name="theirs")


def down(*_):
    raise OSError("/secret/store")


@pytest.fixture
def own(make):
    """A host whose own store holds whatever grants the test puts there."""
    world = make(store="memory")
    world.grant = lambda id, agent_id="theirs", **limits: world.store.grants.append(
        Grant(id=id, agent_id=agent_id, domains=["work"], **limits)
    )
    return world


def test_a_token_names_one_agent_and_only_its_hash_is_stored(make, home):
    world = make(real_audit=True)
    a, b = world.add("a"), world.add("b", domains=[])
    assert [world.access.authenticate(new.token).name for new in (a, b)] == ["a", "b"]
    assert [world.access.authenticate(token) for token in ("", a.token[:-1], "\ud800")] == [None] * 3
    stored = b"".join(path.read_bytes() for path in home.rglob("*.db*"))
    assert a.caller.id.encode() in stored
    assert a.token[4:].encode() not in stored
    assert a.token not in repr(a)


def test_a_live_name_is_taken_and_adding_it_again_revives_nothing(world):
    old = world.add()
    with pytest.raises(InputError, match="live agent named 'worker'"):
        world.add()
    world.agents.revoke("worker")
    new = world.add()
    assert (world.access.authenticate(old.token), world.call(old), world.call(new)) == (None, "no_matching_grant", None)
    assert [agent.state for agent in world.agents.list()] == ["revoked", "live"]


def test_of_two_racing_for_a_name_one_wins(world):
    def slip_in(event):
        world.sink.before = lambda event: None
        world.add(harness="winner")

    world.sink.before = slip_in
    with pytest.raises(InputError, match="live agent named"):
        world.add()
    assert [agent.harness for agent in world.agents.list()] == ["winner"]


@pytest.mark.parametrize(
    "wrong", [{"max_uses": 0}, {"max_uses": True}, {"depth": -1}, {"budget_usd": "nan"}, {"expires": -HOUR}]
)
def test_a_senseless_limit_adds_nobody(world, wrong):
    with pytest.raises(InputError):
        world.add(**wrong)
    assert world.agents.list() == []


def test_grants_come_from_the_store_and_never_from_the_caller(world):
    claims = {"domains": frozenset({"work"})}
    for caller in (THEIRS, world.add(domains=[]).caller):
        assert world.call(caller.model_copy(update=claims)) == "no_matching_grant"


def test_exactly_the_limit_runs_among_racing_threads(world):
    agent = world.add(max_uses=5)
    with ThreadPoolExecutor(40) as pool:
        refusals = list(pool.map(world.call, [agent] * 40))
    assert (len(world.ran), refusals.count("grant_exhausted")) == (5, 35)


def test_listing_and_checking_spend_nothing_and_a_spent_grant_lists_nothing(world):
    agent = world.add(max_uses=1)
    for _ in range(10):
        assert world.tools(agent) == ["work"]
        world.gate.check(agent.caller, "turn")
    assert (world.call(agent), world.tools(agent)) == (None, [])
    with pytest.raises(RefusedError, match="no uses left"):
        world.gate.check(agent.caller, "turn")


@pytest.mark.parametrize("policy", [lambda call: call.target != "work", lambda call: None, down])
def test_spending_comes_after_the_policy_and_the_expiry(world, policy):
    agent = world.add(max_uses=1, expires=HOUR)
    world.gate.policy = policy
    assert world.call(agent) == "host_policy_denied"
    world.gate.policy = None
    world.wait(hours=1)
    assert (world.call(agent), world.uses()) == ("no_matching_grant", 0)


def test_a_failing_counter_refuses_bounded_grants_only(own):
    own.store.spend = own.store.used = down
    result = own.access.call(own.add(max_uses=1).caller, "work")
    assert (result.refusal, own.ran, own.sink.events[-1].fail_closed) == ("usage_store_unavailable", [], True)
    assert "secret" not in result.text
    assert own.call(own.add("unbounded")) is None


def test_a_locked_store_ends_in_a_refusal(make, home, open_store):
    world = make(store=open_store(lock_seconds=0.05))
    agent = world.add(max_uses=1)
    with closing(sqlite3.connect(next(home.rglob("access.db")))) as other:
        other.execute("BEGIN IMMEDIATE")
        assert world.call(agent) == "usage_store_unavailable"
        with pytest.raises(RefusedError, match="could not be checked"):
            world.agents.acting_as(agent.token).add("child", harness="claude")
        with pytest.raises(StoreError, match="locked"):
            world.add("the-owners")
    assert world.call(agent) is None


def test_a_damaged_store_is_a_refusal_without_its_path(make, home):
    world = make()
    token = world.add().token
    world.host.close()
    next(home.rglob("access.db")).write_bytes(b"not a database" * 100)
    with pytest.raises(RefusedError, match=r"^Access could not be checked, so nothing ran\. Try again later\.$"):
        Host(home=home).access.authenticate(token)


def test_several_grants_pay_in_order(own):
    own.grant("first", max_uses=1)
    own.grant("second", max_uses=1)
    assert [own.call(THEIRS) for _ in range(3)] == [None, None, "grant_exhausted"]
    own.grant("third", max_uses=1)
    own.grant("unbounded")
    assert [own.call(THEIRS) for _ in range(2)] == [None, None]
    assert [event.grant_id for event in own.sink.named("allowed")] == ["first", "second", "third", "unbounded"]


def test_the_gravest_reason_is_told_and_the_failing_grant_only_audited(own):
    own.grant("lapsed", expires_at=own.now)
    assert own.call(THEIRS) == "no_matching_grant"
    own.grant("spent", max_uses=1)
    assert (own.call(THEIRS), own.call(THEIRS)) == (None, "grant_exhausted")
    own.gate.policy = lambda call: False
    assert own.call(THEIRS) == "host_policy_denied"
    own.grant("loop", parent_id="loop")
    assert own.call(THEIRS) == "delegation_chain_invalid"
    own.grant("orphan", parent_id="forged")
    result = own.access.call(THEIRS, "work")
    assert (result.refusal, own.sink.events[-1].grant_id) == ("delegation_chain_unverified", "forged")
    assert "forged" not in result.text


def test_the_chain_is_checked_at_use(own):
    own.grant("childless", "other", depth=0)
    own.grant("child", parent_id="childless")
    assert own.call(THEIRS) == "delegation_chain_invalid"
    own.store.grant = down
    assert own.call(THEIRS) == "delegation_chain_unverified"


def test_a_child_may_ask_for_wider_limits_and_never_gets_them(world):
    world.add("root", max_uses=2, expires=HOUR, depth=1)
    world.add("child", parent="root", max_uses=9, expires=9 * HOUR, depth=9)
    child = world.agents.get("child")
    assert (child.uses_left, child.expires_at, child.depth) == (2, world.now + HOUR, 0)
    with pytest.raises(RefusedError, match="may not have children"):
        world.add("grandchild", parent="child")


def test_no_tree_grows_deeper_than_a_call_can_check(own):
    with suppress(RefusedError):
        for level in range(40):
            last = own.add(str(level), parent=str(level - 1) if level else None)
    assert (last.name, own.call(last)) == ("31", None)


@pytest.mark.parametrize("end", ["revoked", "expired"])
def test_an_ended_ancestor_ends_its_descendants_from_their_next_call(world, end):
    world.add("root", expires=HOUR)
    child = world.agents.acting_as(world.add("child", parent="root").token)
    grandchild = child.add("grandchild", harness="claude", domains=["work"])
    assert world.call(grandchild) is None
    world.agents.revoke("root") if end == "revoked" else world.wait(hours=1)
    assert (world.call(grandchild), world.access.authenticate(grandchild.token)) == ("delegation_chain_invalid", None)
    assert {(agent.state, agent.ended_at) for agent in world.agents.list()} == {(end, world.now)}
    with pytest.raises(InputError, match="has ended"):
        child.add("late", harness="claude")


def test_a_grant_expires_in_mid_turn_and_a_clock_set_back_does_not_revive_it(world):
    agent = world.add(expires=HOUR)
    with world.gate.enter(agent.caller, "turn"):
        world.wait(hours=1)
        assert world.call(agent) == "no_matching_grant"
        world.wait(hours=-5)
        assert world.call(agent) == "no_matching_grant"


def test_a_use_is_charged_to_every_bounded_ancestor_or_to_none(world):
    world.add("root", max_uses=3)
    a, b = world.add("a", parent="root", max_uses=2), world.add("b", parent="root", max_uses=3)
    assert [world.call(agent) for agent in (a, a, a, b, b)] == [None, None, "grant_exhausted", None, "grant_exhausted"]
    assert [world.uses(name) for name in ("root", "a", "b")] == [3, 2, 1]


def test_a_child_reserves_nothing_and_revoking_it_refunds_nothing(world):
    world.add("root", max_uses=1)
    world.add("idle", parent="root", max_uses=1)
    child = world.add("child", parent="root")
    assert (world.call(child), world.call(child)) == (None, "grant_exhausted")
    world.agents.revoke("child")
    assert (world.call(world.add("child", parent="root")), world.uses("root")) == ("grant_exhausted", 1)


def test_a_token_reaches_only_its_descendants(world):
    world.add("root")
    world.add("sibling", parent="root")
    mine = world.agents.acting_as(world.add("me", parent="root").token)
    mine.add("child", harness="claude")
    assert [agent.name for agent in mine.list()] == ["child"]
    for name in ("root", "sibling", "me"):
        with pytest.raises(InputError, match="no agent named"):
            mine.revoke(name)
    with pytest.raises(InputError, match="only the owner"):
        mine.add("adopted", harness="claude", parent="root")
