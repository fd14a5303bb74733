"""The contracts of `AccessStore` and `AuditSink`. Both checks leave rows behind, so give them a throw-away one."""

from collections import Counter
from collections.abc import Callable, Iterable
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any, get_args

from agentcode_usage import AccessStore, AuditEvent, AuditSink, Link
from agentcode_usage.access.model import new_id
from agentcode_usage.access.store import as_budget_store
from agentcode_usage.base.audit_events import EventType
from agentcode_usage.testing.budget_store_checks import check_budget_store
from agentcode_usage.testing.contract import ContractError, require
from agentcode_usage.testing.store_steps import DROPPED, ONE_STEP, THREADS, add_agent, expect, new_agent, race


def check_store(store: AccessStore) -> None:
    """Check an empty store: what it keeps, all-or-none spending, giving back, revoking, and races.

    If it has all the methods of `BudgetStore`, those are checked too.
    """
    missing = [name for name in dir(AccessStore) if not name.startswith("_") and not hasattr(store, name)]
    require(not missing, f"The store lacks {', '.join(missing)}.", "Implement every method of `AccessStore`.")
    require(not store.agents(), "The store already has agents.", "Give the check an empty, throw-away store.")
    require(store.now().tzinfo, "`now` has no time zone.", "Return `datetime.now(UTC)`.")
    for check in (_keeps_agents, _keeps_links, _spends, _gives_back, _revokes, _settles_races):
        check(store)
    if budget_store := as_budget_store(store):
        check_budget_store(budget_store)


def check_sink(
    sink: AuditSink, read: Callable[[], Iterable[AuditEvent]], *, outage: Callable[[], object] | None = None
) -> None:
    """Check an empty sink, whose events `read` gives. `outage` breaks its storage, after which it must raise."""
    at = datetime.now(UTC)
    details: dict[str, Any] = {"agent_id": "a", "decision_id": "d", "kind": "tool", "target": 'Zoë\'s "x"\n'}
    details |= {"consumed": True, "reason": "budget_spent", "granted": ("usage",), "dropped": DROPPED}
    events = [AuditEvent(at=at, event=kind, agent="worker", **details) for kind in get_args(EventType)]
    for event in events:
        sink.record(event)
    expect(list(read()), events, "The sink's events", "Keep each event whole and in order before `record` returns.")
    racing = [AuditEvent(at=at, event="allowed", agent=f"racer-{index}") for index in range(THREADS)]
    race("record", lambda index: sink.record(racing[index]))
    kept = Counter(event.agent for event in read() if event.agent != "worker")
    expect(kept, Counter(event.agent for event in racing), "After a race, its events", "Write under one lock.")
    if outage:
        outage()
        try:
            sink.record(events[0])
        except Exception:
            return
        raise ContractError("`record` hid an outage, so calls would run unrecorded.", "Let the error out.")


def _keeps_agents(store: AccessStore) -> None:
    fix = "Keep every field, for instance with `model_dump_json`, and match ids and names exactly."
    limits: dict[str, Any] = {"max_uses": 10**15, "budget_usd": Decimal("0.000001"), "depth": 0, "domains": ("b", "a")}
    lead, lead_grant = add_agent(store, "zoë", expires_at=store.now() + timedelta(hours=1), **limits)
    child, child_grant = add_agent(store, "Zoë", parent=lead_grant)
    again, _ = add_agent(store, "zoë", namesakes=1)
    for agent, grant in ((lead, lead_grant), (child, child_grant)):
        expect(store.holder(f"hash of {agent.id}"), agent, "`holder`", fix)
        expect(store.grant(grant.id), grant, "`grant`", fix)
        expect(list(store.grants_of(agent.id)), [grant], "`grants_of`", fix)
    expect(list(store.agents()), [lead, child, again], "`agents()`", "List all agents, oldest first.")
    expect(list(store.agents("zoë")), [lead, again], "`agents(name)`", "List those of that name, oldest first.")
    unknown = [store.holder("?"), store.grant("?"), list(store.grants_of("?"))]
    expect(unknown, [None, None, []], "For unknown ids, `holder`, `grant` and `grants_of`", "Find nothing.")
    late, late_grant = new_agent(store, "zoë")
    outcome = store.add(late, late_grant, "late", 1), store.holder("late"), store.grant(late_grant.id)
    expect(outcome, (False, None, None), "With too few `namesakes`, `add`", "Store nothing, and return False.")


def _keeps_links(store: AccessStore) -> None:
    agent, _ = add_agent(store, "linked")
    links = [
        Link(agent_id=agent.id, harness="acme", session="s", made_at=store.now(), made_by=agent.id),
        Link(agent_id=agent.id, harness="acme", directory=Path("/work/zoë"), made_at=store.now()),
    ]
    for link in links:
        store.link(link)
    expect(list(store.links()), links, "`links`", "Keep every link whole, oldest first.")


def _spends(store: AccessStore) -> None:
    wide, narrow = add_agent(store, "wide")[1].id, add_agent(store, "narrow")[1].id
    limits = {wide: 5, narrow: 2}
    answers = [store.spend(new_id(), limits) for _ in range(3)]
    expect(answers, [True, True, False], "Three `spend`s under a limit of 2", "Refuse once `used` equals the limit.")
    expect([store.used(id) for id in limits], [2, 2], "After a refused `spend`, `used`", "Charge all grants or none.")
    listed = {grant.id: used for grant, used in store.all_grants() if grant.id in limits}
    expect(listed, dict.fromkeys(limits, 2), "`all_grants`", "Give every grant with its uses.")


def _gives_back(store: AccessStore) -> None:
    parent, child = add_agent(store, "parent")[1].id, add_agent(store, "child")[1].id
    given_back, refused = new_id(), new_id()
    store.spend(new_id(), {parent: 2})
    store.spend(given_back, {parent: 2, child: 2})
    store.spend(refused, {parent: 2, child: 2})
    for decision, how in ((given_back, "a"), (given_back, "a second"), (refused, "a refused decision's")):
        store.release(decision)
        expect(
            [store.used(parent), store.used(child)],
            [1, 0],
            f"After {how} `release`, `used`",
            "Remember which grants each decision was charged to, give back to those, and then forget the decision.",
        )


def _revokes(store: AccessStore) -> None:
    (agent, grant), (_, other) = add_agent(store, "revoked"), add_agent(store, "bystander")
    store.revoke(agent.id)
    revoked = store.grant(grant.id)
    require(revoked and revoked.revoked_at, "After `revoke`, the grant is gone or live.", "Set its `revoked_at`.")
    store.revoke(agent.id)
    expect(list(store.grants_of(agent.id)), [revoked], "After a second `revoke`, `grants_of`", "Keep it as it was.")
    expect(store.grant(other.id), other, "After a `revoke`, another's `grant`", "Revoke only this agent's grants.")
    expect(list(store.agents("revoked")), [agent], "After a `revoke`, `agents`", "List ended agents too.")


def _settles_races(store: AccessStore) -> None:
    id = add_agent(store, "racer")[1].id
    admitted = race("spend", lambda _: sum(store.spend(new_id(), {id: 5}) for _ in range(3)))
    expect([sum(admitted), store.used(id)], [5, 5], "In a race for 5 uses, `spend` and `used`", ONE_STEP)
    added = race("add", lambda _: store.add(*new_agent(store, "rival"), new_id(), 0))
    expect([sum(added), len(store.agents("rival"))], [1, 1], "In a race for one name, `add` and `agents`", ONE_STEP)
