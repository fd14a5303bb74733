"""What each agent and its descendants spent, against their budgets."""

from __future__ import annotations

from decimal import Decimal
from typing import TYPE_CHECKING

from agentcode_usage.access.model import Agent
from agentcode_usage.base.results import Result
from agentcode_usage.budgets.trees import Trees
from agentcode_usage.history.reports.results import Sums

if TYPE_CHECKING:
    from agentcode_usage.access.agents import Agents
    from agentcode_usage.budgets.meter import Meter


class AgentSpending(Result):
    agent: Agent
    own: Sums
    subtree: Sums
    """With all its descendants, ended ones too."""
    remaining_usd: Decimal | None
    """The least that is left of its budget and of those above it. None where there is no budget."""
    unlinked: list[str]
    """The agents of the subtree whose spending cannot be seen, because they are linked to nothing."""
    remaining_partial: bool = False
    """Less may be left, since some spending under one of those budgets cannot be seen."""
    limited_by: str | None = None
    """`NAME#ID` of the agent whose budget has the least left."""
    overrun_usd: Decimal = Decimal(0)
    """By how much the spending under that budget exceeds it."""
    held_usd: Decimal = Decimal(0)
    """What is held of that budget for requests of unknown cost. It is not in `remaining_usd`."""
    not_yet_seen: list[str] = []
    """The sessions that are linked to agents of the subtree, and have not appeared in any log."""


def list_spending(meter: Meter, agents: Agents, under: str | None) -> list[AgentSpending]:
    """Of every agent, or of the one with that id and its descendants. Oldest first."""
    ids = None if under is None else meter.ask(lambda trees: [each.id for each in trees.tables.members.subtree(under)])
    listed = agents.by_ids(ids)
    return meter.ask(lambda trees: [_spending_of(agent, trees) for agent in listed]) if listed else []


def _spending_of(agent: Agent, trees: Trees) -> AgentSpending:
    tree, tables = trees.under(agent.id), trees.tables
    unlinked = [tables.members[note.agent].name for note in tables.notes.find(agent.id, "unlinked")]
    spending = AgentSpending(agent, tree.own, tree.subtree, None, unlinked, not_yet_seen=trees.not_yet_seen(agent.id))
    if limit := trees.tightest(agent.id, {}):
        spending.remaining_usd = max(limit.left_usd, Decimal(0))
        spending.remaining_partial = trees.may_have_less(agent.id)
        spending.limited_by = limit.top.reference
        spending.overrun_usd, spending.held_usd = limit.overrun_usd, limit.held_usd
    return spending
