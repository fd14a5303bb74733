"""Adding, listing, linking, changing and revoking agents, as the owner or as the holder of a token."""

from __future__ import annotations

import os
import secrets
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from decimal import Decimal
from functools import cached_property
from typing import Any, TypedDict, Unpack

from agentcode_usage.access.actor import NO_HOLDER, Actor
from agentcode_usage.access.budgets import Budgets
from agentcode_usage.access.domains import Domains
from agentcode_usage.access.gatekeeper import Gatekeeper
from agentcode_usage.access.link_maker import LinkMaker, ThisMachine
from agentcode_usage.access.model import Agent, AgentRecord, Caller, Changes, Claim, Grant, Link, NewAgent, checked
from agentcode_usage.access.names import check_name, hash_token
from agentcode_usage.access.refusals import failing_closed
from agentcode_usage.access.roster import Roster
from agentcode_usage.access.store import AccessStore, require_budget_store
from agentcode_usage.base.environment import Environment
from agentcode_usage.base.errors import InputError
from agentcode_usage.base.labels import check_labels, clean_labels
from agentcode_usage.base.times import MILLISECOND


class Limits(TypedDict, total=False):
    """What `Agents.set` can change. One that is left out stays, and None removes it."""

    budget_usd: Decimal | float | str | None
    max_uses: int | None
    expires: timedelta | datetime | None


@dataclass(frozen=True)
class Agents:
    """The owner's view of all agents or, from `acting_as`, an agent's view of its descendants.

    Where a method takes an existing agent's name, `NAME#ID` picks one of those that have had it.
    """

    _store: AccessStore
    _keeper: Gatekeeper
    _domains: Domains
    _budgets: Budgets
    _environment: Environment
    _machine: ThisMachine
    holder: Caller | None = None

    def acting_as(self, token: str) -> Agents:
        """The view of the agent that holds this token. It is an `InputError` unless that agent is live."""
        with failing_closed():
            agent = self._store.holder(hash_token(token))
        if agent is None:
            raise InputError(NO_HOLDER)
        self._actor.live_chain(agent.caller, NO_HOLDER, "use its token")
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
        session: str | None = None,
        machine: str | None = None,
        in_process: bool = False,
        launched: bool = False,
        labels: Mapping[str, str | None] | None = None,
    ) -> NewAgent:
        """Add an agent with the `domains` that the clamp leaves it; without a list, with its defaults."""
        check_name(name, "an agent")
        check_name(harness, "a harness")
        if in_process or launched:
            require_budget_store(self._store, "`in_process` agents" if in_process else "`run`")
        if machine is not None and directory is None and session is None:
            raise InputError("a machine says where a link holds, so give a directory or a session with it")
        above = self._actor.parent_chain(parent, f"add {name}")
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
            in_process=in_process,
            launched=launched,
            has_plugin=self._machine.can_read(harness),
            labels=clean_labels(check_labels(labels or {})),
        )
        grant = _checked_grant(
            now,
            agent_id=agent.id,
            parent_id=above.own.id if above else None,
            domains=clamped.granted,
            max_uses=max_uses,
            expires_at=expires,
            budget_usd=budget_usd,
            depth=depth,
        )
        folder_link = None if directory is None else self._maker.link(agent, machine, directory=directory)
        session_link = None if session is None else self._maker.link(agent, machine, session=session)
        if above:
            for link in filter(None, (folder_link, session_link)):
                self._actor.check_move(link, above, now, f"add {name}")

        taken = InputError(f"there is a live agent named {name!r}; revoke it first, or choose another name")
        former, namesakes = self._roster.latest(name)
        if former and self._keeper.chains(former.caller)[0]:
            raise taken
        self._keeper.record(
            self._actor.event(agent, event="added", grant_id=grant.id, granted=grant.domains, dropped=agent.dropped)
        )
        token = f"acu_{secrets.token_urlsafe(32)}"
        if folder_link:  # first, so that a failure cannot leave a live agent whose token nobody got
            self._save_link(agent, folder_link)
        with self._actor.writing():
            if former:  # if it has only expired, a clock that is set back must not revive it beside the new one
                self._store.revoke(former.id)
            if not self._store.add(agent, grant, hash_token(token), namesakes):
                raise taken
            if session_link:  # last, so that an agent that was never added takes nobody's session
                try:
                    self._save_link(agent, session_link)
                except BaseException:
                    self._store.revoke(agent.id)
                    raise
        return NewAgent(name=name, token=token, caller=agent.caller, **dict(clamped))

    def list(self) -> Sequence[Agent]:
        """Oldest first, ended ones included."""
        return self.by_ids(None)

    def by_ids(self, ids: Collection[str] | None) -> Sequence[Agent]:
        """Those of these agents that exist, oldest first, without reading the others."""
        self._actor.check_holder()
        return [agent for agent, chain in self._roster.load(ids) if self._actor.reaches(chain)]

    def changes(self, cursor: str | None = None) -> Changes:
        """The agents that were added or changed since `cursor`, for keeping a copy. Uses and expiry are no change."""
        self._actor.require_owner("follow the changes to all agents")
        return self._roster.changes(cursor)

    def get(self, name: str, *, or_self: bool = False) -> Agent:
        """The latest agent of this name, which is the live one if any is. With `or_self`, the holder is found too."""
        return self._actor.find(name, or_self=or_self)[0]

    def revoke(self, name: str) -> None:
        """End an agent and all its descendants, from their next call. Nothing is refunded."""
        agent = self.get(name)
        with self._actor.writing():
            self._store.revoke(agent.id)
        self._keeper.record_done(self._actor.event(agent, event="revoked"))

    def set(self, name: str, **limits: Unpack[Limits]) -> Agent:
        """Change a live agent's `budget_usd`, `max_uses` or `expires`. The limits above it still bind."""
        if not limits or not limits.keys() <= Limits.__optional_keys__:
            raise InputError("give one or more of budget_usd, max_uses and expires; None removes a limit")
        store = require_budget_store(self._store, "changing limits")
        agent, chain = self._actor.find(name, or_self=True)
        if self._actor.is_holder(agent.reference):
            raise InputError("a token can change only its descendants' limits; ask the owner to change its own")
        given: dict[str, Any] = {"expires_at" if key == "expires" else key: value for key, value in limits.items()}
        wanted = _checked_grant(store.now(), agent_id=agent.id, **given)
        fields = {key: getattr(wanted, key) for key in given}
        ended = InputError(f"the agent {name!r} has ended, and nothing revives it; add a new one")
        if not self._keeper.chains(agent.caller)[0]:
            raise ended
        steps = (f"{key} {_limit_text(getattr(chain.own, key))} to {_limit_text(new)}" for key, new in fields.items())
        self._keeper.record(self._actor.event(agent, event="changed", grant_id=chain.own.id, detail=", ".join(steps)))
        with self._actor.writing():
            if not store.change_limits(agent.id, fields):
                raise ended
        return self.get(agent.reference)

    def link(
        self,
        name: str,
        *,
        session: str | None = None,
        directory: str | os.PathLike[str] | None = None,
        machine: str | None = None,
        harness: str | None = None,
        nothing: bool = False,
    ) -> Link:
        """Count a whole session, or the work in a directory, as this agent's spending.

        The session is one of the agent's harness, or of `harness`. The directory is on this machine, or on `machine`.
        With `nothing`, the owner declares that the agent spends nothing that is not linked.
        """
        if (session is not None) + (directory is not None) + nothing != 1:
            raise InputError("link either a session or a directory")
        if session is None and harness is not None:
            raise InputError("only a session's link names a harness; leave it out")
        if nothing:
            self._actor.require_owner("declare that an agent spends nothing")
        agent, chain = self._actor.find(name)
        link = self._maker.link(agent, machine, session=session, directory=directory, harness=harness)
        self._actor.check_move(link, chain, agent.created_at, f"link {agent.name}")
        self._save_link(agent, link)
        return link

    def unlink(
        self,
        name: str,
        *,
        session: str | None = None,
        directory: str | os.PathLike[str] | None = None,
        nothing: bool = False,
    ) -> Sequence[Link]:
        """Remove the agent's links to this, on all machines, as if they had never been made, and return them.

        The start of the session's id is enough. The session goes back to the agent that it was linked to before.
        """
        if (session is not None) + (directory is not None) + nothing != 1:
            raise InputError("unlink either a session or a directory")
        self._actor.require_owner("remove a link, since that takes spending from under its budgets")
        store, agent = require_budget_store(self._store, "removing links"), self.get(name)
        links = self._maker.existing(agent, session, directory)
        self._keeper.record(self._actor.event(agent, event="unlinked", target=links[0].target))
        for link in links:
            store.unlink(link)
        return links

    def claim(self, name: str, session: str, *, harness: str | None = None, since: datetime | None = None) -> Claim:
        """Count a session's requests on this machine as this agent's, from now or `since` until another claims it.

        A repeat changes nothing. The holder of a token may claim for its own agent too. It is an `InputError` if
        the session is linked to an agent outside one of this agent's budgets.
        """
        store = require_budget_store(self._store, "claims")
        agent, chain = self._actor.find(name, or_self=True)
        claim = self._maker.claim(agent, session, harness, since)
        for old in agent.claims:
            is_same = (old.harness, old.session, old.machine) == (claim.harness, claim.session, claim.machine)
            if is_same and old.until is None and old.since <= claim.since:
                return old
        self._actor.check_move(claim, chain, agent.created_at, f"claim for {agent.name}")
        self._actor.check_claim_counts(claim, agent, chain)
        with self._actor.writing():
            store.claim(claim)
        self._keeper.record_done(self._actor.event(agent, event="claimed", target=claim.session))
        return claim

    def end_claims(self, name: str) -> None:
        """From now on, the sessions that this agent has claimed are no longer its own. Its past requests stay."""
        store = require_budget_store(self._store, "claims")
        self._actor.require_owner("end a claim, since that takes a session from under its budgets")
        store.end_claims(self.get(name).id, self._environment.now() + MILLISECOND)  # this millisecond is still its own

    @property
    def _maker(self) -> LinkMaker:
        return LinkMaker(self._store, self._environment, self._machine, self.holder.id if self.holder else None)

    @cached_property
    def _roster(self) -> Roster:
        return Roster(self._store)

    @cached_property
    def _actor(self) -> Actor:
        return Actor(self.holder, self._roster, self._keeper, self._budgets, self._environment)

    def _save_link(self, agent: AgentRecord, link: Link) -> None:
        with self._actor.writing():
            self._store.link(link)
        self._keeper.record_done(self._actor.event(agent, event="linked", target=link.target))


def _checked_grant(now: datetime, expires_at: timedelta | datetime | None = None, **fields: Any) -> Grant:
    try:
        expires_at = now + expires_at if isinstance(expires_at, timedelta) else expires_at
    except OverflowError:
        raise InputError("the expiry is out of range; give None for an agent that does not expire") from None
    grant = checked(Grant, expires_at=expires_at, **fields)
    if grant.expires_at and grant.expires_at <= now:
        raise InputError("the expiry must lie in the future")
    return grant


def _limit_text(limit: object) -> str:
    if isinstance(limit, datetime):
        return limit.isoformat(timespec="seconds")
    return "none" if limit is None else str(limit)
