"""A worker's agent, as `run` deals with it: its claims, its verdict and its end."""

import time
from collections.abc import Callable, Iterable
from datetime import datetime
from typing import Protocol

from msgspec import Struct

from agentcode_usage.access.agents import Agents
from agentcode_usage.access.model import Caller
from agentcode_usage.access.refusals import REASONS, RefusedError
from agentcode_usage.access.service import Access
from agentcode_usage.base.errors import InputError, StoreError
from agentcode_usage.base.text import dollars
from agentcode_usage.budgets.spending import AgentSpending
from agentcode_usage.budgets.verdict import Verdict

# These may pass by themselves: a log is half written, a store is busy, or another agent's turn is under way.
_PASSING = {"budget_reserved", *(reason for reason, explanation in REASONS.items() if explanation.kind == "outage")}
ENDED = ("no_matching_grant", "delegation_chain_invalid")


class Judge(Protocol):
    def __call__(self, agent: Caller, *, under_way: bool, scan: bool = True) -> Verdict: ...


class SpendingReader(Protocol):
    def __call__(self, *, under: str | None, scan: bool) -> list[AgentSpending]: ...


class Services(Struct, frozen=True):
    """What a run needs of its host."""

    access: Access
    verdict: Judge
    spending: SpendingReader
    scan: Callable[[], object]
    now: Callable[[], datetime]


class Stop(Struct, frozen=True):
    refusal: RefusedError
    """Its text is safe to show the worker."""
    message: str
    """For whoever started the run."""


class Account:
    def __init__(self, services: Services, agents: Agents, caller: Caller) -> None:
        """`agents` is the view of whoever started the run, whose claims obey that party's rules."""
        self.harness = str(caller.harness)
        self.reference = caller.reference
        self.now = services.now
        self.sessions: list[str] = []
        self.has_budget = False
        self._services = services
        self._agents = agents
        self._caller = caller

    def admit(self, *, scan: bool) -> None:
        """Raise the refusal of the agent's first turn, if there is one."""
        if scan or not self._services.verdict(self._caller, under_way=False, scan=False).ok:
            self._services.scan()  # where a harness keeps a growing sum, the worker pays for what it adds to this one
        verdict = self._patient_verdict(2, under_way=False, scan=False)
        if refusal := verdict.refusal:
            self._services.access.gate.record_stop(self._caller, refusal, by="run")
            if _has_spent_own_budget(verdict):  # the usual advice would change an agent that ends with this refusal
                spent = f"{dollars(verdict.spent_usd)} counts against its budget of {dollars(verdict.budget_usd)}"
                refusal.advice, refusal.command = f"Before it starts, {spent}. Give the run a larger budget.", None
            raise refusal

    def claim(self, sessions: Iterable[str], since: datetime) -> Stop | None:
        """A session is claimed again each time, since another agent may have taken it meanwhile."""
        for session in sessions:
            is_new = session not in self.sessions
            try:
                self._agents.claim(self.reference, session, since=since if is_new else None)
            except InputError as error:
                return self.check(0) or Stop(RefusedError("spending_disputed"), f"Its session is not its own: {error}")
            except (StoreError, RefusedError) as error:
                return Stop(RefusedError("usage_store_unavailable"), f"Its session could not be claimed: {error}")
            self.sessions += [session] if is_new else []
        return None

    def check(self, patience: float) -> Stop | None:
        """A refusal that may pass by itself counts only if it lasts for `patience` seconds."""
        verdict = self._patient_verdict(patience, under_way=True)
        if verdict.refusal is None or verdict.reason == "grant_exhausted":  # uses limit its tools, and not its requests
            return None
        return Stop(verdict.refusal, self._explain(verdict))

    def requests(self) -> int:
        return self._spending()[0].own.requests

    def is_unlogged(self) -> bool:
        """Whether a budget depends on requests of which none has been seen."""
        if not self.has_budget or self._services.access.budgets.allow_unseen:
            return False
        return not self._spending()[0].own.tokens

    def end(self, stop: Stop | None) -> AgentSpending:
        access = self._services.access
        if stop:
            access.gate.record_stop(self._caller, stop.refusal, by="run")
        try:
            self._services.scan()
            for each in self._spending():  # a run below this one may have been killed with the worker
                if each.agent.launched:
                    access.agents.end_claims(each.agent.reference)
        finally:
            access.agents.revoke(self.reference)
        return self._spending()[0]

    def _explain(self, verdict: Verdict) -> str:
        """The usual advice would change this agent's limits, but the agent ends with the run."""
        if _has_spent_own_budget(verdict):
            held = f", with {dollars(verdict.held_usd)} held for requests of unknown cost" if verdict.held_usd else ""
            spent = f"Its budget of {dollars(verdict.budget_usd)} is spent{held}."
            return f"{spent} To go on, resume its session in a new run."
        if verdict.reason in ENDED and (state := self._services.access.agents.get(self.reference).state) != "live":
            return f"Its agent is {state}. To go on, resume its session in a new run."
        return verdict.message if self._agents.holder else verdict.advice or verdict.message

    def _patient_verdict(self, patience: float, *, under_way: bool, scan: bool = True) -> Verdict:
        """`scan` is for the first try. Each later one reads what is new."""
        give_up = time.monotonic() + patience
        while (verdict := self._services.verdict(self._caller, under_way=under_way, scan=scan)).reason in _PASSING:
            if time.monotonic() >= give_up:
                return verdict
            time.sleep(0.2)
            scan = True
        self.has_budget = verdict.limited_by is not None
        return verdict

    def _spending(self) -> list[AgentSpending]:
        return self._services.spending(under=self._caller.id, scan=False)


def _has_spent_own_budget(verdict: Verdict) -> bool:
    return verdict.reason == "budget_spent" and verdict.limited_by == verdict.agent
