"""What each agent and its descendants spent, against their budgets."""

from collections import defaultdict
from collections.abc import Sequence
from decimal import Decimal
from functools import cache

from msgspec.structs import replace

from agentcode_usage.access.budgets import Spending
from agentcode_usage.access.model import Agent
from agentcode_usage.base.environment import Environment
from agentcode_usage.base.results import Result
from agentcode_usage.budgets.attribution import Owners
from agentcode_usage.history.gaps import Gap
from agentcode_usage.history.reports.lineage import Attribution, Lineage
from agentcode_usage.history.reports.pricing import Tally
from agentcode_usage.history.reports.query import Query
from agentcode_usage.history.reports.reporter import Reporter
from agentcode_usage.history.reports.results import Report, Sums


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


class Accounts(Attribution):
    """All agents' spending, as the ledger has it now."""

    def __init__(
        self, environment: Environment, reporter: Reporter, agents: Sequence[Agent], readable: list[str]
    ) -> None:
        """`readable` are the harnesses whose plugin works."""
        self._environment = environment
        self._reporter = reporter
        self._agents = agents
        self._owners = Owners(self._agents)
        self._readable = readable
        self._disputed: set[str] = set()  # filled in as a report comes across the sessions
        self._subtrees: dict[str, list[Agent]] = defaultdict(list)
        for agent in self._agents:
            for above in self._owners.line_of(agent):
                self._subtrees[above.id].append(agent)

    def statements(self, under: str | None = None) -> list[AgentSpending]:
        """Of every agent, or of the one with that id and its descendants. Oldest first."""
        report, nothing = self._report("agent"), Tally().sums(Sums)
        rows = {row.agent: row for row in report.rows}
        idle = [agent for agent in self._agents if not rows.get(agent.id, nothing).tokens]
        unseen = self._unseen(idle if report.gaps else [])

        @cache
        def subtree(id: str) -> Sums:
            sums = (id in rows and rows[id].subtree) or nothing
            is_whole = id not in self._disputed and unseen.isdisjoint(member.id for member in self._subtrees[id])
            return sums if is_whole else _lower_bound(sums)

        def statement(agent: Agent) -> AgentSpending:
            own = rows.get(agent.id, nothing)
            line = self._owners.line_of(agent)
            budgets = [(each.budget_usd, subtree(each.id)) for each in line if each.budget_usd is not None]
            left = (max(limit - (spent.cost_usd or 0), Decimal(0)) for limit, spent in budgets)
            return AgentSpending(
                agent,
                own=_lower_bound(own) if agent.id in unseen else own,
                subtree=subtree(agent.id),
                remaining_usd=min(left, default=None),
                unlinked=self._unlinked(agent.id),
                remaining_partial=any(spent.partial for _, spent in budgets),
            )

        return [statement(agent) for agent in (self._agents if under is None else self._subtrees[under])]

    def meter(self, agent_id: str) -> Spending:
        members = self._subtrees[agent_id]
        report = self._report((), agent=[agent.id for agent in members])
        return Spending(
            usd=report.totals.cost_usd or Decimal(0),
            unlinked=bool(self._unlinked(agent_id)),
            disputed=agent_id in self._disputed,
            unpriced=report.totals.unpriced,
            unread=not members or any(self._is_unread(agent, report.gaps) for agent in members),
        )

    def _unseen(self, idle: list[Agent]) -> set[str]:
        """The ids of those whose rows do not show that something is missing. A gap marks only a row that exists."""
        gaps = self._report((), agent=[agent.id for agent in idle]).gaps if idle else []
        hidden = {agent.id for agent in idle if self._is_unread(agent, gaps)}
        return hidden | {agent.id for agent in self._agents if not agent.links or agent.harness not in self._readable}

    def _is_unread(self, agent: Agent, gaps: list[Gap]) -> bool:
        return agent.harness not in self._readable or any(gap.touches(agent.harness) for gap in gaps)

    def _unlinked(self, agent_id: str) -> list[str]:
        return [agent.name for agent in self._subtrees[agent_id] if not agent.links]

    def _report(self, by: str | Sequence[str], agent: list[str] | None = None) -> Report:
        query = Query(self._environment, by, {"agent": agent})
        query.with_forgotten = True
        return self._reporter.report(query, self)

    def names(self) -> list[str]:
        return [agent.id for agent in self._agents]

    def agents_of(self, lineage: Lineage) -> Sequence[str]:
        line, disputed = self._owners.ids(lineage)
        self._disputed |= disputed
        return line


def _lower_bound(sums: Sums) -> Sums:
    return replace(sums, partial=True, cost_usd=sums.cost_usd if sums.tokens or sums.cost_usd else None)
