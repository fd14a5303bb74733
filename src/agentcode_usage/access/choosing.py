"""Whether one of a caller's grants covers a call and could pay for it. Every check and every admission comes here."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Protocol

from agentcode_usage.access.budgets import Budgets
from agentcode_usage.access.chain import Chain
from agentcode_usage.access.refusals import NO_DOMAIN, REASONS, RefusedError, failing_closed
from agentcode_usage.access.room import Room
from agentcode_usage.base.errors import log_kind_only

if TYPE_CHECKING:
    from agentcode_usage.access.model import Call, Caller, Grant


class GrantReader(Protocol):
    """The methods of a `GrantStore` that change nothing."""

    def now(self) -> datetime: ...
    def grants_of(self, agent_id: str) -> Sequence[Grant]: ...
    def grant(self, grant_id: str) -> Grant | None: ...
    def used(self, grant_id: str) -> int: ...


class GateSettings:
    """What a host can set on its `Gate`."""

    def __init__(self) -> None:
        self.policy: Callable[[Call], bool] | None = None
        """The host's own rule. It is asked before a use is spent, and any answer but `True` refuses the call."""
        self.on_error: Callable[[str, BaseException], object] = log_kind_only
        """Called with a description and the exception for each failure that is hidden from the agent."""
        self.outcome_seconds: float | None = None
        """How long a finished call waits for the record of its outcome."""


class Chooser:
    def __init__(self, store: GrantReader, budgets: Budgets, room: Room) -> None:
        self.settings = GateSettings()
        self.budgets = budgets
        self._store = store
        self._room = room
        self._latest: dict[str, datetime] = {}

    def check(self, call: Call, *, under_way: bool, scan: bool, allow_unseen: bool | None) -> None:
        """Raise the refusal that the call would get, and change nothing."""

        def could_pay(chain: Chain) -> bool:
            if call.kind == "turn":
                self._room.check(chain, call.reserve_usd, under_way=under_way, scan=scan, allow_unseen=allow_unseen)
            return chain.has_uses()

        self.choose(call, could_pay)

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

    def _grants(self, caller: Caller) -> Sequence[Grant]:
        return [] if caller.id is None else self._store.grants_of(caller.id)

    def _live_chain(self, grant: Grant) -> Chain:
        chain = Chain(grant, self._store.grant, self._store.used)
        chain.check(self._now_for(grant.agent_id) if chain.expires_at else None)  # a fleet's time costs a round trip
        return chain

    def _now_for(self, agent_id: str) -> datetime:
        """The store's time, but never earlier than it was for this agent before: a clock set back revives nothing."""
        now = self._store.now()
        latest = self._latest[agent_id] = max(now, self._latest.get(agent_id, now))
        return latest
