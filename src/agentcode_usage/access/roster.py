"""All agents as they stand now, and the rule that keeps a token from linking spending out of a budget."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime

from agentcode_usage.access.chain import Chain
from agentcode_usage.access.model import Agent, AgentRecord, Caller, Grant, Link
from agentcode_usage.access.store import AccessStore, GrantReader
from agentcode_usage.base.errors import InputError


def chain_of(agent: AgentRecord, store: GrantReader) -> Chain:
    return Chain.load(store.grants_of(agent.id)[0], store)


def links_by_agent(store: AccessStore) -> Mapping[str, Sequence[Link]]:
    """A session belongs to the agent that was linked to it last. A directory can serve several agents."""
    latest = {(link.harness, link.session or (link.agent_id, link.directory)): link for link in store.links()}
    links = defaultdict(list)
    for link in latest.values():
        links[link.agent_id].append(link)
    return links


def standing(record: AgentRecord, chain: Chain, links: Mapping[str, Sequence[Link]], store: GrantReader) -> Agent:
    expired_at = chain.expires_at if chain.expires_at and chain.expires_at <= store.now() else None
    ended_at = min(filter(None, (expired_at, chain.revoked_at)), default=None)
    return Agent(
        **dict(record),
        state="live" if ended_at is None else "expired" if ended_at == expired_at else "revoked",
        domains=chain.own.domains,
        expires_at=chain.expires_at,
        ended_at=ended_at,
        max_uses=chain.own.max_uses,
        uses=store.used(chain.own.id),
        uses_left=chain.uses_left(store),
        depth=chain.depth,
        budget_usd=chain.own.budget_usd,
        links=tuple(links.get(record.id, ())),
    )


def everyone(store: AccessStore) -> list[tuple[Agent, Chain]]:
    records = store.agents()  # first, so that each has its grant in what is read next
    if not records:
        return []
    grants, links = _AllGrants(store), links_by_agent(store)
    chains = [(record, chain_of(record, grants)) for record in records]
    return [(standing(record, chain, links, grants), chain) for record, chain in chains]


class _AllGrants:
    """Read at once. Every budget check lists all agents, and the store may be across a network."""

    def __init__(self, store: AccessStore) -> None:
        self._now = store.now()
        self._by_id: dict[str, tuple[Grant, int]] = {}
        self._by_agent: dict[str, list[Grant]] = defaultdict(list)
        for grant, used in store.all_grants():
            self._by_id[grant.id] = grant, used
            self._by_agent[grant.agent_id].append(grant)

    def now(self) -> datetime:
        return self._now

    def grants_of(self, agent_id: str) -> Sequence[Grant]:
        return self._by_agent[agent_id]

    def grant(self, grant_id: str) -> Grant | None:
        return self._by_id[grant_id][0] if grant_id in self._by_id else None

    def used(self, grant_id: str) -> int:
        return self._by_id[grant_id][1]


def check_link(store: AccessStore, link: Link, holder: Caller, chain: Chain, created_at: datetime) -> None:
    """Refuse a token's link for the agent on `chain` if it would take spending from where it has to count."""
    agents = everyone(store)
    if link.session:
        ids = (link.session, link.session.partition("@")[0])  # a link to `ID` also covers `ID@SUFFIX`
        losers = [
            theirs
            for other, theirs in agents
            if other.harness == link.harness and any(old.session in ids for old in other.links)
        ]
        if not all(holder.id in _members(theirs) for theirs in losers):
            raise InputError("that session is linked to another agent; only the owner can move it")
    else:
        # What lies above a link of the agent's own line had no claim to the directory anyway.
        own_depth = max((_depth(link, other) for other, _ in agents if other.id in _members(chain)), default=0)
        losers = [
            theirs
            for other, theirs in agents
            if _depth(link, other) >= max(own_depth, 1) and (other.ended_at is None or other.ended_at > created_at)
        ]
    if not all(_budgets(theirs) <= _budgets(chain) for theirs in losers):
        raise InputError("that link would move spending out from under a budget; only the owner can make it")


def _depth(new: Link, agent: Agent) -> int:
    """Of the agent's deepest directory that holds the new link's, in the same harness. 0 if there is none."""
    folders = (old.directory for old in agent.links if old.directory and old.harness == new.harness)
    return max((len(each.parts) for each in folders if new.directory and new.directory.is_relative_to(each)), default=0)


def _members(chain: Chain) -> set[str]:
    return {grant.agent_id for grant in chain.grants}


def _budgets(chain: Chain) -> set[str]:
    return {grant.id for grant in chain.grants if grant.budget_usd is not None}
