"""Agents, grants, links, claims and reservations, as hosts and stores exchange them."""

import secrets
from collections.abc import Mapping, Sequence
from datetime import datetime
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AwareDatetime, Field, ValidationError

from agentcode_usage.access.amounts import reserved_under
from agentcode_usage.base.errors import InputError
from agentcode_usage.base.models import Model

M = TypeVar("M", bound=Model)

Kind = Literal["tool", "resource", "send", "turn"]
MAX_USD, MAX_USES = 10**12, 10**15
Dollars = Annotated[Decimal, Field(ge=0, le=MAX_USD)]
DropReason = Literal["needs_confirmation", "not_held_by_parent", "unsupported_harness"]
ID_LENGTH = 24

_AMOUNT = f"an amount in dollars from 0 to {MAX_USD:,}, such as 2.50"
_WANTED = {
    "budget_usd": f"the budget must be {_AMOUNT}",
    "reserve_usd": f"reserve_usd must be {_AMOUNT}",
    "max_uses": f"the limit on uses must be a whole number from 1 to {MAX_USES:,}",
    "depth": "the depth must be a whole number, 0 or more",
    "expires_at": "the expiry must be a timedelta, or a datetime with a time zone",
    "since": "since must be a datetime with a time zone",
}


def new_id() -> str:
    return secrets.token_hex(ID_LENGTH // 2)


def checked(model: type[M], **fields: Any) -> M:
    """A model of what a user gave, or an `InputError` that names the first wrong field."""
    try:
        return model(**fields)
    except ValidationError as error:
        problem = error.errors()[0]
        name = str(problem["loc"][0])
        raise InputError(_WANTED.get(name) or f"{name}: {problem['msg']}") from None


class Caller(Model):
    """Who is calling.

    With an `id`, its grants are read from the store on every call, and `domains` can only narrow them.
    Without one, the host vouches for it, and it holds `domains` without limits.
    """

    name: str
    id: str | None = None
    harness: str | None = None
    domains: frozenset[str] | None = None

    @property
    def reference(self) -> str:
        """`NAME#ID`, which means this agent even once its name has been used again."""
        return self.name if self.id is None else f"{self.name}#{self.id}"

    def may_use(self, domain: str) -> bool:
        return self.id is not None if self.domains is None else domain in self.domains


class Call(Model):
    """One use of the gate. Without a `domain`, any live grant covers it."""

    caller: Caller
    kind: Kind
    target: str | None = None
    domain: str | None = None
    reserve_usd: Dollars | None = None


class Grant(Model):
    """What an agent may do. The limits are its own; those of every grant above it bind as well."""

    id: str = Field(default_factory=new_id)
    agent_id: str
    parent_id: str | None = None
    """The grant that this one was derived from."""
    domains: tuple[str, ...] = ()
    max_uses: Annotated[int, Field(ge=1, le=MAX_USES, strict=True)] | None = None
    expires_at: AwareDatetime | None = None
    budget_usd: Dollars | None = None
    depth: Annotated[int, Field(ge=0, strict=True)] | None = None
    """How many generations of descendants it allows; 0 is no children."""
    revoked_at: AwareDatetime | None = None

    @property
    def ends_at(self) -> datetime | None:
        """When it was revoked or expires, whichever is earlier. A grant above it may end sooner."""
        return min(filter(None, (self.revoked_at, self.expires_at)), default=None)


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
    """Ties an agent to a whole session, or to the work in a directory. With neither, the agent has spent nothing."""

    agent_id: str
    harness: str
    session: str | None = None
    directory: Path | None = None
    made_at: AwareDatetime
    made_by: str | None = None
    """The id of the agent whose token made the link; None for the owner."""
    machine: str | None = None
    """The machine on which it holds; None for all."""

    @property
    def target(self) -> str:
        """The session's id, the directory's path, or `nothing`."""
        return self.session or str(self.directory or "nothing")

    def repeats(self, other: "Link") -> bool:
        """Whether they differ only in when and by whom they were made."""
        return self == other.model_copy(update={"made_at": self.made_at, "made_by": self.made_by})


class Claim(Model):
    """Gives an agent a session's requests from `since` until just before `until`, by that machine's clock."""

    agent_id: str
    harness: str
    session: str
    machine: str
    since: AwareDatetime
    until: AwareDatetime | None = None
    made_by: str | None = None
    """The id of the agent whose token made the claim; None for the owner."""


class Reservation(Model):
    """Money that a turn holds against other turns. It lapses at `expires_at` unless it is renewed."""

    id: str = Field(default_factory=new_id)
    agent_id: str
    budgets: tuple[str, ...]
    """The ids of the agents whose budgets it is held against."""
    usd: Dollars
    expires_at: AwareDatetime

    def fits(self, rooms: Mapping[str, Decimal], others: Sequence["Reservation"]) -> bool:
        """Whether each of these budgets has room for it beside the others. `rooms` is by the holder's id."""
        return all(self.usd + reserved_under(id, others) <= room for id, room in rooms.items())


class AgentRecord(Model):
    """What never changes about an agent."""

    id: str = Field(default_factory=new_id)
    name: str
    harness: str
    parent_id: str | None = None
    created_at: AwareDatetime
    dropped: tuple[Dropped, ...] = ()
    in_process: bool = False
    """The host records its calls, so it needs no link."""
    launched: bool = False
    """It was started by `run`, which claims its sessions, so it needs no link."""
    has_plugin: bool | None = None
    """Whether the host that added it could read its harness's logs; None if that was not recorded."""
    labels: dict[str, str] = {}
    """Reports give these to its requests and its descendants', where those have no value of their own."""

    @property
    def reference(self) -> str:
        """`NAME#ID`, which means this agent even once its name has been used again."""
        return self.caller.reference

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
    claims: tuple[Claim, ...] = ()


class StoredAgent(Model):
    """All that a store holds about one agent."""

    record: AgentRecord
    grant: Grant
    uses: int
    links: tuple[Link, ...] = ()
    claims: tuple[Claim, ...] = ()


class Changes(Model):
    """The agents that were added or changed since a cursor, each one whole, and the cursor to ask with next."""

    cursor: str
    is_complete: bool
    """These are all the agents, because there was no cursor or the store does not know it."""
    agents: list[Agent]


class NewAgent(Clamped):
    """The token is shown only here: the store keeps its hash."""

    name: str
    token: str = Field(repr=False)
    caller: Caller = Field(exclude=True)

    @property
    def reference(self) -> str:
        """`NAME#ID`, which means this agent even once its name has been used again."""
        return self.caller.reference
