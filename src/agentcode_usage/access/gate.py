"""The one gate: check the grants, spend a use, record the decision, run, record the outcome."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any, Self, get_args

from agentcode_usage.access.audit import AuditEvent, AuditSink, Outcome
from agentcode_usage.access.budgets import Budgets, check_budgets
from agentcode_usage.access.chain import Chain
from agentcode_usage.access.model import Caller, Grant, Kind, new_id
from agentcode_usage.access.refusals import NO_DOMAIN, OUTAGES, SENTENCES, Reason, RefusedError, failing_closed
from agentcode_usage.access.store import GrantStore
from agentcode_usage.base.environment import Clock
from agentcode_usage.base.errors import InputError, log_kind_only
from agentcode_usage.base.models import Model
from agentcode_usage.base.threads import start_thread, to_thread


class Call(Model):
    """One use of the gate. Without a `domain`, any live grant covers it."""

    caller: Caller
    kind: Kind
    target: str | None = None
    domain: str | None = None


class Gate:
    """A host puts its own turns and tools behind this."""

    def __init__(self, keeper: Gatekeeper) -> None:
        self.policy: Callable[[Call], bool] | None = None
        """The host's own rule. It is asked before a use is spent, and any answer but `True` refuses the call."""
        self.on_error: Callable[[str, BaseException], object] = log_kind_only
        """Called with a description and the exception for each failure that is hidden from the agent."""
        self.outcome_seconds: float | None = None
        """How long a finished call waits for the record of its outcome."""
        self._keeper = keeper

    def enter(self, caller: Caller, kind: Kind, target: str | None = None, *, domain: str | None = None) -> Admission:
        """Guard the body of a `with` or `async with`. It runs only if entering raises no `RefusedError`."""
        if kind not in get_args(Kind):
            raise InputError(f"{kind!r} is no kind of call; the kinds are {', '.join(get_args(Kind))}")
        return Admission(self._keeper, Call(caller=caller, kind=kind, target=target, domain=domain))

    def check(self, caller: Caller, kind: Kind, target: str | None = None, *, domain: str | None = None) -> None:
        """Raise the `RefusedError` that entering would, but spend and record nothing."""
        self._keeper.choose(self.enter(caller, kind, target, domain=domain).call, Chain.has_uses)


class Admission:
    """What `gate.enter` returns. Once the call has been allowed, `decision` is its audit record."""

    decision: AuditEvent

    def __init__(self, keeper: Gatekeeper, call: Call) -> None:
        self._keeper = keeper
        self.call = call

    def __enter__(self) -> Self:
        self.decision = self._keeper.decide(self.call)
        return self

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        if error is None:
            self._keeper.finish(self.decision, "succeeded")
        elif isinstance(error, Exception | SystemExit):
            self._keeper.finish(self.decision, "failed", error.reason if isinstance(error, RefusedError) else None)
        else:
            self._keeper.finish(self.decision, "interrupted")

    async def __aenter__(self) -> Self:
        return await to_thread(self.__enter__)

    async def __aexit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        await to_thread(lambda: self.__exit__(None, error, None))


def refusal_fields(refusal: RefusedError) -> dict[str, Any]:
    """The fields of the audit event that records a refusal."""
    return {
        "event": "refused",
        "decision_id": new_id(),
        "reason": refusal.reason,
        "grant_id": refusal.grant_id,
        "detail": refusal.detail,
        "fail_closed": refusal.reason in OUTAGES or refusal.__cause__ is not None,
    }


class Gatekeeper:
    """Makes and records the decisions for the `Gate`, for tool calls and for changes to agents."""

    def __init__(self, store: GrantStore, sink: AuditSink, budgets: Budgets, clock: Clock) -> None:
        self.gate = Gate(self)
        self._store = store
        self._sink = sink
        self._budgets = budgets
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
                        if self.gate.policy and self.gate.policy(call) is not True:
                            raise RefusedError("host_policy_denied")
                    if call.kind == "turn":
                        check_budgets(chain, self._budgets.meter, allow_unseen=self._budgets.allow_unseen)
                    with failing_closed():
                        if pay(chain):
                            return chain
                    raise RefusedError("grant_exhausted", grant_id=grant.id)
                except RefusedError as refusal:
                    refusals.append(refusal)
        precedence = list(SENTENCES)
        unmatched = RefusedError("no_matching_grant", detail=call.domain and NO_DOMAIN)
        raise min(refusals, key=lambda refusal: precedence.index(refusal.reason), default=unmatched)

    def decide(self, call: Call, validate: Callable[[], object] = lambda: None) -> AuditEvent:
        """Spend and record, or refuse. `validate` runs once a grant covers the call, and may refuse it for free."""
        decision_id = new_id()

        def pay(chain: Chain) -> bool:
            validate()
            return not chain.limits or self._store.spend(decision_id, chain.limits)

        try:
            chain = self.choose(call, pay)
        except RefusedError as refusal:
            self.refuse(call, refusal)
            raise
        decision = self._event(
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
        self.record(self._event(call, **refusal_fields(refusal)))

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
            if self.gate.outcome_seconds is None:
                self._sink.record(event)
            else:
                start_thread(lambda: self._sink.record(event)).result(self.gate.outcome_seconds)

        self._try("an outcome could not be recorded", write)

    def report(self, what: str, error: BaseException) -> None:
        with suppress(Exception):  # a broken hook must not change a call's result
            self.gate.on_error(what, error)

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

    def _event(self, call: Call, **fields: object) -> AuditEvent:
        who = {"agent": call.caller.name, "agent_id": call.caller.id}
        what = {"kind": call.kind, "domain": call.domain, "target": call.target}
        return AuditEvent.model_validate({"at": self._clock(), **who, **what, **fields})

    def _try(self, what: str, work: Callable[[], object]) -> None:
        try:
            work()
        except Exception as error:
            self.report(what, error)
