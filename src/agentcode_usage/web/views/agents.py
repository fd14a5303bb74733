"""Agents: the tree, the gate's verdict on each, the gaps that can block them, and the audit trail."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, cast, get_args

from msgspec.structs import asdict

from agentcode_usage import Agent, AgentSpending, AuditEvent, Verdict
from agentcode_usage.base.agent_names import distinct_names
from agentcode_usage.web.visit import Content, Visit

SHOWN_ENDED = 20
SHOWN_EVENTS = 20
EVENTS: tuple[str, ...] = get_args(AuditEvent.model_fields["event"].annotation)


def view(visit: Visit) -> Content:
    visit.accept("agent", "event", "page", "ended", "show")
    host, show = visit.host, visit.choice("show", ("blocked", "running"))
    page, event = visit.number("page", 1), visit.choice("event", EVENTS)
    agents: Sequence[Agent] | None = None
    spending, verdicts, gaps, events = {}, {}, [], None
    with visit.part("Agents"):
        agents = host.access.agents.list()
    live = [each for each in agents or () if each.state == "live"]
    with visit.part("Spending"):
        if agents and visit.read_new_logs():
            spending = {each.agent.id: each for each in host.spending(scan=False)}
    with visit.part("Verdicts"):  # apart, because the gate also has a verdict when spending cannot be read
        if live and (visit.live.scans.has_finished_once or not visit.is_waiting):
            verdicts = {each.id: host.verdict(each, scan=False) for each in live}
            gaps = host.history.gaps(scan=False)
    with visit.part("Audit trail"):
        name, last = visit.query.get("agent") or None, page * SHOWN_EVENTS + 1
        events = list(host.access.trail.events(agent=name, event=cast("Any", event), last=last))[::-1]

    # An agent never ends before its descendants, so whoever is shown has its parent shown.
    ended = sorted((each for each in agents or () if each.ended_at), key=lambda each: each.ended_at or 0, reverse=True)
    hidden = set() if visit.query.get("ended") == "all" else {each.id for each in ended[SHOWN_ENDED:]}
    by_id = {each.id: each for each in agents or ()}
    names = distinct_names({id: each.name for id, each in by_id.items()})
    rows = [
        _row(agent, level, by_id, spending.get(agent.id), verdicts.get(agent.id))
        for agent, level in _tree([each for each in by_id.values() if each.id not in hidden])
    ]
    return {
        "agents": None if agents is None else [row for row in rows if not show or row[show]],
        "hidden": 0 if show else len(hidden),
        "gaps": gaps,
        "events": events and events[(page - 1) * SHOWN_EVENTS : page * SHOWN_EVENTS],
        "has_older_events": len(events or ()) > page * SHOWN_EVENTS,
        "_counts": {state: sum(row[state] for row in rows) for state in ("blocked", "running")} | {"live": len(live)},
        "_descendants": descendants(live),
        "_names": {each.reference: names[id] for id, each in by_id.items()},
        "_event_types": EVENTS,
    }


def descendants(agents: Sequence[Agent]) -> Mapping[str, list[Agent]]:
    """For each of these agents, by id, those of them that are below it."""
    by_id, found = {each.id: each for each in agents}, defaultdict(list)
    for agent in agents:
        for above in _ancestors(agent, by_id):
            found[above.id].append(agent)
    return found


def _row(
    agent: Agent, level: int, by_id: Mapping[str, Agent], spending: AgentSpending | None, verdict: Verdict | None
) -> dict[str, Any]:
    line = [agent, *_ancestors(agent, by_id)]
    uses_of = next((each for each in line if each.max_uses and each.max_uses - each.uses == agent.uses_left), agent)
    expiry_of = [each for each in line if each.expires_at == agent.expires_at][-1] if agent.expires_at else agent
    return dict(agent) | {
        "reference": agent.reference,
        "parent": line[1].reference if line[1:] else None,
        "level": level,
        "spending": spending and {name: value for name, value in asdict(spending).items() if name != "agent"},
        "verdict": verdict,
        "blocked": bool(verdict and not verdict.ok),
        "running": agent.launched and agent.state == "live",  # `run` ends its agent when the worker ends
        "uses_limited_by": None if uses_of is agent else uses_of.reference,
        "expiry_limited_by": None if expiry_of is agent else expiry_of.reference,
    }


def _ancestors(agent: Agent, by_id: Mapping[str, Agent]) -> Iterator[Agent]:
    while parent := by_id.get(agent.parent_id or ""):
        yield (agent := parent)


def _tree(agents: Sequence[Agent]) -> Iterator[tuple[Agent, int]]:
    """Each agent after its parent, with its depth. Among siblings the live ones come first."""
    children = defaultdict(list)
    for agent in sorted(agents, key=lambda agent: agent.state != "live"):
        children[agent.parent_id].append(agent)

    def below(parent_id: str | None, level: int) -> Iterator[tuple[Agent, int]]:
        for agent in children[parent_id]:
            yield agent, level
            yield from below(agent.id, level + 1)

    return below(None, 0)
