"""Regroups one fine report in several ways, which is much quicker than asking for a report each."""

from collections import defaultdict
from collections.abc import Iterable
from decimal import Decimal
from operator import attrgetter
from typing import Any

from agentcode_usage.history.reports.results import Row, Sums

_FLAGS = ("unpriced", "partial")
_AMOUNTS = tuple(name for name in Sums.__struct_fields__ if name not in (*_FLAGS, "cost_usd"))


def grouped(rows: Iterable[Row], *keys: str) -> list[list[Row]]:
    """The rows that agree in `keys`: costliest first, then those with most tokens."""
    groups: dict[object, list[Row]] = defaultdict(list)
    key_of = attrgetter(*keys)
    for row in rows:
        groups[key_of(row)].append(row)
    return sorted(groups.values(), key=_weight, reverse=True)


def added(rows: list[Row], *keys: str) -> dict[str, Any]:
    """A group as one row of `report --json`."""
    costs = [row.cost_usd for row in rows if row.cost_usd is not None]
    return {
        **{key: getattr(rows[0], key) for key in keys},
        **{name: sum(map(attrgetter(name), rows)) for name in _AMOUNTS},
        **{name: any(map(attrgetter(name), rows)) for name in _FLAGS},
        "cost_usd": sum(costs) if costs else None,
    }


def _weight(rows: list[Row]) -> tuple[Decimal | int, int]:
    return sum([row.cost_usd for row in rows if row.cost_usd]), sum([row.tokens for row in rows])
