"""What is known of the spending under each agent. Every check and every figure of a budget comes from here."""

from collections.abc import Mapping, Sequence
from decimal import Decimal
from functools import cache

from msgspec import Struct
from msgspec.structs import replace

from agentcode_usage.access.budgets import Spending
from agentcode_usage.access.refusals import Advice, Reason
from agentcode_usage.budgets import advice
from agentcode_usage.budgets.agents import Member
from agentcode_usage.budgets.doubts import Doubt, Doubts, Readers
from agentcode_usage.budgets.index.accounts import Account
from agentcode_usage.budgets.index.tables import Tables
from agentcode_usage.history.ledger.schema import StoredGap
from agentcode_usage.history.reports.pricing import Tally, usd
from agentcode_usage.history.reports.results import Sums

LEAST_HELD_USD = Decimal("0.05")
"""What is held for a request of unknown cost, unless the tree has made a costlier one."""


class Tree(Struct):
    """An agent with all its descendants, ended ones too."""

    top: Member
    account: Account
    doubts: list[Doubt]
    has_unlinked: bool

    @property
    def spent_usd(self) -> Decimal:
        return usd(self.account.subtree.recorded + self.account.subtree.estimated)

    @property
    def held_usd(self) -> Decimal:
        requests = self.account.subtree.uncounted + sum(doubt.requests or 0 for doubt in self.doubts)
        return requests * max(usd(self.account.costliest), LEAST_HELD_USD) if requests else Decimal(0)

    @property
    def left_usd(self) -> Decimal:
        """Of the budget, which the top agent must have. It is below zero after an overrun."""
        return (self.top.budget_usd or 0) - self.spent_usd - self.held_usd

    @property
    def overrun_usd(self) -> Decimal:
        return Decimal(0) if self.top.budget_usd is None else max(self.spent_usd - self.top.budget_usd, Decimal(0))

    @property
    def own(self) -> Sums:
        is_hidden = any(doubt.is_own for doubt in self.doubts)
        return _sums(self.account.own, is_hidden or (self.top.is_unlinked and not self.top.spends_nothing_else))

    @property
    def subtree(self) -> Sums:
        return _sums(self.account.subtree, bool(self.doubts) or self.has_unlinked)

    def spending(self) -> Spending:
        """As the gate takes it."""
        top, spent, held = self.top, self.spent_usd, self.held_usd
        found: dict[Reason, Advice] = {each.reason: each.advice for each in self.doubts[::-1] if each.requests is None}
        if top.budget_usd is not None and self.left_usd <= 0:
            found["budget_spent"] = advice.budget_spent(top, top.budget_usd, spent, held)
        return Spending(
            usd=spent,
            held_usd=held,
            unlinked="spending_unlinked" in found,
            disputed="spending_disputed" in found,
            unpriced="spending_unpriced" in found,
            unread="spending_unknown" in found,
            advice=found,
            top_is_unlinked=advice.unlinked(top) if top.is_unlinked else None,
        )


class Trees:
    """Valid for as long as its tables are."""

    def __init__(self, tables: Tables, gaps: Sequence[StoredGap], readers: Readers) -> None:
        self.tables = tables
        self._doubts = Doubts(tables, gaps, readers)
        self.under = cache(self._load)

    def _budgets_over(self, agent: str) -> list[Tree]:
        """The trees that have a budget and hold this agent, the innermost first."""
        members = self.tables.members
        return [self.under(id) for id in members[agent].line if members[id].budget_usd is not None]

    def tightest(self, agent: str, reserved: Mapping[str, Decimal]) -> Tree | None:
        """Of those, the one with the least that is neither spent, held nor reserved."""
        return min(
            self._budgets_over(agent), key=lambda tree: tree.left_usd - reserved.get(tree.top.id, 0), default=None
        )

    def may_have_less(self, agent: str) -> bool:
        """Whether some spending under one of those cannot be seen."""
        return any(tree.subtree.partial for tree in self._budgets_over(agent))

    def not_yet_seen(self, agent: str, limit: int = -1) -> list[str]:
        """The sessions that are linked to the agent or its descendants, and that the ledger lacks."""
        return [note.subject for note in self.tables.notes.find(agent, "not_yet_seen", limit)]

    def _load(self, agent: str) -> Tree:
        top, has_unlinked = self.tables.members[agent], bool(self.tables.notes.find(agent, "unlinked", limit=1))
        return Tree(top, self.tables.accounts.get(agent), self._doubts.of(top), has_unlinked)


def _sums(tally: Tally, is_lower_bound: bool) -> Sums:
    """Where nothing was seen and something may be hidden, the cost is unknown and not zero."""
    sums = tally.sums(Sums, is_lower_bound)
    return replace(sums, cost_usd=None) if is_lower_bound and not (sums.tokens or sums.cost_usd) else sums
