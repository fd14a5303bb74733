"""Money that turns under way hold against their budgets, as leases that lapse when their process dies."""

import threading
import time
from collections.abc import Callable, Mapping, Sequence
from datetime import timedelta
from decimal import Decimal
from typing import TypeVar

from agentcode_usage.access.budgets import Budgets
from agentcode_usage.access.chain import Chain
from agentcode_usage.access.model import Reservation, reserved_under
from agentcode_usage.access.refusals import TOO_LITTLE, RefusedError
from agentcode_usage.access.store import AccessStore, BudgetStore, as_budget_store, require_budget_store
from agentcode_usage.base.threads import start_thread

LEASE = timedelta(seconds=30)
_RENEW_SECONDS = 5.0
_DRAW_SECONDS = 0.02
_ATTEMPTS = 5

T = TypeVar("T")

TryWork = Callable[[str, Callable[[], object]], bool]
"""Runs some work and says whether it succeeded. A failure is reported with the given description."""


class Reservations:
    """What turns that are under way hold of their budgets."""

    def __init__(self, store: AccessStore) -> None:
        self._store = as_budget_store(store)

    def held(self, *, without: str | None = None) -> dict[str, Decimal]:
        """What is reserved of each budget, by its holder's id. The turns of the agent `without` are left out."""
        stored = _stored(self._store, without)
        return {id: reserved_under(id, stored) for id in {id for each in stored for id in each.budgets}}


class Reserver:
    """Checks and takes reservations for the gate. A turn stores its spending before it gives up its reservation.

    So whoever reads the reservations first, and the spending after them, misses neither.
    """

    def __init__(self, store: AccessStore, budgets: Budgets) -> None:
        self._store = store
        self._budget_store = as_budget_store(store)
        self._budgets = budgets

    def require_support(self) -> BudgetStore:
        return require_budget_store(self._store, "reservations")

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
            others = _stored(self._budget_store, chain.own.agent_id if under_way else None) if chain.budgets else []
            rooms = self._budgets.check(chain, scan=scan and is_first, allow_unseen=allow_unseen)
            _require_room(chain, rooms, others, usd)

        self._retrying(attempt)

    def take(self, chain: Chain, usd: Decimal, try_work: TryWork) -> "Lease | None":
        """Hold `usd` of every budget on the chain, or refuse. Without a budget there is nothing to hold."""
        store = self.require_support()

        def attempt(is_first: bool) -> Lease:
            rooms = self._budgets.check(chain, scan=is_first)
            reservation = Reservation(
                agent_id=chain.own.agent_id, budgets=tuple(rooms), usd=usd, expires_at=store.now() + LEASE
            )
            others = store.reserve(reservation, rooms)
            _require_room(chain, rooms, others, usd)
            lease = Lease(store, reservation, lambda: self._budgets.catch_up(chain), try_work)
            try:
                # Another turn may have spent and released its reservation since the spending was read.
                _require_room(chain, self._budgets.check(chain, scan=False), others, usd)
            except BaseException:
                lease.cancel()
                raise
            return lease

        return self._retrying(attempt) if chain.budgets else None

    def _retrying(self, attempt: Callable[[bool], T]) -> T:
        """A turn that has stored its spending and not yet drawn it counts twice, so try again if others have drawn."""
        number = 1
        while True:
            try:
                return attempt(number == 1)
            except _ReservedError as shortage:
                time.sleep(_DRAW_SECONDS)
                held = {each.id: each.usd for each in _stored(self._budget_store, None)}
                if number == _ATTEMPTS or all(held.get(each.id, 0) >= each.usd for each in shortage.rivals):
                    raise RefusedError("budget_reserved", grant_id=shortage.grant_id) from None
            number += 1


class Lease:
    """One turn's reservation, which a thread renews until the turn ends."""

    def __init__(
        self, store: BudgetStore, reservation: Reservation, catch_up: Callable[[], object], try_work: TryWork
    ) -> None:
        self._store = store
        self._reservation = reservation
        self._catch_up = catch_up
        self._try_work = try_work
        self._lock = threading.Lock()
        self._has_ended = threading.Event()
        start_thread(self._keep_renewing)

    def draw(self, usd: Decimal) -> None:
        """Hold that much less, now that it is stored as spending."""
        with self._lock:
            if not self._has_ended.is_set():
                left = max(self._reservation.usd - usd, Decimal(0))
                self._reservation = self._reservation.model_copy(update={"usd": left})
                self._try_work("a reservation could not be renewed", self._renew)

    def release(self) -> None:
        """End a turn that ran. If what it spent cannot be stored now, the reservation stays until it lapses."""
        try:
            if self._try_work("a turn's spending could not be read", self._catch_up):
                self.cancel()
        finally:
            self.abandon()

    def cancel(self) -> None:
        """Give the money back at once."""
        self.abandon()
        with self._lock:  # a renewal that is under way would store it again
            self._try_work("a reservation could not be released", lambda: self._store.unreserve(self._reservation.id))

    def abandon(self) -> None:
        """Let the reservation lapse."""
        self._has_ended.set()

    def _keep_renewing(self) -> None:
        while not self._has_ended.wait(_RENEW_SECONDS):
            self.draw(Decimal(0))

    def _renew(self) -> None:
        self._store.reserve(self._reservation.model_copy(update={"expires_at": self._store.now() + LEASE}), {})


class _ReservedError(Exception):
    def __init__(self, grant_id: str, rivals: Sequence[Reservation]) -> None:
        self.grant_id = grant_id
        self.rivals = rivals


def _stored(store: BudgetStore | None, without: str | None) -> Sequence[Reservation]:
    return [each for each in (store.reservations() if store else []) if each.agent_id != without]


def _require_room(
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
