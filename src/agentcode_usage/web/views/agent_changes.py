"""What the owner can change on the Agents page."""

from decimal import Decimal, InvalidOperation

from agentcode_usage import Agent, InputError
from agentcode_usage.base.text import counted, dollars
from agentcode_usage.web.views.agents import descendants
from agentcode_usage.web.visit import Outcome, Visit


def change(visit: Visit) -> Outcome:
    for name, perform in (("revoke", _revoke), ("budget", _set_budget), ("link", _link), ("accept", _accept)):
        if name in visit.query:
            return perform(visit, visit.query[name])
    raise InputError("say what to change: revoke, budget, link or accept")


def _revoke(visit: Visit, id: str) -> Outcome:
    visit.accept("revoke", "from")
    agents, agent = visit.host.access.agents, _agent(visit, id)
    if agent.state != "live":
        return _outcome(agent, f"{agent.name} had already ended ({agent.state}). Nothing was changed.")
    below = descendants([each for each in agents.list() if each.state == "live"])[agent.id]
    agents.revoke(agent.reference)
    others = f" and {counted(len(below), 'descendant')}" if below else ""
    return _outcome(agent, f"Revoked {agent.name}{others}.")


def _set_budget(visit: Visit, id: str) -> Outcome:
    visit.accept("budget", "usd", "from")
    agent, given = _agent(visit, id), visit.query.get("usd", "").strip()
    try:
        usd = None if given == "none" else Decimal(given)
    except InvalidOperation:
        raise InputError("usd must be an amount such as 12.50, or none to remove the budget") from None
    visit.host.access.agents.set(agent.reference, budget_usd=usd)
    budget = "no budget of its own" if usd is None else f"a budget of {dollars(usd)}"
    return _outcome(agent, f"{agent.name} now has {budget}.")


def _link(visit: Visit, id: str) -> Outcome:
    visit.accept("link", "session", "harness", "begun", "from")
    agents, agent = visit.host.access.agents, _agent(visit, id)
    session, harness = visit.query.get("session", "").strip(), visit.query.get("harness", "").strip()
    if not session:
        raise InputError("give the id of the session to link; the Sessions page lists them")
    if visit.choice("begun", ("yes", "no")) == "no":
        found = visit.host.session_to_link(session, harness=harness or agent.harness, begun=False)
    else:
        found = visit.host.session_to_link(session, harness=harness or None, begun=True)
    agents.link(agent.reference, session=found.id, harness=found.harness)
    linked = f"Linked the {found.harness} session {found.id} to {agent.name}."
    return _outcome(agent, " ".join([linked, *found.notes(agent.reference)]))


def _accept(visit: Visit, id: str) -> Outcome:
    visit.accept("accept", "from")
    gap = visit.host.history.accept_gap(id)
    return Outcome(f"Accepted: {gap}" if gap else "That gap had already been accepted.", "gaps")


def _agent(visit: Visit, id: str) -> Agent:
    """By id, since a page that has been open for a while may show an agent whose name another has by now."""
    for agent in visit.host.access.agents.by_ids([id]):
        return agent
    raise InputError("there is no agent with that id")


def _outcome(agent: Agent, message: str) -> Outcome:
    return Outcome(message, f"agent-{agent.id}")
