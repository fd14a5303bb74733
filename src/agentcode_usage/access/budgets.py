"""Budgets in USD. What was spent is asked of a meter, since access knows nothing of the ledger."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from typing import TYPE_CHECKING, Any, Protocol

from agentcode_usage.access.refusals import Advice, Reason, RefusedError, failing_closed
from agentcode_usage.base.errors import InputError
from agentcode_usage.base.results import Result

if TYPE_CHECKING:
    from agentcode_usage.access.chain import Chain
    from agentcode_usage.access.model import Caller


class Spending(Result, kw_only=True):
    """What an agent and all its descendants, ended ones too, are seen to have spent."""

    usd: Decimal
    held_usd: Decimal = Decimal(0)
    """What a known number of requests of unknown cost is taken to have cost."""
    unlinked: bool = False
    """One of them is linked to nothing, and requests that are nobody's may be its own."""
    disputed: bool = False
    """A session that may be theirs counts for an agent outside the budget."""
    unpriced: bool = False
    """Some of their requests have no price."""
    unread: bool = False
    """Some of their logs could not be read."""
    advice: dict[Reason, Advice] = {}
    """For each reason to refuse that applies, what the owner can do."""
    top_is_unlinked: Advice | None = None
    """Set if the agent itself is linked to nothing, so that its own turns would not be seen."""

    def __post_init__(self) -> None:
        self.usd, self.held_usd = Decimal(str(self.usd)), Decimal(str(self.held_usd))

    def _doubts(self) -> list[Reason]:
        applies: dict[Reason, bool] = {
            "spending_unlinked": self.unlinked,
            "spending_disputed": self.disputed,
            "spending_unknown": self.unread,
            "spending_unpriced": self.unpriced,
        }
        return [reason for reason in applies if applies[reason]]


class SpendingMeter(Protocol):
    def __call__(self, agent_id: str, /) -> Spending:
        """Up-to-date spending of an agent that has a budget, or that asks for a turn under one."""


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
    adviser: Callable[[Reason, str, Decimal], Advice | None] | None = None
    """Advises on another limit than a spent budget, given the agent's id and what its turn would have reserved."""

    def check(self, chain: Chain, *, allow_unseen: bool | None = None, scan: bool = True) -> dict[str, Decimal]:
        """What is left of each budget on the chain, by its holder's id.

        It refuses if one is spent or, failing that, if some spending under one cannot be seen.
        """
        limits = [(grant, grant.budget_usd) for grant in chain.grants if grant.budget_usd is not None]
        if not limits:
            return {}
        with failing_closed("spending_unknown"):
            if scan and self.meter:
                self.catch_up(chain)
            seen = {grant.agent_id: self._read(grant.agent_id) for grant, _ in limits}
        rooms, doubts = {}, []
        for grant, limit in limits:
            spending = seen[grant.agent_id]
            rooms[grant.agent_id] = room = limit - spending.usd - spending.held_usd
            if room <= 0:
                raise RefusedError("budget_spent", grant_id=grant.id, advice=spending.advice.get("budget_spent"))
            for reason in spending._doubts():
                doubts.append(RefusedError(reason, grant_id=grant.id, advice=spending.advice.get(reason)))
        if self.allow_unseen if allow_unseen is None else allow_unseen:
            return rooms
        if doubts:
            raise doubts[0]
        with failing_closed("spending_unknown"):
            own = seen.get(chain.own.agent_id) or self._read(chain.own.agent_id)
        if own.top_is_unlinked:
            raise RefusedError("spending_unlinked", grant_id=limits[0][0].id, advice=own.top_is_unlinked)
        return rooms

    def record(self, caller: Caller, request: object) -> Decimal:
        if self.recorder is None:
            raise InputError("this host cannot record requests")
        return self.recorder(caller, request)

    def add_advice(self, refusal: RefusedError, caller: Caller, reserve_usd: Decimal | None) -> None:
        """A failure here must not change the refusal."""
        if self.adviser and caller.id and not refusal.advice:
            with suppress(Exception):
                advice = self.adviser(refusal.reason, caller.id, reserve_usd or Decimal(0))
                refusal.advice, refusal.command = advice or Advice("")

    def catch_up(self, chain: Chain) -> None:
        if self.scanner:
            self.scanner()

    def _read(self, agent_id: str) -> Spending:
        return self.meter(agent_id) if self.meter else Spending(usd=Decimal(0), unread=True)
