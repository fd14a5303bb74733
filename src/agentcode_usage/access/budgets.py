"""Budgets in USD. What was spent is asked of a meter, since access knows nothing of the ledger."""

from decimal import Decimal
from typing import Protocol

from agentcode_usage.access.chain import Chain
from agentcode_usage.access.refusals import Reason, RefusedError, failing_closed
from agentcode_usage.base.models import Model


class Spending(Model):
    """What an agent and all its descendants, ended ones too, are seen to have spent."""

    usd: Decimal
    unlinked: bool = False
    """One of them is linked to nothing, so its spending is missing."""
    disputed: bool = False
    """A session that may be theirs counts for an agent outside the budget."""
    unpriced: bool = False
    """Some of their requests have no price."""
    unread: bool = False
    """Some of their logs could not be read."""


class SpendingMeter(Protocol):
    def __call__(self, agent_id: str, /) -> Spending:
        """Up-to-date spending of an agent that has a budget."""


class Budgets:
    def __init__(self, meter: SpendingMeter | None) -> None:
        self.meter = meter
        self.allow_unseen = False
        """Admit turns although some spending is unlinked, disputed, unpriced or unread, or there is no meter."""

    def check_turn(self, chain: Chain) -> None:
        unseen = self.check_not_spent(chain)
        if unseen and not self.allow_unseen:
            raise unseen[0]

    def check_not_spent(self, chain: Chain) -> list[RefusedError]:
        """Refuse if any budget on the chain is spent. Otherwise tell which cannot be seen in full."""
        unseen = []
        for grant in chain.grants:
            if grant.budget_usd is None:
                continue
            with failing_closed("spending_unknown"):
                spending = self.meter(grant.agent_id) if self.meter else None
            if (spending.usd if spending else 0) >= grant.budget_usd:
                raise RefusedError("budget_spent", grant_id=grant.id)
            if reason := _why_unseen(spending):
                unseen.append(RefusedError(reason, grant_id=grant.id))
        return unseen


def _why_unseen(spending: Spending | None) -> Reason | None:
    if spending and spending.unlinked:
        return "spending_unlinked"
    if spending and spending.disputed:
        return "spending_disputed"
    if spending is None or spending.unread:
        return "spending_unknown"
    return "spending_unpriced" if spending.unpriced else None
