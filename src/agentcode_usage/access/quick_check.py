"""The gate's check of a turn without pydantic, whose import would double the time of `guard` and of the budget hook.

It decides nothing itself. It hands the gate's own `Chooser` plain structs that stand in for the public models.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import nullcontext, suppress
from datetime import datetime
from decimal import Decimal
from typing import TYPE_CHECKING, Any, cast

import msgspec
from msgspec import Struct

from agentcode_usage.access.budgets import Budgets
from agentcode_usage.access.choosing import Chooser
from agentcode_usage.access.names import hash_token, split_reference
from agentcode_usage.access.refusals import failing_closed
from agentcode_usage.access.room import Room
from agentcode_usage.access.sql_reader import SqlReader
from agentcode_usage.base.database import Database
from agentcode_usage.base.environment import Clock

if TYPE_CHECKING:
    from agentcode_usage.access.model import Call, Caller


class _Agent(Struct):
    """For an `AgentRecord` and its `Caller`."""

    id: str
    name: str


class _Grant(Struct, forbid_unknown_fields=True):  # a limit that is missing here must not go unchecked
    id: str
    agent_id: str
    parent_id: str | None = None
    domains: tuple[str, ...] = ()
    max_uses: int | None = None
    expires_at: datetime | None = None
    budget_usd: Decimal | None = None
    depth: int | None = None
    revoked_at: datetime | None = None


class _Reservation(Struct, forbid_unknown_fields=True):
    id: str
    agent_id: str
    budgets: tuple[str, ...]
    usd: Decimal
    expires_at: datetime


class _Call(Struct):
    caller: Caller
    kind: str
    domain: None = None
    reserve_usd: None = None


class QuickCheck:
    def __init__(self, database: Database, clock: Clock, budgets: Budgets) -> None:
        self._store = SqlReader(database, clock, _decoder(_Grant), _decoder(_Agent), _decoder(_Reservation))
        room = Room(self._store.reservations, budgets)
        self._chooser = Chooser(self._store, budgets, room)
        self.reservations = room.reservations

    def find(self, reference: str, token: str | None, session: str | None) -> Caller | None:
        """The agent, if the token's holder may ask about it and it has claimed the session.

        In any other case `Agents` has to look, and to say what is wrong.
        """
        name, id = split_reference(reference)
        if session and not session.isprintable():
            return None
        with nullcontext() if token is None else failing_closed(), suppress(msgspec.DecodeError):
            record = self._store.record(id) if id else (self._store.latest(name) or (None, 0))[0]
            if record and record.name == name and (not session or self._store.has_open_claim(record.id, session)):
                caller = cast("Caller", record)
                return caller if token is None or self._is_at_or_above(token, caller) else None
        return None

    def check(self, caller: Caller, kind: str, **options: Any) -> None:
        """As `Gate.check`, for a caller from `find`."""
        self._chooser.check(cast("Call", _Call(caller, kind)), **options)

    def _is_at_or_above(self, token: str, caller: Caller) -> bool:
        """A holder that is on a live chain is live itself."""
        holder, (live, _) = self._store.holder(hash_token(token)), self._chooser.chains(caller)
        return holder is not None and any(holder.id in chain.agent_ids for chain in live)


def _decoder(shape: type[Struct]) -> Callable[[str], Any]:
    return msgspec.json.Decoder(shape).decode
