"""Sums of reservations, for the models and for the checks that do without them."""

from collections.abc import Iterable
from decimal import Decimal
from typing import Protocol


class Reserved(Protocol):
    @property
    def budgets(self) -> tuple[str, ...]: ...
    @property
    def usd(self) -> Decimal: ...


def reserved_under(agent_id: str, reservations: Iterable[Reserved]) -> Decimal:
    """How much the reservations hold of this agent's budget."""
    return sum((each.usd for each in reservations if agent_id in each.budgets), Decimal(0))
