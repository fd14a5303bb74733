"""Money that turns under way hold against their budgets, as leases that lapse when their process dies."""

import threading
from collections.abc import Callable
from datetime import timedelta
from decimal import Decimal

from agentcode_usage.access.budgets import Budgets
from agentcode_usage.access.chain import Chain
from agentcode_usage.access.model import Reservation
from agentcode_usage.access.room import Room, require_room
from agentcode_usage.access.store import AccessStore, BudgetStore, as_budget_store, require_budget_store
from agentcode_usage.base.threads import start_thread

LEASE = timedelta(seconds=30)
_RENEW_SECONDS = 5.0

TryWork = Callable[[str, Callable[[], object]], bool]
"""Runs some work and says whether it succeeded. A failure is reported with the given description."""


class Reserver(Room):
    """Also takes reservations for the gate."""

    def __init__(self, store: AccessStore, budgets: Budgets) -> None:
        budget_store = as_budget_store(store)
        super().__init__(lambda: budget_store.reservations() if budget_store else [], budgets)
        self._store = store

    def require_support(self) -> BudgetStore:
        return require_budget_store(self._store, "reservations")

    def take(self, chain: Chain, usd: Decimal, try_work: TryWork) -> "Lease | None":
        """Hold `usd` of every budget on the chain, or refuse. Without a budget there is nothing to hold."""
        store = self.require_support()

        def attempt(is_first: bool) -> Lease:
            rooms = self._budgets.check(chain, scan=is_first)
            reservation = Reservation(
                agent_id=chain.own.agent_id, budgets=tuple(rooms), usd=usd, expires_at=store.now() + LEASE
            )
            others = store.reserve(reservation, rooms)
            require_room(chain, rooms, others, usd)
            lease = Lease(store, reservation, lambda: self._budgets.catch_up(chain), try_work)
            try:
                # Another turn may have spent and released its reservation since the spending was read.
                require_room(chain, self._budgets.check(chain, scan=False), others, usd)
            except BaseException:
                lease.cancel()
                raise
            return lease

        return self._retrying(attempt) if chain.budgets else None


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
