"""Reads agents with their chains. From a `BudgetStore`, only those that are asked for."""

import hashlib
from collections.abc import Collection, Iterator, Sequence
from datetime import datetime
from functools import cache

from agentcode_usage.access.chain import Chain
from agentcode_usage.access.links import ids_covering, links_by_agent
from agentcode_usage.access.model import ID_LENGTH, Agent, AgentRecord, Changes, StoredAgent
from agentcode_usage.access.store import AccessStore, as_budget_store


class Roster:
    def __init__(self, store: AccessStore) -> None:
        self._store = store
        self._indexed = as_budget_store(store)

    def load(self, ids: Collection[str] | None = None) -> Sequence[tuple[Agent, Chain]]:
        """These agents or all, oldest first. The store may be across a network, so nothing is read twice."""
        stored = self._indexed.load(ids) if self._indexed else self._from_lists(ids)
        if not stored:
            return []
        grants, uses = {each.grant.id: each.grant for each in stored}, {each.grant.id: each.uses for each in stored}
        find = cache(lambda id: grants.get(id) or self._store.grant(id))
        used = cache(lambda id: uses[id] if id in uses else self._store.used(id))
        now, chains = self._store.now(), [(each, Chain(each.grant, find, used)) for each in stored]
        return [(_describe(chain, each, now), chain) for each, chain in chains]

    def latest(self, name: str) -> tuple[AgentRecord | None, int]:
        """The newest agent of this name, and how many have had it."""
        if self._indexed:
            return self._indexed.latest(name) or (None, 0)
        namesakes = self._store.agents(name)
        return namesakes[-1] if namesakes else None, len(namesakes)

    def named(self, name: str, id_prefix: str) -> Iterator[tuple[Agent, Chain]]:
        """The agents of this name whose id begins so, newest first. The older ones are read only if asked for."""
        if len(id_prefix) >= ID_LENGTH:
            yield from (found for found in self.load([id_prefix]) if found[0].name == name)
            return
        newest, count = self.latest(name)
        if newest and newest.id.startswith(id_prefix):
            yield from self.load([newest.id])
        if count > 1:
            older = [each.id for each in self._store.agents(name)[: count - 1] if each.id.startswith(id_prefix)]
            yield from reversed(self.load(older))

    def live_since(self, instant: datetime) -> Sequence[tuple[Agent, Chain]]:
        """At least the agents that had not ended before this instant."""
        return self.load(self._indexed.live_since(instant) if self._indexed else None)

    def holding(self, harness: str, session: str, since: datetime | None) -> Sequence[tuple[Agent, Chain]]:
        """At least the agents that are linked to the session, or have a claim of it that had not ended by `since`."""
        if not (store := self._indexed):
            return self.load()
        return self.load({id for each in ids_covering(session) for id in store.session_holders(harness, each, since)})

    def changes(self, cursor: str | None) -> Changes:
        if self._indexed:
            latest, ids = self._indexed.changes(cursor)  # first, so that a change made meanwhile is given again
            return Changes(cursor=latest, is_complete=ids is None, agents=[agent for agent, _ in self.load(ids)])
        agents = [agent for agent, _ in self.load()]
        content = "".join(agent.model_dump_json(exclude={"uses", "uses_left"}) for agent in agents)
        latest = hashlib.sha256(content.encode()).hexdigest()
        return Changes(cursor=latest, is_complete=latest != cursor, agents=agents if latest != cursor else [])

    def _from_lists(self, ids: Collection[str] | None) -> list[StoredAgent]:
        # The agents are read first, so that each has its grant in what is read next.
        records = [record for record in self._store.agents() if ids is None or record.id in ids]
        if not records:
            return []
        first = {grant.agent_id: (grant, uses) for grant, uses in reversed(self._store.all_grants())}
        links = links_by_agent(self._store.links())
        return [
            StoredAgent(record=each, grant=first[each.id][0], uses=first[each.id][1], links=tuple(links[each.id]))
            for each in records
        ]


def _describe(chain: Chain, stored: StoredAgent, now: datetime) -> Agent:
    """The present state of the agent that holds the chain's own grant."""
    expired_at = chain.expires_at if chain.expires_at and chain.expires_at <= now else None
    ended_at = min(filter(None, (expired_at, *(grant.revoked_at for grant in chain.grants))), default=None)
    return Agent(
        **dict(stored.record),
        state="live" if ended_at is None else "expired" if ended_at == expired_at else "revoked",
        domains=chain.own.domains,
        expires_at=chain.expires_at,
        ended_at=ended_at,
        max_uses=chain.own.max_uses,
        uses=chain.uses(),
        uses_left=chain.uses_left(),
        depth=chain.depth,
        budget_usd=chain.own.budget_usd,
        links=stored.links,
        claims=stored.claims,
    )
