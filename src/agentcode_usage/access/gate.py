"""The one gate: check the grants, spend a use, record the decision, run, record the outcome."""

from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from typing import Self, get_args

from agentcode_usage.access.audit import AuditEvent, AuditSink, Outcome
from agentcode_usage.access.budgets import Budgets
from agentcode_usage.access.chain import Chain
from agentcode_usage.access.model import Caller, Grant, Kind, new_id
from agentcode_usage.access.refusals import OUTAGES, SENTENCES, Reason, RefusedError, failing_closed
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
    def __init__(self, store: GrantStore, audit: AuditSink, budgets: Budgets, clock: Clock) -> None:
        self.policy: Callable[[Call], bool] | None = None
        """The host's own last word, asked before a use is spent."""
        self.on_error: Callable[[str, BaseException], object] = log_kind_only
        """Told of each failure that is kept from the agent: what failed, and the exception."""
        self.outcome_seconds: float | None = None
        """How long a finished call waits for the record of its outcome."""
        self._store = store
        self._audit = audit
        self._budgets = budgets
        self._clock = clock
        self._latest: dict[str, datetime] = {}

    def enter(self, caller: Caller, kind: Kind, target: str | None = None, *, domain: str | None = None) -> "Passage":
        """Guard the body of a `with` or `async with`. It runs only if entering raises no `RefusedError`."""
        if kind not in get_args(Kind):
            raise InputError(f"{kind!r} is no kind of call; the kinds are {', '.join(get_args(Kind))}")
        return Passage(self, Call(caller=caller, kind=kind, target=target, domain=domain))

    def check(self, caller: Caller, kind: Kind, target: str | None = None, *, domain: str | None = None) -> None:
        """Raise the `RefusedError` that entering would, but spend and record nothing."""
        self._choose(self.enter(caller, kind, target, domain=domain).call, self._has_uses)

    def live_chains(self, caller: Caller) -> list[Chain]:
        chains = []
        with failing_closed():
            for grant in self._grants(caller):
                try:
                    chains.append(self._live_chain(grant))
                except RefusedError as refusal:
                    if refusal.__cause__:  # an outage, which must not pass for an ended agent
                        raise
        return chains

    def usable_domains(self, caller: Caller) -> set[str]:
        with failing_closed():
            usable = [chain for chain in self.live_chains(caller) if self._has_uses(chain)]
        return {domain for chain in usable for domain in chain.own.domains if caller.may_use(domain)}

    def decide(self, call: Call, validate: Callable[[], object] = lambda: None) -> AuditEvent:
        """Spend and record, or refuse. `validate` runs once a grant covers the call, and may refuse it for free."""
        decision_id = new_id()

        def pay(chain: Chain) -> bool:
            validate()
            return not chain.limits or self._store.spend(decision_id, chain.limits)

        try:
            chain = self._choose(call, pay)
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
        self.record(
            self._event(
                call,
                event="refused",
                decision_id=new_id(),
                reason=refusal.reason,
                grant_id=refusal.grant_id,
                detail=refusal.detail,
                fail_closed=refusal.reason in OUTAGES or refusal.__cause__ is not None,
            )
        )

    def finish(self, decision: AuditEvent, outcome: Outcome, reason: Reason | None = None) -> None:
        self.record_done(decision.model_copy(update={"at": self._clock(), "event": outcome, "reason": reason}))

    def record(self, event: AuditEvent) -> None:
        """Record what is about to happen, or refuse it."""
        try:
            self._audit.record(event)
        except Exception as error:
            self.report("a decision could not be recorded", error)
            raise RefusedError("audit_unavailable") from error

    def record_done(self, event: AuditEvent) -> None:
        """Record what has happened, which a failure here cannot change."""

        def write() -> None:
            if self.outcome_seconds is None:
                self._audit.record(event)
            else:
                start_thread(lambda: self._audit.record(event)).result(self.outcome_seconds)

        self._try("an outcome could not be recorded", write)

    def report(self, what: str, error: BaseException) -> None:
        with suppress(Exception):  # a broken hook must not change a call's result
            self.on_error(what, error)

    def _choose(self, call: Call, pay: Callable[[Chain], bool]) -> Chain:
        """The first of the caller's grants that covers the call and can pay for it."""
        refusals = []
        with failing_closed():
            for grant in self._grants(call.caller):
                if call.domain is not None and not (call.domain in grant.domains and call.caller.may_use(call.domain)):
                    continue
                try:
                    chain = self._live_chain(grant)
                    self._check_host_rules(call, chain)
                    with failing_closed():
                        if pay(chain):
                            return chain
                    raise RefusedError("grant_exhausted", grant_id=grant.id)
                except RefusedError as refusal:
                    refusals.append(refusal)
        precedence = list(SENTENCES)
        raise min([*refusals, RefusedError("no_matching_grant")], key=lambda refusal: precedence.index(refusal.reason))

    def _check_host_rules(self, call: Call, chain: Chain) -> None:
        if self.policy:
            with failing_closed("host_policy_denied"):
                if self.policy(call) is not True:  # so that an `async` policy, or one that forgets to answer, refuses
                    raise RefusedError("host_policy_denied")
        if call.kind == "turn":
            self._budgets.check_turn(chain)

    def _grants(self, caller: Caller) -> list[Grant]:
        if caller.id is None:
            return [Grant(id="", agent_id="", domains=tuple(caller.domains or ()))]
        return list(self._store.grants_of(caller.id))

    def _live_chain(self, grant: Grant) -> Chain:
        chain = Chain.load(grant, self._store)
        chain.check(lambda: self._now_for(grant.agent_id))
        return chain

    def _now_for(self, agent_id: str) -> datetime:
        """The store's time, but never earlier than it was for this agent before: a clock set back revives nothing."""
        now = self._store.now()
        latest = self._latest[agent_id] = max(now, self._latest.get(agent_id, now))
        return latest

    def _has_uses(self, chain: Chain) -> bool:
        left = chain.uses_left(self._store)
        return left is None or left > 0

    def _event(self, call: Call, **fields: object) -> AuditEvent:
        who = {"agent": call.caller.name, "agent_id": call.caller.id}
        what = {"kind": call.kind, "domain": call.domain, "target": call.target}
        return AuditEvent.model_validate({"at": self._clock(), **who, **what, **fields})

    def _try(self, what: str, work: Callable[[], object]) -> None:
        try:
            work()
        except Exception as error:
            self.report(what, error)


class Passage:
    """One call on its way through the gate. `decision` is its audit record, once it has been let in."""

    decision: AuditEvent

    def __init__(self, gate: Gate, call: Call) -> None:
        self._gate = gate
        self.call = call

    def __enter__(self) -> Self:
        self.decision = self._gate.decide(self.call)
        return self

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        if error is None:
            self._gate.finish(self.decision, "succeeded")
        elif isinstance(error, Exception | SystemExit):
            self._gate.finish(self.decision, "failed", error.reason if isinstance(error, RefusedError) else None)
        else:
            self._gate.finish(self.decision, "interrupted")

    async def __aenter__(self) -> Self:
        return await to_thread(self.__enter__)

    async def __aexit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        await to_thread(lambda: self.__exit__(None, error, None))
