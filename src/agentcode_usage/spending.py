"""What each agent and its descendants spent, against their budgets."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from decimal import Decimal
from typing import TYPE_CHECKING

from msgspec import Struct

from agentcode_usage.access import Agent, Spending
from agentcode_usage.attribution import Owners
from agentcode_usage.history.reports.pricing import Tally
from agentcode_usage.history.reports.query import Query
from agentcode_usage.history.reports.results import Report, Sums

if TYPE_CHECKING:
    from agentcode_usage.host import Host


class AgentSpending(Struct):
    agent: Agent
    own: Sums
    subtree: Sums
    """With all its descendants, ended ones too."""
    remaining_usd: Decimal | None
    """The least that is left of its budget and of those above it. None where there is no budget."""
    unlinked: list[str]
    """The agents of the subtree whose spending cannot be seen, because they are linked to nothing."""


class Accounts:
    """All agents' spending, as the ledger has it now."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._agents = host.access.agents.list()
        self._owners = Owners(self._agents)
        self._subtrees: dict[str, list[Agent]] = defaultdict(list)
        for agent in self._agents:
            for above in self._owners.line_of(agent):
                self._subtrees[above.id].append(agent)

    def statements(self, under: str | None = None) -> list[AgentSpending]:
        """Of every agent, or of the one with that id and its descendants. Oldest first."""
        rows = {row.agent: row for row in self._report("agent").rows}
        nothing = Tally().sums(Sums)

        def subtree(agent: Agent) -> Sums:
            return (agent.id in rows and rows[agent.id].subtree) or nothing

        def remaining(agent: Agent) -> Decimal | None:
            budgets = ((each.budget_usd, subtree(each).cost_usd) for each in self._owners.line_of(agent))
            return min(
                (max(limit - (usd or 0), Decimal(0)) for limit, usd in budgets if limit is not None), default=None
            )

        return [
            AgentSpending(
                agent, rows.get(agent.id, nothing), subtree(agent), remaining(agent), self._unlinked(agent.id)
            )
            for agent in (self._agents if under is None else self._subtrees[under])
        ]

    def meter(self, agent_id: str) -> Spending:
        members = self._subtrees[agent_id]
        harnesses = {agent.harness for agent in members}
        report = self._report((), agent=[agent.id for agent in members])
        is_readable = bool(members) and harnesses <= set(self._host.plugins.implementing("usage"))
        return Spending(
            usd=report.totals.cost_usd or Decimal(0),
            unlinked=bool(self._unlinked(agent_id)),
            unpriced=report.totals.unpriced,
            unread=not is_readable or any(gap.partition(":")[0] in {*harnesses, "store"} for gap in report.gaps),
        )

    def _unlinked(self, agent_id: str) -> list[str]:
        return [agent.name for agent in self._subtrees[agent_id] if not agent.links]

    def _report(self, by: str | Sequence[str], agent: list[str] | None = None) -> Report:
        return self._host.history.report(Query(self._host.environment, by, {"agent": agent}), self._owners.ids)
