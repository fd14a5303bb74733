"""Finds which limit above an agent refused its turn. The gate knows only grants, and the owner needs a name."""

from __future__ import annotations

from decimal import Decimal
from typing import TYPE_CHECKING

from agentcode_usage.access.refusals import Advice, Reason
from agentcode_usage.base.agent_names import reference_to
from agentcode_usage.budgets import advice

if TYPE_CHECKING:
    from agentcode_usage.access.service import Access
    from agentcode_usage.budgets.meter import Meter


def advise(access: Access, meter: Meter, reason: Reason, agent_id: str, wanted_usd: Decimal) -> Advice | None:
    """`wanted_usd` is what the turn would have reserved."""
    if reason == "budget_reserved":
        return _on_reservations(access, meter, agent_id, wanted_usd)
    if reason in ("grant_exhausted", "no_matching_grant", "delegation_chain_invalid"):
        return _on_grants(access, reason, agent_id)
    return None


def _on_reservations(access: Access, meter: Meter, agent_id: str, wanted_usd: Decimal) -> Advice | None:
    reserved = access.reservations.held()
    tree = meter.ask(lambda trees: trees.tightest(agent_id, reserved))
    if not tree:
        return None
    return advice.budget_reserved(tree.top, tree.left_usd, reserved.get(tree.top.id, Decimal(0)), wanted_usd)


def _on_grants(access: Access, reason: Reason, agent_id: str | None) -> Advice | None:
    """It names the topmost agent that has ended or has no uses left."""
    found = None
    while agent_id and (agents := access.agents.by_ids([agent_id])):
        agent, agent_id = agents[0], agents[0].parent_id
        if agent.state != "live":
            found = advice.ended(agent.name, agent.state)
        elif reason == "grant_exhausted" and agent.max_uses is not None and agent.uses >= agent.max_uses:
            found = advice.no_uses_left(agent.name, reference_to(agent.name, agent.id), agent.uses)
    return found
