"""Budgets in USD. What was spent is asked of a meter, since access knows nothing of the ledger."""

from dataclasses import dataclass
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


@dataclass
class Budgets:
    """How this host checks budgets."""

    meter: SpendingMeter | None
    allow_unseen: bool = False
    """Admit turns although some spending is unlinked, disputed, unpriced or unread, or there is no meter."""


def check_budgets(chain: Chain, meter: SpendingMeter | None, *, allow_unseen: bool) -> None:
    """Refuse if a budget on the chain is spent or, failing that, if some spending under one cannot be seen."""
    unseen = []
    for grant in chain.grants:
        if grant.budget_usd is None:
            continue
        with failing_closed("spending_unknown"):
            spending = meter(grant.agent_id) if meter else Spending(usd=Decimal(0), unread=True)
        if spending.usd >= grant.budget_usd:
            raise RefusedError("budget_spent", grant_id=grant.id)
        reasons: dict[Reason, bool] = {
            "spending_unlinked": spending.unlinked,
            "spending_disputed": spending.disputed,
            "spending_unknown": spending.unread,
            "spending_unpriced": spending.unpriced,
        }
        unseen += [RefusedError(reason, grant_id=grant.id) for reason, applies in reasons.items() if applies]
    if unseen and not allow_unseen:
        raise unseen[0]
