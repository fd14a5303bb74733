"""A store in memory, for tests."""

import threading
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from datetime import datetime
from decimal import Decimal
from typing import Any

from agentcode_usage.access.chain import Chain
from agentcode_usage.access.links import links_by_agent
from agentcode_usage.access.model import AgentRecord, Claim, Grant, Link, Reservation, StoredAgent, new_id
from agentcode_usage.base.environment import Clock, system_clock


class MemoryStore:
    """A `BudgetStore` for one process. Grants of your own can be appended to `grants`."""

    def __init__(self, clock: Clock = system_clock) -> None:
        self.grants: list[Grant] = []
        self._clock = clock
        self._lock = threading.RLock()
        self._used: Counter[str] = Counter()
        self._charges: dict[str, list[str]] = {}
        self._holders: dict[str, AgentRecord] = {}
        self._links: list[Link] = []
        self._claims: list[Claim] = []
        self._reservations: dict[str, Reservation] = {}
        self._identity = new_id()
        self._changed: list[str] = []

    def now(self) -> datetime:
        return self._clock()

    def grants_of(self, agent_id: str) -> list[Grant]:
        return [grant for grant in self.grants if grant.agent_id == agent_id]

    def grant(self, grant_id: str) -> Grant | None:
        return next((grant for grant in self.grants if grant.id == grant_id), None)

    def used(self, grant_id: str) -> int:
        return self._used[grant_id]

    def spend(self, decision_id: str, limits: Mapping[str, int]) -> bool:
        with self._lock:
            if any(self._used[id] >= limit for id, limit in limits.items()):
                return False
            self._charges[decision_id] = list(limits)
            self._used.update(list(limits))
            return True

    def release(self, decision_id: str) -> None:
        with self._lock:
            self._used.subtract(self._charges.pop(decision_id, []))

    def add(self, agent: AgentRecord, grant: Grant, token_hash: str, namesakes: int) -> bool:
        with self._lock:
            if len(self.agents(agent.name)) != namesakes:
                return False
            self.grants.append(grant)
            self._holders[token_hash] = agent
            self._changed.append(agent.id)
            return True

    def revoke(self, agent_id: str) -> None:
        with self._lock:
            for index, grant in enumerate(self.grants):
                if grant.agent_id == agent_id and grant.revoked_at is None:
                    self.grants[index] = grant.model_copy(update={"revoked_at": self.now()})
            self._mark_tree(agent_id)

    def holder(self, token_hash: str) -> AgentRecord | None:
        return self._holders.get(token_hash)

    def agents(self, name: str | None = None) -> list[AgentRecord]:
        return [agent for agent in list(self._holders.values()) if name in (None, agent.name)]

    def all_grants(self) -> list[tuple[Grant, int]]:
        return [(grant, self.used(grant.id)) for grant in list(self.grants)]

    def link(self, link: Link) -> None:
        with self._lock:
            losers = self.session_holders(link.harness, link.session, None) if link.session else ()
            self._links.append(link)
            self._changed += [link.agent_id, *losers]

    def unlink(self, link: Link) -> None:
        with self._lock:
            self._links = [each for each in self._links if not each.repeats(link)]
            heirs = self.session_holders(link.harness, link.session, None) if link.session else ()
            self._changed += [link.agent_id, *heirs]

    def links(self) -> list[Link]:
        return list(self._links)

    def latest(self, name: str) -> tuple[AgentRecord, int] | None:
        namesakes = self.agents(name)
        return (namesakes[-1], len(namesakes)) if namesakes else None

    def load(self, agent_ids: Collection[str] | None) -> list[StoredAgent]:
        with self._lock:
            links = links_by_agent(self._links)
            return [
                StoredAgent(
                    record=agent,
                    grant=(grant := self.grants_of(agent.id)[0]),
                    uses=self.used(grant.id),
                    links=tuple(links[agent.id]),
                    claims=tuple(claim for claim in self._claims if claim.agent_id == agent.id),
                )
                for agent in self.agents()
                if agent_ids is None or agent.id in agent_ids
            ]

    def live_since(self, instant: datetime) -> list[str]:
        return [agent.id for agent in self.agents() if (self._chain(agent.id).ends_at or instant) >= instant]

    def session_holders(self, harness: str, session: str, since: datetime | None) -> set[str]:
        links = [link for links in links_by_agent(self.links()).values() for link in links]
        claims = [claim for claim in self._claims if not (since and claim.until and claim.until <= since)]
        ties: list[Link | Claim] = [*links, *claims]
        return {tie.agent_id for tie in ties if (tie.harness, tie.session) == (harness, session)}

    def changes(self, cursor: str | None) -> tuple[str, set[str] | None]:
        with self._lock:
            identity, _, seen = (cursor or "").partition(":")
            changed = set(self._changed[int(seen) :]) if identity == self._identity else None
            return f"{self._identity}:{len(self._changed)}", changed

    def change_limits(self, agent_id: str, limits: Mapping[str, Any]) -> bool:
        with self._lock:
            chain = self._chain(agent_id)
            if any(grant.revoked_at for grant in chain.grants) or (chain.ends_at and chain.ends_at <= self.now()):
                return False
            self.grants[self.grants.index(chain.own)] = chain.own.model_copy(update=limits)
            self._mark_tree(agent_id)
            return True

    def claim(self, claim: Claim) -> None:
        def is_same_session(old: Claim) -> bool:
            return (old.harness, old.session, old.machine) == (claim.harness, claim.session, claim.machine)

        with self._lock:
            self._end_claims(is_same_session, claim.since)
            self._claims.append(claim)
            self._changed.append(claim.agent_id)

    def end_claims(self, agent_id: str, until: datetime) -> None:
        with self._lock:
            self._end_claims(lambda claim: claim.agent_id == agent_id and claim.until is None, until)

    def reserve(self, reservation: Reservation, rooms: Mapping[str, Decimal]) -> list[Reservation]:
        with self._lock:
            others = [other for other in self.reservations() if other.id != reservation.id]
            if reservation.fits(rooms, others):
                self._reservations[reservation.id] = reservation
            return others

    def reservations(self) -> list[Reservation]:
        return [each for each in list(self._reservations.values()) if each.expires_at > self.now()]

    def unreserve(self, reservation_id: str) -> None:
        self._reservations.pop(reservation_id, None)

    def _chain(self, agent_id: str) -> Chain:
        return Chain(self.grants_of(agent_id)[0], self.grant, self.used)

    def _mark_tree(self, agent_id: str) -> None:
        tree = {agent_id}
        for agent in self.agents():  # a parent is older than its children
            if agent.parent_id in tree:
                tree.add(agent.id)
        self._changed += tree

    def _end_claims(self, is_meant: Callable[[Claim], bool], until: datetime) -> None:
        kept = []
        for claim in self._claims:
            if not is_meant(claim) or (claim.until and claim.until <= until):
                kept.append(claim)
                continue
            self._changed.append(claim.agent_id)
            if claim.since < until:
                kept.append(claim.model_copy(update={"until": until}))
        self._claims = kept
