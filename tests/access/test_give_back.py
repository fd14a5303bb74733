import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from agentcode_usage import Caller, Grant, MemoryStore, RefusedError


def enter(world, caller, kind):
    try:
        with world.gate.enter(caller, kind):
            world.ran.append(kind)
    except RefusedError as refusal:
        return refusal.reason


def enter_async(world, caller, kind):
    async def main():
        async with world.gate.enter(caller, kind):
            world.ran.append(kind)

    try:
        asyncio.run(main())
    except RefusedError as refusal:
        return refusal.reason


@pytest.mark.parametrize("attempt", [enter, enter_async])
@pytest.mark.parametrize("kind", ["tool", "resource", "send", "turn"])
def test_an_unrecorded_decision_runs_nothing_and_its_use_goes_back(world, kind, attempt):
    caller = world.add(max_uses=1).caller
    world.sink.fail_once()
    assert (attempt(world, caller, kind), world.ran, world.uses()) == ("audit_unavailable", [], 0)
    assert [attempt(world, caller, kind) for _ in range(2)] == [None, "grant_exhausted"]
    assert (world.ran, world.sink.of_calls) == ([kind], ["allowed", "succeeded", "refused"])


def test_one_outage_on_a_limit_of_one_leaves_the_retry_allowed(world):
    agent = world.add(max_uses=1)
    world.sink.fail_once()
    assert [world.call(agent) for _ in range(3)] == ["audit_unavailable", None, "grant_exhausted"]
    assert world.ran == ["work"]


def test_a_bounded_and_an_unbounded_grant_under_one_id_never_run_the_tool_twice(make):
    world, caller = make(store="memory"), Caller(id="a", name="a")
    world.store.grants += [
        Grant(id="same", agent_id="a", domains=["work"], max_uses=1),
        Grant(id="same", agent_id="a", domains=["notes"]),
    ]
    assert world.call(caller, "work") is None
    world.sink.fail_once()
    assert (world.call(caller, "notes"), world.call(caller, "work")) == ("audit_unavailable", "grant_exhausted")
    assert world.ran == ["work"]


def test_an_unrecorded_refusal_gives_nothing_back(world):
    agent = world.add(max_uses=1)
    world.call(agent)
    world.sink.fail_once("refused")
    assert (world.call(agent), world.uses()) == ("audit_unavailable", 1)


def test_a_store_releases_a_decision_once_and_no_other(world, open_store):
    agent = world.add(max_uses=2)
    store = world.store or open_store()
    store.release("never spent")
    assert world.uses() == 0
    for _ in range(2):
        world.call(agent)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(store.release, [world.sink.named("allowed")[0].decision_id] * 8 + ["another gate's"]))
    assert world.uses() == 1


@pytest.mark.parametrize("release", ["missing", "raises"])
def test_a_store_that_cannot_release_keeps_the_use(make, monkeypatch, release):
    if release == "missing":
        monkeypatch.delattr(MemoryStore, "release")
    else:
        monkeypatch.setattr(MemoryStore, "release", lambda *_: 1 / 0)
    world = make(store="memory")
    agent = world.add(max_uses=1)
    world.sink.fail_once()
    assert (world.call(agent), world.uses()) == ("audit_unavailable", 1)


def test_every_level_gets_its_use_back_even_if_one_was_revoked_meanwhile(world):
    for name, parent in [("root", None), ("child", "root"), ("grandchild", "child")]:
        agent = world.add(name, parent=parent, max_uses=3)
    world.call(agent)

    def revoke_and_fail(event):
        if event.event == "allowed":
            world.agents.revoke("child")
            raise OSError

    world.sink.before = revoke_and_fail
    assert world.call(agent) == "audit_unavailable"
    assert [agent.uses for agent in world.agents.list()] == [1, 1, 1]


def test_an_interrupted_record_gives_the_use_back_too(world):
    agent = world.add(max_uses=1)
    world.sink.fail_once(error=KeyboardInterrupt)
    with pytest.raises(KeyboardInterrupt):
        world.call(agent)
    assert (world.ran, world.uses()) == ([], 0)


def test_a_failed_or_slow_outcome_record_changes_nothing(world):
    agent, never = world.add(max_uses=2), threading.Event()
    world.sink.fail_once("succeeded")
    assert not world.access.call(agent.caller, "work").is_error
    world.gate.outcome_seconds = 0.01
    world.sink.before = lambda event: event.event == "succeeded" and never.wait(20)
    assert not world.access.call(agent.caller, "work").is_error
    never.set()
    assert (world.uses(), [type(error) for error in world.errors]) == (2, [OSError, TimeoutError])


def test_a_record_that_was_stored_and_then_failed_is_refused_so_uses_are_counted_from_outcomes(world):
    agent = world.add(max_uses=1)
    world.sink.fail_once(when="after")
    assert (world.call(agent), world.ran) == ("audit_unavailable", [])
    assert world.call(agent) is None
    stranded, decision, outcome = world.sink.named("allowed", "succeeded")
    assert stranded.consumed
    assert stranded.decision_id != decision.decision_id == outcome.decision_id
    assert world.uses() == 1


def test_an_outage_inside_a_turn_ends_it_and_the_turn_keeps_its_use(world):
    caller = world.add(max_uses=5).caller

    def turn():
        with world.gate.enter(caller, "turn"):
            world.sink.fail_once()
            with world.gate.enter(caller, "send"):
                world.ran.append("send")

    with pytest.raises(RefusedError):
        turn()
    ended = world.sink.events[-1]
    assert (ended.kind, ended.event, ended.reason, world.ran) == ("turn", "failed", "audit_unavailable", [])
    assert world.uses() == 1


@pytest.mark.parametrize(
    ("tool", "stop_in", "trail", "uses"),
    [
        ("blocks", "tool", ["allowed", "interrupted"], 1),
        ("sleeps", "tool", ["allowed", "interrupted"], 1),
        ("work", "record", ["allowed"], 1),
        ("work", "failing record", [], 0),
    ],
)
def test_cancelling_gives_back_only_what_was_not_recorded(make, tool, stop_in, trail, uses):
    reached, go = threading.Event(), threading.Event()

    def blocks() -> None:
        reached.set()
        go.wait(20)
        if stop_in == "failing record":
            raise OSError

    async def sleeps() -> None:
        reached.set()
        await asyncio.sleep(20)

    world = make(tools=[blocks, sleeps])
    caller = world.add(max_uses=1).caller
    if stop_in != "tool":
        world.sink.before = lambda event: blocks()

    async def main():
        task = asyncio.create_task(world.access.acall(caller, tool))
        await asyncio.to_thread(reached.wait, 20)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    before = set(threading.enumerate())
    asyncio.run(main())
    go.set()
    for thread in set(threading.enumerate()) - before:
        thread.join()
    assert (world.sink.of_calls, world.uses(), world.ran) == (trail, uses, [])


def test_an_outage_stops_new_agents_but_never_a_revocation(world):
    agent = world.add()
    world.sink.before = lambda event: 1 / 0
    with pytest.raises(RefusedError, match="could not be recorded"):
        world.add("another")
    world.agents.revoke("worker")
    assert (world.access.authenticate(agent.token), len(world.agents.list())) == (None, 1)


def test_the_trail_holds_no_arguments_results_or_exception_text(make, home):
    def echo(text: str, fail: bool) -> str:
        if fail:
            raise OSError(text)
        return text

    world = make(tools=[echo], real_audit=True)
    caller = world.add().caller
    for arguments in ({"fail": False}, {"fail": True}, {"MARKER": 1}):
        world.access.call(caller, "echo", {"text": "MARKER", **arguments})
    world.call(caller, "MARKER")
    stored = b"".join(path.read_bytes() for path in home.rglob("*.db*"))
    assert all(word in stored for word in (b"succeeded", b"failed", b"invalid_arguments", b"no such tool"))
    assert b"MARKER" not in stored


def test_old_events_are_pruned_and_no_counter_changes(make, configure):
    configure("[audit]\nkeep_days = 2")
    world = make(real_audit=True)
    agent = world.add(max_uses=2)
    world.call(agent)
    world.wait(days=3)
    assert list(world.access.trail.events()) == []
    assert (world.call(agent), world.call(agent)) == (None, "grant_exhausted")
    world.wait(days=-3)
    assert [event.event for event in world.access.trail.events()] == ["allowed", "succeeded", "refused"]
