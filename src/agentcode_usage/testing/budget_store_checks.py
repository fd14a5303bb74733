"""The contract of the methods that `BudgetStore` adds."""

from datetime import timedelta
from decimal import Decimal

from agentcode_usage import BudgetStore, Claim, Link, Reservation, StoredAgent
from agentcode_usage.testing.contract import require
from agentcode_usage.testing.store_steps import ONE_STEP, add_agent, expect, race

_HOUR = timedelta(hours=1)


def check_budget_store(store: BudgetStore) -> None:
    for check in (_finds_agents, _moves_links, _keeps_claims, _changes_limits, _feeds_changes, _reserves):
        check(store)


def _finds_agents(store: BudgetStore) -> None:
    (first, _), (second, grant) = add_agent(store, "twin"), add_agent(store, "twin", namesakes=1, max_uses=2)
    store.spend("a use of the twin", {grant.id: 2})
    expect([store.latest("twin"), store.latest("?")], [(second, 2), None], "`latest`", "Count all of that name.")
    found = list(store.load([second.id, "?", first.id]))
    expect([each.record for each in found], [first, second], "`load`", "Give those that exist, oldest first.")
    expect(found[1], StoredAgent(record=second, grant=grant, uses=1), "`load`", "Give the grant and its uses.")
    expect([each.record for each in store.load(None)], list(store.agents()), "`load(None)`", "Give all agents.")


def _moves_links(store: BudgetStore) -> None:
    ids = [add_agent(store, name)[0].id for name in ("loser", "winner", "abroad")]
    links = [
        Link(agent_id=id, harness="acme", session="moved", machine=machine, made_at=store.now())
        for id, machine in zip(ids, (None, None, "other"), strict=True)
    ]
    for link in links:
        store.link(link)
    fix = "Leave a link out once a later one names the same harness, session and machine."
    expect([each.links for each in store.load(ids)], [(), (links[1],), (links[2],)], "`load`'s links", fix)
    expect(set(store.session_holders("acme", "moved", None)), set(ids[1:]), "`session_holders`", fix)
    store.link(links[1].model_copy(update={"made_at": store.now() + _HOUR}))
    store.unlink(links[1])
    fix = "Drop its repeats too, and let the link that it had replaced hold again."
    expect([each.links for each in store.load(ids)], [(links[0],), (), (links[2],)], "After `unlink`, `load`", fix)


def _keeps_claims(store: BudgetStore) -> None:
    ids, start = [add_agent(store, name)[0].id for name in ("early", "late")], store.now().replace(microsecond=0)
    early = Claim(agent_id=ids[0], harness="acme", session="shared", machine="here", since=start, made_by=ids[0])
    abroad = early.model_copy(update={"machine": "other"})
    late = early.model_copy(update={"agent_id": ids[1], "since": start + _HOUR})
    for claim in (early, abroad, late):
        store.claim(claim)
    ended = early.model_copy(update={"until": late.since})
    fix = "End the earlier claims of the same harness, session and machine, and no others."
    expect([each.claims for each in store.load(ids)], [(ended, abroad), (late,)], "After `claim`, `load`", fix)
    store.end_claims(ids[0], start)
    fix = "End this agent's open claims, and drop those that are left empty."
    expect([each.claims for each in store.load(ids)], [(ended,), (late,)], "After `end_claims`, `load`", fix)
    holders = [set(store.session_holders("acme", "shared", since)) for since in (None, start, late.since)]
    expect(holders, [set(ids), set(ids), {ids[1]}], "`session_holders`", "Leave out claims that had ended by then.")


def _changes_limits(store: BudgetStore) -> None:
    lead, grant = add_agent(store, "limited", max_uses=3, depth=1)
    child, _ = add_agent(store, "limited-child", parent=grant)
    limits = {"max_uses": None, "budget_usd": Decimal("2.5"), "expires_at": store.now() + _HOUR}
    outcome = store.change_limits(lead.id, limits), store.grant(grant.id)
    expect(outcome, (True, grant.model_copy(update=limits)), "`change_limits`", "Set those fields and no others.")
    live = [child.id in store.live_since(store.now() + hours * _HOUR) for hours in (0, 2)]
    expect(live, [True, False], "`live_since`", "An agent ends with the first grant on its chain that does.")
    store.revoke(lead.id)
    changed = [store.change_limits(agent.id, {"expires_at": None}) for agent in (lead, child)]
    expect(changed, [False, False], "After `revoke`, `change_limits`", "Change no agent whose chain has ended.")


def _feeds_changes(store: BudgetStore) -> None:
    lead, grant = add_agent(store, "fed")
    child, _ = add_agent(store, "fed-child", parent=grant)
    cursor, everything = store.changes(None)
    expect([everything, store.changes("1:?")[1]], [None, None], "For an unknown cursor, `changes`", "Give None.")

    def expect_changed(step: str, *ids: str) -> None:
        nonlocal cursor
        cursor, changed = store.changes(cursor)
        require(changed is None or set(ids) <= set(changed), f"`changes` missed {step}.", "List each agent it changes.")
        expect(list(store.changes(cursor)[1] or ()), [], "For the latest cursor, `changes`", "List no agents.")

    expect_changed("an `add`", add_agent(store, "fed-later")[0].id)
    since = store.now().replace(microsecond=0)
    for concerned in ([lead.id], [child.id, lead.id]):
        store.link(Link(agent_id=concerned[0], harness="acme", session="fed", made_at=since))
        expect_changed("a `link`", *concerned)
        store.claim(Claim(agent_id=concerned[0], harness="acme", session="fed", machine="here", since=since))
        expect_changed("a `claim`", *concerned)
    store.unlink(Link(agent_id=child.id, harness="acme", session="fed", made_at=since))
    expect_changed("an `unlink`", child.id, lead.id)
    store.end_claims(child.id, since + _HOUR)
    expect_changed("an `end_claims`", child.id)
    store.change_limits(lead.id, {"expires_at": since + _HOUR})
    expect_changed("a `change_limits`", lead.id, child.id)
    store.revoke(lead.id)
    expect_changed("a `revoke`", lead.id, child.id)


def _reserves(store: BudgetStore) -> None:
    def new(usd: str, hours: int = 1) -> Reservation:
        return Reservation(agent_id="a", budgets=("a", "b"), usd=Decimal(usd), expires_at=store.now() + hours * _HOUR)

    rooms, first = {"a": Decimal(5), "b": Decimal("0.3")}, new("0.2")
    store.reserve(new("9", hours=-1), {})
    others = [list(store.reserve(each, rooms)) for each in (first, new("0.11"))]
    expect(others, [[], [first]], "`reserve`", "Return the other reservations that have not lapsed.")
    expect(list(store.reservations()), [first], "`reservations`", "Store a reservation only if it `fits`.")
    drawn = first.model_copy(update={"usd": Decimal("0.1")})
    store.reserve(drawn, {})
    expect(list(store.reservations()), [drawn], "After a renewal, `reservations`", "Replace the one with that id.")
    store.unreserve(first.id)
    race("reserve", lambda _: store.reserve(new("0.1"), rooms))
    expect(len(store.reservations()), 3, "In a race for room for 3, the number of `reservations`", ONE_STEP)
