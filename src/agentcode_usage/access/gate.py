"""The gate as a host uses it for its own turns and tools."""

from __future__ import annotations

import weakref
from decimal import Decimal
from typing import Self, get_args

from agentcode_usage.access.audit import AuditEvent
from agentcode_usage.access.choosing import GateSettings
from agentcode_usage.access.gatekeeper import Gatekeeper, refusal_fields
from agentcode_usage.access.model import Call, Caller, Kind, checked
from agentcode_usage.access.refusals import RefusedError
from agentcode_usage.access.reservations import Lease
from agentcode_usage.base.errors import InputError
from agentcode_usage.base.threads import start_thread, to_thread


class Gate(GateSettings):
    """A host puts its own turns and tools behind this."""

    def __init__(self, keeper: Gatekeeper) -> None:
        super().__init__()
        self._keeper = keeper
        keeper.settings = self

    def enter(
        self,
        caller: Caller,
        kind: Kind,
        target: str | None = None,
        *,
        domain: str | None = None,
        reserve_usd: Decimal | float | str | None = None,
    ) -> Admission:
        """Guard the body of a `with` or `async with`. It runs only if entering raises no `RefusedError`.

        A turn holds `reserve_usd` of every budget above it against other turns, until it ends.
        """
        if kind not in get_args(Kind):
            raise InputError(f"{kind!r} is no kind of call; the kinds are {', '.join(get_args(Kind))}")
        if reserve_usd is not None:
            if kind != "turn":
                raise InputError('only a call of the kind "turn" can reserve money')
            self._keeper.reserver.require_support()
        call = checked(Call, caller=caller, kind=kind, target=target, domain=domain, reserve_usd=reserve_usd)
        return Admission(self._keeper, call)

    def check(
        self,
        caller: Caller,
        kind: Kind,
        target: str | None = None,
        *,
        domain: str | None = None,
        reserve_usd: Decimal | float | str | None = None,
        under_way: bool = False,
        scan: bool = True,
        allow_unseen: bool | None = None,
    ) -> None:
        """Raise the `RefusedError` that entering would, but spend, reserve and record nothing.

        With `under_way` it asks whether a running turn may go on, so this agent's own reservations do not count.
        Without `scan` no logs are read first, and `allow_unseen` overrides `budgets.allow_unseen` for this check.
        """
        call = self.enter(caller, kind, target, domain=domain, reserve_usd=reserve_usd).call
        self._keeper.check(call, under_way=under_way, scan=scan, allow_unseen=allow_unseen)

    def record_stop(self, caller: Caller, refusal: RefusedError, *, by: str) -> None:
        """Record that `by`, such as "hook", stopped the agent because `check` refused. A failure goes to `on_error`."""
        call = Call(caller=caller, kind="turn", target=f"stopped by {by}")
        self._keeper.record_done(self._keeper.event(call, **refusal_fields(refusal)))


class Admission:
    """What `gate.enter` returns. Once the call has been allowed, `decision` is its audit record."""

    decision: AuditEvent

    def __init__(self, keeper: Gatekeeper, call: Call) -> None:
        self._keeper = keeper
        self.call = call
        self._lease: Lease | None = None

    def record(self, request: object) -> Decimal:
        """Store a `Request` as this agent's, once for each key, and draw its cost from the reservation.

        It returns the request's cost, or 0 for a repeat.
        """
        if not hasattr(self, "decision"):
            raise InputError("this turn has not been admitted; record inside its `with`, or use `host.record`")
        usd = self._keeper.budgets.record(self.call.caller, request)
        if self._lease and usd:
            self._lease.draw(usd)
        return usd

    async def arecord(self, request: object) -> Decimal:
        """`record` without blocking the event loop. The request is stored even if the task is cancelled meanwhile."""
        return await to_thread(lambda: self.record(request))

    def __enter__(self) -> Self:
        self.decision, self._lease = self._keeper.decide(self.call)
        if self._lease:
            weakref.finalize(self, self._lease.abandon)  # in case it is never left
        return self

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        if self._lease:
            self._lease.release()
        if error is None:
            self._keeper.finish(self.decision, "succeeded")
        elif isinstance(error, Exception | SystemExit):
            self._keeper.finish(self.decision, "failed", error.reason if isinstance(error, RefusedError) else None)
        else:
            self._keeper.finish(self.decision, "interrupted")

    async def __aenter__(self) -> Self:
        import asyncio

        entering = start_thread(self.__enter__)
        try:
            return await asyncio.wrap_future(entering)
        except asyncio.CancelledError:  # the thread goes on, and may still reserve
            entering.add_done_callback(lambda _: self._lease and start_thread(self._lease.cancel))
            raise

    async def __aexit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        await to_thread(lambda: self.__exit__(None, error, None))
