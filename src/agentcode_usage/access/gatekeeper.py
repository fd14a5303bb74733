"""The gate's decisions: check the grants, spend a use, record the decision, and record the outcome."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from agentcode_usage.access.audit import AuditEvent, AuditSink, Outcome
from agentcode_usage.access.budgets import Budgets
from agentcode_usage.access.chain import Chain
from agentcode_usage.access.choosing import Chooser
from agentcode_usage.access.model import Call, Caller, Grant, new_id
from agentcode_usage.access.refusals import REASONS, Reason, RefusedError
from agentcode_usage.access.reservations import Lease, Reserver
from agentcode_usage.access.store import GrantStore
from agentcode_usage.base.environment import Clock
from agentcode_usage.base.threads import start_thread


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


class Gatekeeper(Chooser):
    """Makes and records the decisions for the `Gate`, for tool calls and for changes to agents."""

    def __init__(self, store: GrantStore, sink: AuditSink, budgets: Budgets, reserver: Reserver, clock: Clock) -> None:
        super().__init__(store, budgets, reserver)
        self._uses = store
        self._sink = sink
        self.reserver = reserver
        self._clock = clock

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
            return not chain.limits or self._uses.spend(decision_id, chain.limits)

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
                self._try("a use could not be given back", lambda: self._uses.release(decision_id))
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
        return super()._grants(caller)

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
