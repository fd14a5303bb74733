"""Whether an agent's next turn would be admitted: the gate's own answer, with the figures behind it."""

from __future__ import annotations

from decimal import Decimal
from typing import TYPE_CHECKING, Literal, Protocol

from agentcode_usage.access.refusals import Advice, Reason, RefusedError
from agentcode_usage.base.agent_names import reference_to
from agentcode_usage.base.errors import StoreError, describe
from agentcode_usage.base.results import Result
from agentcode_usage.budgets.trees import Trees

if TYPE_CHECKING:
    from agentcode_usage.access.model import Caller
    from agentcode_usage.access.room import Reservations
    from agentcode_usage.budgets.meter import Meter

_SHOWN_SESSIONS = 10


class Verdict(Result):
    """The figures are those of the budget that has the least left. Without a budget above the agent they are None."""

    agent: str
    """`NAME#ID`."""
    ok: bool = True
    reason: Reason | None = None
    is_uncertain: bool = False
    """It is refused because something cannot be seen or checked, and not because a limit is reached."""
    message: str = ""
    """The refusal's fixed sentence, which is safe to show an agent."""
    advice: str = ""
    """For the owner: the agent, file or model that is the cause, and what to do."""
    command: str | None = None
    """The command in `advice`, for a shell."""
    limited_by: str | None = None
    """`NAME#ID` of the agent that has the budget."""
    budget_usd: Decimal | None = None
    spent_usd: Decimal | None = None
    held_usd: Decimal | None = None
    """For requests of unknown cost."""
    reserved_usd: Decimal | None = None
    """By turns that are under way."""
    remaining_usd: Decimal | None = None
    """What is neither spent nor held. Reservations are a part of it."""
    overrun_usd: Decimal | None = None
    remaining_partial: bool = False
    """Less may be left, since some spending cannot be seen."""
    not_yet_seen: list[str] = []
    """Up to ten sessions that are linked to the agent or its descendants, and have not appeared in any log."""

    @property
    def refusal(self) -> RefusedError | None:
        return RefusedError(self.reason, advice=Advice(self.advice, self.command)) if self.reason else None


class Check(Protocol):
    def __call__(
        self, caller: Caller, kind: Literal["turn"], *, under_way: bool, scan: bool, allow_unseen: bool | None
    ) -> None: ...


def judge(
    check: Check,
    reservations: Reservations,
    meter: Meter,
    caller: Caller,
    *,
    scan: bool,
    allow_unseen: bool | None,
    under_way: bool,
) -> Verdict:
    verdict = Verdict(reference_to(caller.name, caller.id) if caller.id else caller.name)
    try:
        check(caller, "turn", scan=scan, allow_unseen=allow_unseen, under_way=under_way)
    except RefusedError as refusal:
        _refuse(verdict, refusal)
        if refusal.__cause__:  # whatever failed would be waited for again
            return verdict
    if id := caller.id:
        try:
            reserved = reservations.held(without=id if under_way else None)
            meter.ask(lambda trees: _add_figures(verdict, trees, id, reserved))
        except StoreError as error:
            verdict.advice = verdict.advice or describe(error)  # the figures are unknown, and the gate's answer stands
    return verdict


def _refuse(verdict: Verdict, refusal: RefusedError) -> None:
    verdict.ok, verdict.reason, verdict.is_uncertain = False, refusal.reason, refusal.is_uncertain
    verdict.message, verdict.advice, verdict.command = str(refusal), refusal.advice, refusal.command
    if refusal.__cause__:
        verdict.advice = f"{describe(refusal.__cause__).removesuffix('.')}. `agentcode-usage doctor` checks the setup."


def _add_figures(verdict: Verdict, trees: Trees, agent: str, reserved: dict[str, Decimal]) -> None:
    if not trees.tables.members.get(agent):
        return
    verdict.not_yet_seen = trees.not_yet_seen(agent, _SHOWN_SESSIONS)
    if tree := trees.tightest(agent, reserved):
        verdict.limited_by, verdict.budget_usd = tree.top.reference, tree.top.budget_usd
        verdict.reserved_usd = reserved.get(tree.top.id, Decimal(0))
        verdict.spent_usd, verdict.held_usd, verdict.overrun_usd = tree.spent_usd, tree.held_usd, tree.overrun_usd
        verdict.remaining_usd = max(tree.left_usd, Decimal(0))
        verdict.remaining_partial = trees.may_have_less(agent)
