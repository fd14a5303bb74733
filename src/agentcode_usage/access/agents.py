"""Adding, listing, linking and revoking agents, as the owner or as the holder of a token."""

from __future__ import annotations

import hashlib
import os
import secrets
from collections.abc import Collection, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any

from pydantic import ValidationError

from agentcode_usage.access.audit import AuditEvent
from agentcode_usage.access.budgets import Budgets, check_budgets
from agentcode_usage.access.chain import Chain
from agentcode_usage.access.domains import Domains, check_name
from agentcode_usage.access.gate import Gatekeeper, refusal_fields
from agentcode_usage.access.links import check_link, links_by_agent
from agentcode_usage.access.model import Agent, AgentRecord, Caller, Grant, Link, NewAgent
from agentcode_usage.access.refusals import RefusedError, failing_closed
from agentcode_usage.access.store import AccessStore
from agentcode_usage.base.environment import Environment
from agentcode_usage.base.errors import InputError

_NO_HOLDER = "the token is empty or unknown, or its agent has ended"


@dataclass(frozen=True)
class Agents:
    """The owner's view of all agents or, from `acting_as`, an agent's view of its descendants."""

    _store: AccessStore
    _keeper: Gatekeeper
    _domains: Domains
    _budgets: Budgets
    _environment: Environment
    holder: Caller | None = None

    def acting_as(self, token: str) -> Agents:
        """The view of the agent that holds this token. It is an `InputError` unless that agent is live."""
        with failing_closed():
            agent = self._store.holder(_hash(token))
        if agent is None:
            raise InputError(_NO_HOLDER)
        self._live_chain(agent.caller, _NO_HOLDER, "use its token")
        return replace(self, holder=agent.caller)

    def add(
        self,
        name: str,
        *,
        harness: str,
        parent: str | None = None,
        domains: Iterable[str] | None = None,
        confirm: Collection[str] = (),
        max_uses: int | None = None,
        expires: timedelta | datetime | None = None,
        budget_usd: Decimal | float | str | None = None,
        depth: int | None = None,
        directory: str | os.PathLike[str] | None = None,
    ) -> NewAgent:
        """Add an agent with the `domains` that the clamp leaves it; without a list, with its defaults."""
        check_name(name, "an agent")
        check_name(harness, "a harness")
        above = self._parent_chain(parent, f"add {name}")
        clamped = self._domains.clamp(
            harness, domains, parent_holds=above.own.domains if above else None, confirmed=confirm, agent=name
        )
        now = self._store.now()
        agent = AgentRecord(
            name=name,
            harness=harness,
            parent_id=above.own.agent_id if above else None,
            created_at=now,
            dropped=tuple(clamped.dropped),
        )
        grant = _checked_grant(
            now,
            agent_id=agent.id,
            parent_id=above.own.id if above else None,
            domains=clamped.granted,
            max_uses=max_uses,
            expires_at=now + expires if isinstance(expires, timedelta) else expires,
            budget_usd=budget_usd,
            depth=depth,
        )
        link = None if directory is None else self._new_link(agent, None, directory)
        if link and self.holder and above:
            self._check_link(self.holder, link, above, now, f"add {name}")

        taken = InputError(f"there is a live agent named {name!r}; revoke it first, or choose another name")
        namesakes = self._store.agents(name)
        if namesakes and self._keeper.chains(namesakes[-1].caller)[0]:
            raise taken
        self._keeper.record(
            self._event(agent, event="added", grant_id=grant.id, granted=grant.domains, dropped=agent.dropped)
        )
        token = f"acu_{secrets.token_urlsafe(32)}"
        if link:  # first, so that a failure cannot leave a live agent whose token nobody got
            self._save_link(agent, link)
        with self._writing():
            if namesakes:  # if it has only expired, a clock that is set back must not revive it beside the new one
                self._store.revoke(namesakes[-1].id)
            if self._store.add(agent, grant, _hash(token), len(namesakes)):
                return NewAgent(name=name, token=token, caller=agent.caller, **dict(clamped))
        raise taken

    def list(self) -> Sequence[Agent]:
        """Oldest first, ended ones included."""
        self._check_holder()
        return [agent for agent, chain in self._all() if self._reaches(chain)]

    def get(self, name: str) -> Agent:
        """The latest agent of this name, which is the live one if any is."""
        self._check_holder()
        for record in reversed(self._store.agents(check_name(name, "an agent"))):
            chain = self._chain(record)
            if self._reaches(chain):
                return chain.describe(record, links_by_agent(self._store.links())[record.id], self._store.now())
        raise InputError(f"there is no agent named {name!r}{' under this one' if self.holder else ''}")

    def revoke(self, name: str) -> None:
        """End an agent and all its descendants, from their next call. Nothing is refunded."""
        agent = self.get(name)
        with self._writing():
            self._store.revoke(agent.id)
        self._keeper.record_done(self._event(agent, event="revoked"))

    def link(self, name: str, *, session: str | None = None, directory: str | os.PathLike[str] | None = None) -> Link:
        """Count a session of the agent's harness, or those begun in a directory, as this agent's spending."""
        if (session is None) == (directory is None):
            raise InputError("link either a session or a directory")
        agent = self.get(name)
        link = self._new_link(agent, session, directory)
        if self.holder:
            self._check_link(self.holder, link, self._chain(agent), agent.created_at, f"link {name}")
        self._save_link(agent, link)
        return link

    def _chain(self, agent: AgentRecord) -> Chain:
        return Chain(self._store.grants_of(agent.id)[0], self._store.grant, self._store.used)

    def _all(self) -> Sequence[tuple[Agent, Chain]]:
        """Every budget check lists all agents, and the store may be across a network, so each table is read once."""
        records = self._store.agents()  # first, so that each has its grant in what is read next
        if not records:
            return []
        now, stored, links = self._store.now(), self._store.all_grants(), links_by_agent(self._store.links())
        grants, used = {grant.id: grant for grant, _ in stored}, {grant.id: uses for grant, uses in stored}
        first = {grant.agent_id: grant for grant, _ in reversed(stored)}
        chains = [(record, Chain(first[record.id], grants.get, used.__getitem__)) for record in records]
        return [(chain.describe(record, links[record.id], now), chain) for record, chain in chains]

    def _parent_chain(self, name: str | None, attempt: str) -> Chain | None:
        if self.holder and name not in (None, self.holder.name):
            raise InputError("only the owner can name a parent: an agent's children are its own")
        parent = self.holder or (None if name is None else self.get(name).caller)
        if parent is None:
            return None
        chain = self._live_chain(parent, _NO_HOLDER if self.holder else f"the agent {name!r} has ended", attempt)
        try:
            if not chain.allows_children:
                raise RefusedError("depth_exceeded")
            check_budgets(chain, self._budgets.meter, allow_unseen=True)
        except RefusedError as refusal:
            self._record_refusal(parent, attempt, refusal)
            raise
        return chain

    def _check_holder(self) -> None:
        """The grants are read each time, so that a view that outlives its agent can do nothing."""
        if self.holder:
            self._live_chain(self.holder, _NO_HOLDER, "use its token")

    def _live_chain(self, caller: Caller, otherwise: str, attempt: str) -> Chain:
        live, ended = self._keeper.chains(caller)
        if live:
            return live[0]
        self._record_refusal(caller, attempt, ended[0] if ended else RefusedError("no_matching_grant"))
        raise InputError(otherwise)

    def _check_link(self, holder: Caller, link: Link, chain: Chain, created_at: datetime, attempt: str) -> None:
        try:
            check_link(link, chain, created_at, self._all(), self._environment.platform)
        except InputError as error:  # its text is fixed
            self._keeper.record_done(self._event(holder, event="refused", target=attempt, detail=str(error)))
            raise

    def _record_refusal(self, caller: Caller, attempt: str, refusal: RefusedError) -> None:
        self._keeper.record_done(self._event(caller, target=attempt, **refusal_fields(refusal)))

    def _reaches(self, chain: Chain) -> bool:
        return self.holder is None or self.holder.id in chain.agent_ids[1:]

    def _new_link(self, agent: AgentRecord, session: str | None, directory: str | os.PathLike[str] | None) -> Link:
        given = os.fspath(directory) if directory is not None else session or ""
        if not given.strip() or not given.isprintable() or len(given) > 4096:
            raise InputError("a session id or directory must be 1 to 4096 printable characters")
        return Link(
            agent_id=agent.id,
            harness=agent.harness,
            session=session and session.strip(),
            directory=None if directory is None else self._environment.expand(directory).resolve(),
            made_at=self._store.now(),
            made_by=self.holder.id if self.holder else None,
        )

    def _save_link(self, agent: AgentRecord, link: Link) -> None:
        with self._writing():
            self._store.link(link)
        self._keeper.record_done(self._event(agent, event="linked", target=link.session or str(link.directory)))

    def _writing(self) -> AbstractContextManager[None]:
        """The owner learns why the store failed. An agent gets a fixed sentence, without the store's path."""
        return failing_closed() if self.holder else nullcontext()

    def _event(self, agent: AgentRecord | Caller, **fields: Any) -> AuditEvent:
        by = self.holder.name if self.holder else None
        return AuditEvent(at=self._environment.now(), agent=agent.name, agent_id=agent.id, by=by, **fields)


def _hash(token: str) -> str:
    return hashlib.sha256(token.strip().encode(errors="replace")).hexdigest()


def _checked_grant(now: datetime, **fields: Any) -> Grant:
    try:
        grant = Grant(**fields)
    except ValidationError as error:
        problem = error.errors()[0]
        raise InputError(f"{problem['loc'][0]}: {problem['msg']}") from None
    if grant.expires_at and grant.expires_at <= now:
        raise InputError("the expiry must lie in the future")
    return grant
