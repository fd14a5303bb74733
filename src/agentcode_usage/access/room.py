"""Whether the budgets above an agent have room for a turn, beside what other turns have reserved."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from typing import TYPE_CHECKING, TypeVar

from agentcode_usage.access.amounts import reserved_under
from agentcode_usage.access.budgets import Budgets
from agentcode_usage.access.chain import Chain
from agentcode_usage.access.refusals import TOO_LITTLE, RefusedError

if TYPE_CHECKING:
    from agentcode_usage.access.model import Reservation

_DRAW_SECONDS = 0.02
_ATTEMPTS = 5

T = TypeVar("T")


class Reservations:
    """What turns that are under way hold of their budgets."""

    def __init__(self, stored: Callable[[], Sequence[Reservation]]) -> None:
        self._stored = stored

    def held(self, *, without: str | None = None) -> dict[str, Decimal]:
        """What is reserved of each budget, by its holder's id. The turns of the agent `without` are left out."""
        stored = _without(self._stored(), without)
        return {id: reserved_under(id, stored) for id in {id for each in stored for id in each.budgets}}


class Room:
    """A turn stores its spending before it gives up its reservation.

    So whoever reads the reservations first, and the spending after them, misses neither.
    """

    def __init__(self, stored: Callable[[], Sequence[Reservation]], budgets: Budgets) -> None:
        self.reservations = Reservations(stored)
        self._stored = stored
        self._budgets = budgets

    def check(
        self,
        chain: Chain,
        usd: Decimal | None,
        *,
        under_way: bool = False,
        scan: bool = True,
        allow_unseen: bool | None = None,
    ) -> None:
        """Refuse unless every budget on the chain has something left that is not reserved, and at least `usd`."""

        def attempt(is_first: bool) -> None:
            others = _without(self._stored(), chain.own.agent_id if under_way else None) if chain.budgets else []
            rooms = self._budgets.check(chain, scan=scan and is_first, allow_unseen=allow_unseen)
            require_room(chain, rooms, others, usd)

        self._retrying(attempt)

    def _retrying(self, attempt: Callable[[bool], T]) -> T:
        """A turn that has stored its spending and not yet drawn it counts twice, so try again if others have drawn."""
        number = 1
        while True:
            try:
                return attempt(number == 1)
            except _ReservedError as shortage:
                time.sleep(_DRAW_SECONDS)
                held = {each.id: each.usd for each in self._stored()}
                if number == _ATTEMPTS or all(held.get(each.id, 0) >= each.usd for each in shortage.rivals):
                    raise RefusedError("budget_reserved", grant_id=shortage.grant_id) from None
            number += 1


class _ReservedError(Exception):
    def __init__(self, grant_id: str, rivals: Sequence[Reservation]) -> None:
        self.grant_id = grant_id
        self.rivals = rivals


def require_room(
    chain: Chain, rooms: Mapping[str, Decimal], others: Sequence[Reservation], usd: Decimal | None
) -> None:
    budgets = [(grant, rooms[grant.agent_id]) for grant in chain.grants if grant.agent_id in rooms]
    for grant, room in budgets:
        if usd and usd > room:
            raise RefusedError("budget_reserved", grant_id=grant.id, detail=TOO_LITTLE)
    for grant, room in budgets:
        reserved = reserved_under(grant.agent_id, others)
        if reserved and (reserved >= room or reserved + (usd or 0) > room):
            raise _ReservedError(grant.id, [each for each in others if grant.agent_id in each.budgets])


def _without(reservations: Sequence[Reservation], agent_id: str | None) -> Sequence[Reservation]:
    return [each for each in reservations if each.agent_id != agent_id]
