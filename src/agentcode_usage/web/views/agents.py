"""Agents: the tree, what each may do and has spent, and the latest audit records."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec.structs import asdict

from agentcode_usage import Agent, AgentSpending, InputError
from agentcode_usage.web.visit import Content, Visit

SHOWN_ENDED = 20
SHOWN_EVENTS = 20


def view(visit: Visit) -> Content:
    visit.accept("agent", "ended")
    host = visit.host
    agents: Sequence[Agent] | None = None
    spending, verdicts, events = {}, {}, None
    with visit.part("Agents"):
        agents = host.access.agents.list()
    with visit.part("Spending"):
        if agents and visit.read_new_logs():
            spending = {each.agent.id: each for each in host.spending(scan=False)}
            verdicts = {each.id: host.verdict(each, scan=False) for each in agents if each.state == "live"}
    with visit.part("Audit trail"):
        events = list(host.access.trail.events(agent=visit.query.get("agent") or None, last=SHOWN_EVENTS))[::-1]

    # An agent never ends before its descendants, so whoever is shown has its parent shown.
    ended = sorted((each for each in agents or () if each.ended_at), key=lambda each: each.ended_at or 0, reverse=True)
    hidden = set() if visit.query.get("ended") == "all" else {each.id for each in ended[SHOWN_ENDED:]}
    tree = [
        dict(agent) | {"level": level, "spending": _figures(spending.get(agent.id)), "verdict": verdicts.get(agent.id)}
        for agent, level in _tree([each for each in agents or () if each.id not in hidden])
    ]
    return {"agents": None if agents is None else tree, "hidden": len(hidden), "events": events}


def change(visit: Visit) -> str:
    """By id, since a page that has been open for a while may show an agent whose name another has by now."""
    visit.accept("revoke")
    agents = visit.host.access.agents
    agent = next(iter(agents.by_ids([visit.query.get("revoke", "")])), None)
    if agent is None:
        raise InputError("there is no agent with that id")
    if agent.state == "live":
        agents.revoke(agent.reference)
    return f"agent-{agent.id}"


def _figures(spending: AgentSpending | None) -> dict[str, Any] | None:
    """Without the agent, which the row is."""
    return {name: value for name, value in asdict(spending).items() if name != "agent"} if spending else None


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
