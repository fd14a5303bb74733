"""Agents as budgets keep them: without pydantic, with times in milliseconds, and links and claims in one shape."""

from __future__ import annotations

from collections.abc import Iterator
from decimal import Decimal
from typing import TYPE_CHECKING, Literal

from msgspec import Struct

from agentcode_usage.base.agent_names import reference_to
from agentcode_usage.base.times import to_ms
from agentcode_usage.budgets.targets import folder_target, harness_target, name_target, session_target
from agentcode_usage.history.ledger.schema import LAST_MS

if TYPE_CHECKING:
    from agentcode_usage.access.model import Agent

NEVER = LAST_MS + 1


class Member(Struct, frozen=True, array_like=True):
    """An agent as a member of its tree."""

    id: str
    name: str
    harness: str
    position: int
    """It rises in the order in which agents were added."""
    line: tuple[str, ...]
    """Its own id, and then those of the agents above it."""
    created: int
    ends: int
    budget_usd: Decimal | None
    is_unlinked: bool
    """Nothing says where its own turns would be seen."""
    spends_nothing_else: bool
    """The owner has said that it spends nothing beyond what is seen."""
    labels: dict[str, str] = {}
    """With those of the agents above it."""

    @property
    def parent(self) -> str | None:
        return next(iter(self.line[1:]), None)

    @property
    def reference(self) -> str:
        return reference_to(self.name, self.id)


class Binding(Struct, frozen=True, array_like=True):
    """A reason why the requests of some sessions may be an agent's, from `since` up to but not including `until`."""

    kind: Literal["claim", "link", "directory", "name", "unlinked"]
    """`name` is for sessions that a plugin labels with the agent's name. `unlinked` gives it nothing but doubt."""
    target: int
    """What the sessions have in common. See `targets.py`."""
    agent: str
    harness: str
    since: int
    until: int
    made_at: int = 0
    by_token: bool = False
    machine: str | None = None
    """None stands for all."""
    session: str = ""


def member_of(agent: Agent, position: int, parent: Member | None) -> Member:
    ends = agent.ended_at or agent.expires_at
    has_links = any(link.session or link.directory for link in agent.links)
    return Member(
        agent.id,
        agent.name,
        agent.harness,
        position,
        line=(agent.id, *(parent.line if parent else ())),
        created=to_ms(agent.created_at),
        ends=to_ms(ends) if ends else NEVER,
        budget_usd=agent.budget_usd,
        is_unlinked=not (has_links or agent.claims or agent.in_process or agent.launched),
        spends_nothing_else=any(not link.session and not link.directory for link in agent.links),
        labels=(parent.labels if parent else {}) | agent.labels,
    )


def bindings_of(agent: Agent, member: Member, platform: str) -> Iterator[Binding]:
    id, created, ends = agent.id, member.created, member.ends
    yield Binding("name", name_target(agent.harness, agent.name), id, agent.harness, created, ends)
    if member.is_unlinked and not member.spends_nothing_else:
        yield Binding("unlinked", harness_target(agent.harness), id, agent.harness, created, ends)
    for link in agent.links:
        origin = to_ms(link.made_at), link.made_by is not None, link.machine
        if link.session:
            target = session_target(link.harness, link.session)
            yield Binding("link", target, id, link.harness, 0, NEVER, *origin, link.session)
        elif link.directory:
            target = folder_target(str(link.directory), platform)
            yield Binding("directory", target, id, link.harness, created, ends, *origin)
    for claim in agent.claims:
        since, until = to_ms(claim.since), to_ms(claim.until) if claim.until else NEVER
        origin = since, claim.made_by is not None, claim.machine
        yield Binding("claim", session_target(claim.harness, claim.session), id, claim.harness, since, until, *origin)
