"""Who is acting on agents, the owner or the holder of a token, and what that party may reach and do."""

from __future__ import annotations

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from typing import Any

from agentcode_usage.access.audit import AuditEvent
from agentcode_usage.access.budgets import Budgets
from agentcode_usage.access.chain import Chain
from agentcode_usage.access.gatekeeper import Gatekeeper, refusal_fields
from agentcode_usage.access.links import check_directory, check_session, linked_outside_budgets
from agentcode_usage.access.model import Agent, AgentRecord, Caller, Claim, Link
from agentcode_usage.access.names import split_reference
from agentcode_usage.access.refusals import RefusedError
from agentcode_usage.access.roster import Roster
from agentcode_usage.base.environment import Environment
from agentcode_usage.base.errors import InputError

NO_HOLDER = "the token is empty or unknown, or its agent has ended"


@dataclass(frozen=True)
class Actor:
    holder: Caller | None
    """None for the owner."""
    _roster: Roster
    _keeper: Gatekeeper
    _budgets: Budgets
    _environment: Environment

    def find(self, reference: str, *, or_self: bool = False) -> tuple[Agent, Chain]:
        self.check_holder()
        name, id_prefix = split_reference(reference)
        named = self._roster.named(name, id_prefix)
        reached = (each for each in named if self.reaches(each[1]) or (or_self and self.is_holder(each[0].reference)))
        found = tuple(islice(reached, 2 if id_prefix else 1))
        if len(found) > 1:
            raise InputError(f"several agents fit {reference!r}; give more of the id, as `agent list --json` shows it")
        if not found:
            where = " under this one" if self.holder else ""
            raise InputError(f"there is no agent named {reference!r}{where}; `agentcode-usage agent list` shows them")
        return found[0]

    def is_holder(self, reference: str) -> bool:
        name, id_prefix = split_reference(reference)
        return self.holder is not None and self.holder.reference.startswith(f"{name}#{id_prefix}")

    def require_owner(self, attempt: str) -> None:
        if self.holder:
            raise InputError(f"only the owner can {attempt}")

    def parent_chain(self, name: str | None, attempt: str) -> Chain | None:
        if self.holder and name is not None and not self.is_holder(name):
            raise InputError("only the owner can name a parent: an agent's children are its own")
        parent = self.holder or (None if name is None else self.find(name)[0].caller)
        if parent is None:
            return None
        chain = self.live_chain(parent, NO_HOLDER if self.holder else f"the agent {name!r} has ended", attempt)
        try:
            if not chain.allows_children:
                raise RefusedError("depth_exceeded")
            self._budgets.check(chain, allow_unseen=True)
        except RefusedError as refusal:
            self._record_refusal(parent, attempt, refusal)
            raise
        return chain

    def check_holder(self) -> None:
        """The grants are read each time, so that a view that outlives its agent can do nothing."""
        if self.holder:
            self.live_chain(self.holder, NO_HOLDER, "use its token")

    def live_chain(self, caller: Caller, otherwise: str, attempt: str) -> Chain:
        live, ended = self._keeper.chains(caller)
        if live:
            return live[0]
        self._record_refusal(caller, attempt, ended[0] if ended else RefusedError("no_matching_grant"))
        raise InputError(otherwise)

    def check_move(self, new: Link | Claim, chain: Chain, created_at: datetime, attempt: str) -> None:
        """Refuse a token's link or claim that takes spending from where it has to count."""
        if not self.holder:
            return
        try:
            if isinstance(new, Link) and new.directory:
                check_directory(new, chain, created_at, self._roster.live_since(created_at), self._environment.platform)
            else:
                since = new.since if isinstance(new, Claim) else None
                check_session(new, chain, self._roster.holding(new.harness, new.session or "", since))
        except InputError as error:  # its text is fixed
            self._keeper.record_done(self.event(self.holder, event="refused", target=attempt, detail=str(error)))
            raise

    def check_claim_counts(self, claim: Claim, agent: Agent, chain: Chain) -> None:
        """A link beats a claim, so a worker that resumed another agent's linked session would never meet its budget."""
        if not chain.budgets:
            return
        other = linked_outside_budgets(claim, chain, self._roster.holding(claim.harness, claim.session, claim.since))
        if other is None:
            return
        fact = "the session is linked to another agent, so its requests would not count against this agent's budget"
        self._keeper.record_done(self.event(agent, event="refused", target=f"claim for {agent.name}", detail=fact))
        if self.holder:
            raise InputError(f"{fact}; start a new session, or ask the owner to move this one")
        raise InputError(
            f"{fact}; start a new session, or take all of this one from {other.reference} by giving "
            f"`--session {shlex.quote(claim.session)}` to `agent link` or `run`"
        )

    def _record_refusal(self, caller: Caller, attempt: str, refusal: RefusedError) -> None:
        self._keeper.record_done(self.event(caller, target=attempt, **refusal_fields(refusal)))

    def reaches(self, chain: Chain) -> bool:
        return self.holder is None or self.holder.id in chain.agent_ids[1:]

    @contextmanager
    def writing(self) -> Iterator[None]:
        """The owner learns why the store failed. An agent gets a fixed sentence, without the store's path."""
        try:
            yield
        except Exception as error:
            if self.holder and not isinstance(error, InputError | RefusedError):
                raise RefusedError("usage_store_unavailable") from error
            raise

    def event(self, agent: AgentRecord | Caller, **fields: Any) -> AuditEvent:
        by = self.holder.name if self.holder else None
        return AuditEvent(at=self._environment.now(), agent=agent.name, agent_id=agent.id, by=by, **fields)
