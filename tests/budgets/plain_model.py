"""Whose request it is and what is left, worked out from all events each time. It imports nothing of the product.

Times are numbers that only give the order of events.
"""

import math
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path


@dataclass(eq=False)
class Agent:
    reference: str
    parent: "Agent | None"
    budget: Decimal | None
    way: str
    """How its spending is seen: "in process", "launched", "unlinked" or the name of a directory."""
    added: int
    ended: float = math.inf
    recorded: dict[str, Decimal] = field(default_factory=dict)

    @property
    def line(self):
        """The agent and those above it."""
        return [self, *(self.parent.line if self.parent else [])]

    @property
    def budget_holders(self):
        return [agent for agent in self.line if agent.budget is not None]

    def was_live(self, at):
        return self.added <= at < min(agent.ended for agent in self.line)

    @property
    def is_live(self):
        return all(agent.ended == math.inf for agent in self.line)


@dataclass
class Claim:
    agent: Agent
    since: int
    until: float = math.inf


@dataclass(eq=False)
class Session:
    id: str
    directory: Path
    requests: list[tuple[int, Decimal]] = field(default_factory=list)
    linked_to: Agent | None = None
    claims: list[Claim] = field(default_factory=list)
    torn_lines: int = 0
    damaged_blocks: list[int] = field(default_factory=list)
    """When each block that the owner has not accepted was written."""

    def taker(self, at):
        """The agent that the owner linked it to, or else the one that had claimed it."""
        return self.linked_to or next((claim.agent for claim in self.claims if claim.since <= at < claim.until), None)


@dataclass(eq=False)
class Reservation:
    agent: Agent
    left: Decimal


@dataclass
class Model:
    sessions: list[Session]
    agents: list[Agent] = field(default_factory=list)
    directory_links: list[tuple[Path, Agent]] = field(default_factory=list)
    """The earliest comes first."""
    reservations: list[Reservation] = field(default_factory=list)

    def link_directory(self, agent, directory):
        self.directory_links.append((directory, agent))

    def claim(self, agent, session, at):
        for claim in session.claims:
            claim.until = min(claim.until, at)
        session.claims.append(Claim(agent, at))

    def end_claims(self, agent, at):
        for session in self.sessions:
            for claim in session.claims:
                if claim.agent is agent:
                    claim.until = min(claim.until, at)

    def by_directory(self, session, at):
        """Of the agents that were live, the one with the deepest link to the session's directory, then the latest."""
        links = [link for link in self.directory_links if session.directory.is_relative_to(link[0])]
        live = [agent for _, agent in sorted(links, key=lambda link: len(link[0].parts)) if agent.was_live(at)]
        return live[-1] if live else None

    def charges(self):
        """Each request's agent, or None, and its cost."""
        for agent in self.agents:
            yield from ((agent, cost) for cost in agent.recorded.values())
        for session in self.sessions:
            yield from ((self.payer(session, at), cost) for at, cost in session.requests)

    def payer(self, session, at):
        """A session stays with the last agent that paid for it while it had the directory, even if that one ends."""
        holder = None
        for moment, _ in session.requests:
            agent = self.by_directory(session, moment)
            if agent and moment < at and session.taker(moment) in (None, agent):
                holder = agent
        return session.taker(at) or self.by_directory(session, at) or holder

    def own(self, agent):
        costs = [cost for payer, cost in self.charges() if payer is agent]
        return len(costs), sum(costs)

    def spent(self, holder):
        return sum(cost for payer, cost in self.charges() if payer and holder in payer.line)

    def reserved(self, holder):
        return sum(reservation.left for reservation in self.reservations if holder in reservation.agent.line)

    def room(self, agent, *, with_reservations):
        """The least that a budget above the agent has left, which is infinite without one."""
        left = [
            holder.budget - self.spent(holder) - with_reservations * self.reserved(holder)
            for holder in agent.budget_holders
        ]
        return min(left, default=Decimal("Infinity"))

    def is_seen(self, agent):
        """Whether it is known where the agent's spending would appear."""
        linked = [agent for _, agent in self.directory_links] + [session.linked_to for session in self.sessions]
        return agent.way != "unlinked" or agent in linked

    def has_lost_block(self, holder):
        """Whether a damaged block lies where an agent under this budget certainly paid."""
        payers = [self.payer(session, at) for session in self.sessions for at in session.damaged_blocks]
        return any(payer and holder in payer.line for payer in payers)

    def sessions_near(self, holder):
        """The sessions in which an agent under this budget could have worked."""
        directories = [directory for directory, agent in self.directory_links if holder in agent.line]
        for session in self.sessions:
            takers = filter(None, (session.linked_to, *(claim.agent for claim in session.claims)))
            if any(holder in agent.line for agent in takers) or any(map(session.directory.is_relative_to, directories)):
                yield session
