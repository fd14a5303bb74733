"""Budgets in USD. What was spent is asked of a meter, since access knows nothing of the ledger."""

from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Protocol

from agentcode_usage.access.chain import Chain
from agentcode_usage.access.model import Caller
from agentcode_usage.access.refusals import Reason, RefusedError, failing_closed
from agentcode_usage.base.errors import InputError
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
    recorder: Callable[[Caller, Any], Decimal] | None = None
    """Stores a request as the caller's, and returns what it added to the spending."""
    scanner: Callable[[], object] | None = None
    """Stores what is new in the logs."""

    def check(self, chain: Chain, *, allow_unseen: bool | None = None, scan: bool = True) -> dict[str, Decimal]:
        """What is left of each budget on the chain, by its holder's id.

        It refuses if one is spent or, failing that, if some spending under one cannot be seen.
        """
        rooms, unseen = {}, []
        for grant in chain.grants:
            if grant.budget_usd is None:
                continue
            with failing_closed("spending_unknown"):
                spending = self.meter(grant.agent_id) if self.meter else Spending(usd=Decimal(0), unread=True)
            if spending.usd >= grant.budget_usd:
                raise RefusedError("budget_spent", grant_id=grant.id)
            rooms[grant.agent_id] = grant.budget_usd - spending.usd
            reasons: dict[Reason, bool] = {
                "spending_unlinked": spending.unlinked,
                "spending_disputed": spending.disputed,
                "spending_unknown": spending.unread,
                "spending_unpriced": spending.unpriced,
            }
            unseen += [RefusedError(reason, grant_id=grant.id) for reason, applies in reasons.items() if applies]
        if unseen and not (self.allow_unseen if allow_unseen is None else allow_unseen):
            raise unseen[0]
        return rooms

    def record(self, caller: Caller, request: object) -> Decimal:
        if self.recorder is None:
            raise InputError("this host cannot record requests")
        return self.recorder(caller, request)

    def catch_up(self, chain: Chain) -> None:
        if self.scanner:
            self.scanner()
