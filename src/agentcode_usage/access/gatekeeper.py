"""The gate's decisions: check the grants, spend a use, record the decision, and record the outcome."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any

from agentcode_usage.access.audit import AuditEvent, AuditSink, Outcome
from agentcode_usage.access.budgets import Budgets
from agentcode_usage.access.chain import Chain
from agentcode_usage.access.model import Caller, Dollars, Grant, Kind, new_id
from agentcode_usage.access.refusals import NO_DOMAIN, REASONS, Reason, RefusedError, failing_closed
from agentcode_usage.access.reservations import Lease, Reserver
from agentcode_usage.access.store import GrantStore
from agentcode_usage.base.environment import Clock
from agentcode_usage.base.errors import log_kind_only
from agentcode_usage.base.models import Model
from agentcode_usage.base.threads import start_thread


class Call(Model):
    """One use of the gate. Without a `domain`, any live grant covers it."""

    caller: Caller
    kind: Kind
    target: str | None = None
    domain: str | None = None
    reserve_usd: Dollars | None = None


class GateSettings:
    """What a host can set on its `Gate`."""

    def __init__(self) -> None:
        self.policy: Callable[[Call], bool] | None = None
        """The host's own rule. It is asked before a use is spent, and any answer but `True` refuses the call."""
        self.on_error: Callable[[str, BaseException], object] = log_kind_only
        """Called with a description and the exception for each failure that is hidden from the agent."""
        self.outcome_seconds: float | None = None
        """How long a finished call waits for the record of its outcome."""


def refusal_fields(refusal: RefusedError) -> dict[str, Any]:
    """The fields of the audit event that records a refusal."""
    return {
        "event": "refused",
        "decision_id": new_id(),
        "reason": refusal.reason,
        "grant_id": refusal.grant_id,
        "detail": refusal.detail,
        "fail_closed": REASONS[refusal.reason].kind == "outage" or refusal.__cause__ is not None,
    }


class Gatekeeper:
    """Makes and records the decisions for the `Gate`, for tool calls and for changes to agents."""

    def __init__(self, store: GrantStore, sink: AuditSink, budgets: Budgets, reserver: Reserver, clock: Clock) -> None:
        self.settings = GateSettings()
        self._store = store
        self._sink = sink
        self.budgets = budgets
        self.reserver = reserver
        self._clock = clock
        self._latest: dict[str, datetime] = {}

    def chains(self, caller: Caller) -> tuple[list[Chain], list[RefusedError]]:
        """The caller's live chains, and why each of its other grants is not live."""
        live, ended = [], []
        with failing_closed():
            for grant in self._grants(caller):
                try:
                    live.append(self._live_chain(grant))
                except RefusedError as refusal:
                    if refusal.__cause__:  # an outage must not be mistaken for an ended agent
                        raise
                    ended.append(refusal)
        return live, ended

    def choose(self, call: Call, pay: Callable[[Chain], bool]) -> Chain:
        """The first of the caller's grants that covers the call and can pay for it."""
        refusals = []
        with failing_closed():
            for grant in self._grants(call.caller):
                if call.domain is not None and not (call.domain in grant.domains and call.caller.may_use(call.domain)):
                    continue
                try:
                    chain = self._live_chain(grant)
                    with failing_closed("host_policy_denied"):
                        if self.settings.policy and self.settings.policy(call) is not True:
                            raise RefusedError("host_policy_denied")
                    with failing_closed():
                        if pay(chain):
                            return chain
                    raise RefusedError("grant_exhausted", grant_id=grant.id)
                except RefusedError as refusal:
                    refusals.append(refusal)
        precedence = list(REASONS)
        unmatched = RefusedError("no_matching_grant", detail=call.domain and NO_DOMAIN)
        first = min(refusals, key=lambda refusal: precedence.index(refusal.reason), default=unmatched)
        if call.kind == "turn":
            self.budgets.add_advice(first, call.caller, call.reserve_usd)
        raise first

    def decide(self, call: Call, validate: Callable[[], object] = lambda: None) -> tuple[AuditEvent, Lease | None]:
        """Spend and record, or refuse. `validate` runs once a grant covers the call, and may refuse it for free."""
        decision_id = new_id()
        lease: Lease | None = None

        def pay(chain: Chain) -> bool:
            nonlocal lease
            validate()
            if lease:  # it was taken for an earlier grant, which had no use left
                lease.cancel()
            if call.reserve_usd:
                lease = self.reserver.take(chain, call.reserve_usd, self._try)
            elif call.kind == "turn":
                self.reserver.check(chain, None)
            return not chain.limits or self._store.spend(decision_id, chain.limits)

        try:
            return self._pay_and_record(call, decision_id, pay), lease
        except BaseException:
            if lease:
                lease.cancel()
            raise

    def _pay_and_record(self, call: Call, decision_id: str, pay: Callable[[Chain], bool]) -> AuditEvent:
        try:
            chain = self.choose(call, pay)
        except RefusedError as refusal:
            self.refuse(call, refusal)
            raise
        decision = self.event(
            call, event="allowed", decision_id=decision_id, grant_id=chain.own.id or None, consumed=bool(chain.limits)
        )
        try:
            self.record(decision)
        except BaseException:
            if decision.consumed:
                self._try("a use could not be given back", lambda: self._store.release(decision_id))
            raise
        return decision

    def refuse(self, call: Call, refusal: RefusedError) -> None:
        if refusal.__cause__:
            self.report(f"a call was refused ({refusal.reason})", refusal.__cause__)
        self.record(self.event(call, **refusal_fields(refusal)))

    def finish(self, decision: AuditEvent, outcome: Outcome, reason: Reason | None = None) -> None:
        self.record_done(decision.model_copy(update={"at": self._clock(), "event": outcome, "reason": reason}))

    def record(self, event: AuditEvent) -> None:
        """Record what is about to happen, or refuse it."""
        try:
            self._sink.record(event)
        except Exception as error:
            self.report("a decision could not be recorded", error)
            raise RefusedError("audit_unavailable") from error

    def record_done(self, event: AuditEvent) -> None:
        """Record what has happened, which a failure here cannot change."""

        def write() -> None:
            if self.settings.outcome_seconds is None:
                self._sink.record(event)
            else:
                start_thread(lambda: self._sink.record(event)).result(self.settings.outcome_seconds)

        self._try("an outcome could not be recorded", write)

    def report(self, what: str, error: BaseException) -> None:
        with suppress(Exception):  # a broken hook must not change a call's result
            self.settings.on_error(what, error)

    def _grants(self, caller: Caller) -> Sequence[Grant]:
        if caller.id is None:
            return [Grant(id="", agent_id="", domains=tuple(caller.domains or ()))]
        return self._store.grants_of(caller.id)

    def _live_chain(self, grant: Grant) -> Chain:
        chain = Chain(grant, self._store.grant, self._store.used)
        chain.check(self._now_for(grant.agent_id) if chain.expires_at else None)  # a fleet's time costs a round trip
        return chain

    def _now_for(self, agent_id: str) -> datetime:
        """The store's time, but never earlier than it was for this agent before: a clock set back revives nothing."""
        now = self._store.now()
        latest = self._latest[agent_id] = max(now, self._latest.get(agent_id, now))
        return latest

    def event(self, call: Call, **fields: object) -> AuditEvent:
        who = {"agent": call.caller.name, "agent_id": call.caller.id}
        what = {"kind": call.kind, "domain": call.domain, "target": call.target}
        return AuditEvent.model_validate({"at": self._clock(), **who, **what, **fields})

    def _try(self, what: str, work: Callable[[], object]) -> bool:
        try:
            work()
        except Exception as error:
            self.report(what, error)
            return False
        return True
