"""The methods that access needs of a store, and a store in memory for tests."""

import threading
from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Protocol

from agentcode_usage.access.model import AgentRecord, Grant, Link
from agentcode_usage.base.environment import Clock, system_clock


class GrantStore(Protocol):
    """All that the gate needs. It is called from many threads; whatever it raises becomes a refusal."""

    def now(self) -> datetime:
        """The time by which grants expire."""

    def grants_of(self, agent_id: str) -> Sequence[Grant]:
        """In the order in which they are to be tried, ended ones included."""

    def grant(self, grant_id: str) -> Grant | None: ...

    def used(self, grant_id: str) -> int: ...

    def spend(self, decision_id: str, limits: Mapping[str, int]) -> bool:
        """Durably charge one use to each grant id in `limits` or, if any is at its limit, to none."""

    def release(self, decision_id: str) -> None:
        """Give back exactly what this decision was charged, at most once."""


class AccessStore(GrantStore, Protocol):
    """With these, a store also keeps agents, tokens and links."""

    def add(self, agent: AgentRecord, grant: Grant, token_hash: str, namesakes: int) -> bool:
        """Store all three if exactly `namesakes` agents have had this name, which settles a race for it."""

    def revoke(self, agent_id: str) -> None:
        """Set `revoked_at` on those of the agent's grants that have none."""

    def holder(self, token_hash: str) -> AgentRecord | None: ...

    def agents(self, name: str | None = None) -> Sequence[AgentRecord]:
        """Oldest first, ended ones included."""

    def all_grants(self) -> Sequence[tuple[Grant, int]]:
        """Each with its uses, in one read."""

    def link(self, link: Link) -> None: ...

    def links(self) -> Sequence[Link]:
        """Oldest first."""


class MemoryStore:
    """An `AccessStore` for one process. Grants of your own can be appended to `grants`."""

    def __init__(self, clock: Clock = system_clock) -> None:
        self.grants: list[Grant] = []
        self._clock = clock
        self._lock = threading.Lock()
        self._used: Counter[str] = Counter()
        self._charges: dict[str, list[str]] = {}
        self._holders: dict[str, AgentRecord] = {}
        self._links: list[Link] = []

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
            return True

    def revoke(self, agent_id: str) -> None:
        with self._lock:
            for index, grant in enumerate(self.grants):
                if grant.agent_id == agent_id and grant.revoked_at is None:
                    self.grants[index] = grant.model_copy(update={"revoked_at": self.now()})

    def holder(self, token_hash: str) -> AgentRecord | None:
        return self._holders.get(token_hash)

    def agents(self, name: str | None = None) -> list[AgentRecord]:
        return [agent for agent in list(self._holders.values()) if name in (None, agent.name)]

    def all_grants(self) -> list[tuple[Grant, int]]:
        return [(grant, self.used(grant.id)) for grant in list(self.grants)]

    def link(self, link: Link) -> None:
        self._links.append(link)

    def links(self) -> list[Link]:
        return list(self._links)
