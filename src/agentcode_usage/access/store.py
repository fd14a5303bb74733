"""The methods that access needs of a store."""

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from decimal import Decimal
from typing import Any, Protocol, cast

from agentcode_usage.access.model import AgentRecord, Claim, Grant, Link, Reservation, StoredAgent
from agentcode_usage.base.errors import InputError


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


class BudgetStore(AccessStore, Protocol):
    """With these, a store also keeps claims and reservations, and a turn never has to list all agents."""

    def latest(self, name: str) -> tuple[AgentRecord, int] | None:
        """The newest agent of this name, and how many agents have had the name."""

    def load(self, agent_ids: Collection[str] | None) -> Sequence[StoredAgent]:
        """Those of these agents that exist, or all for None, oldest first.

        A link is left out once a later one names the same harness, session and machine.
        """

    def live_since(self, instant: datetime) -> Collection[str]:
        """The ids of the agents of which no grant on the chain was revoked or expired before this instant."""

    def session_holders(self, harness: str, session: str, since: datetime | None) -> Collection[str]:
        """The ids of the agents that are linked to the session, or have a claim of it that had not ended by `since`."""

    def changes(self, cursor: str | None) -> tuple[str, Collection[str] | None]:
        """The latest cursor, and the ids of the agents that changed since `cursor`; None if the cursor is unknown.

        An agent changes when it is added, gains or loses a link or claim, gets other limits, or its chain's end moves.
        """

    def change_limits(self, agent_id: str, limits: Mapping[str, Any]) -> bool:
        """Set these fields of the agent's grant, unless a grant on its chain has ended."""

    def unlink(self, link: Link) -> None:
        """Drop each link that `repeats` this one. The latest that is left of that session and machine holds again."""

    def claim(self, claim: Claim) -> None:
        """Store it, and end at its `since` all others of that harness, session and machine. Drop those left empty."""

    def end_claims(self, agent_id: str, until: datetime) -> None:
        """End the agent's open claims at `until`. Drop those left empty."""

    def reserve(self, reservation: Reservation, rooms: Mapping[str, Decimal]) -> Sequence[Reservation]:
        """In one step, return the other reservations that have not lapsed, and store this one if it `fits`.

        It replaces one with the same id.
        """

    def reservations(self) -> Sequence[Reservation]:
        """Those that have not lapsed."""

    def unreserve(self, reservation_id: str) -> None: ...


def as_budget_store(store: AccessStore) -> BudgetStore | None:
    """The same store, if it has all the methods of `BudgetStore`."""
    return None if _missing_methods(store) else cast("BudgetStore", store)


def require_budget_store(store: AccessStore, feature: str) -> BudgetStore:
    """The same store if it has all that `feature` needs, and otherwise an `InputError`."""
    if (found := as_budget_store(store)) is not None:
        return found
    missing = ", ".join(_missing_methods(store))
    raise InputError(f"this host's store does not support {feature}; add these methods of `BudgetStore`: {missing}")


def _missing_methods(store: AccessStore) -> list[str]:
    return [name for name in vars(BudgetStore) if not name.startswith("_") and not hasattr(store, name)]
