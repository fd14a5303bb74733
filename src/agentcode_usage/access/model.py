"""Agents, grants and links, as hosts and stores exchange them."""

import secrets
from datetime import datetime
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AwareDatetime, Field

from agentcode_usage.base.models import Model

Kind = Literal["tool", "resource", "send", "turn"]
DropReason = Literal["needs_confirmation", "not_held_by_parent", "unsupported_harness"]


def new_id() -> str:
    return secrets.token_hex(12)


class Caller(Model):
    """Who is calling.

    With an `id`, its grants are read from the store on every call, and `domains` can only narrow them.
    Without one, the host vouches for it, and it holds `domains` without limits.
    """

    name: str
    id: str | None = None
    harness: str | None = None
    domains: frozenset[str] | None = None

    def may_use(self, domain: str) -> bool:
        return self.id is not None if self.domains is None else domain in self.domains


class Grant(Model):
    """What an agent may do. The limits are its own; those of every grant above it bind as well."""

    id: str = Field(default_factory=new_id)
    agent_id: str
    parent_id: str | None = None
    """The grant that this one was derived from."""
    domains: tuple[str, ...] = ()
    max_uses: Annotated[int, Field(ge=1, le=10**15, strict=True)] | None = None
    expires_at: AwareDatetime | None = None
    budget_usd: Annotated[Decimal, Field(ge=0, le=10**12)] | None = None
    depth: Annotated[int, Field(ge=0, strict=True)] | None = None
    """How many generations of descendants it allows; 0 is no children."""
    revoked_at: AwareDatetime | None = None


_WHY_DROPPED: dict[DropReason, str] = {
    "needs_confirmation": "the owner must confirm it with --confirm, and it never passes to a child",
    "not_held_by_parent": "the parent does not hold it",
    "unsupported_harness": "it does not work with this harness",
}


class Dropped(Model):
    domain: str
    reason: DropReason

    @property
    def why(self) -> str:
        return _WHY_DROPPED[self.reason]


class Clamped(Model):
    granted: list[str]
    dropped: list[Dropped]


class Link(Model):
    """Ties an agent to one of a harness's sessions, or to the sessions begun in a directory."""

    agent_id: str
    harness: str
    session: str | None = None
    directory: Path | None = None
    made_at: AwareDatetime
    made_by: str | None = None
    """The id of the agent whose token made the link; None for the owner."""


class AgentRecord(Model):
    """What never changes about an agent."""

    id: str = Field(default_factory=new_id)
    name: str
    harness: str
    parent_id: str | None = None
    created_at: AwareDatetime
    dropped: tuple[Dropped, ...] = ()

    @property
    def caller(self) -> Caller:
        return Caller(id=self.id, name=self.name, harness=self.harness)


class Agent(AgentRecord):
    """An agent's present state. `expires_at`, `ended_at`, `uses_left` and `depth` include its ancestors' limits."""

    state: Literal["live", "revoked", "expired"]
    domains: tuple[str, ...]
    expires_at: datetime | None
    ended_at: datetime | None
    max_uses: int | None
    uses: int
    """Charged against its own `max_uses`, by itself and its descendants."""
    uses_left: int | None
    depth: int | None
    budget_usd: Decimal | None
    links: tuple[Link, ...]


class NewAgent(Clamped):
    """The token is shown only here: the store keeps its hash."""

    name: str
    token: str = Field(repr=False)
    caller: Caller = Field(exclude=True)
