"""The geometry of the cost chart. Lengths are percentages, so that it stretches while its text does not."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from itertools import groupby

from agentcode_usage import Overview, Row

COLOURS = 4
_DATES_ON_AXIS = 8


@dataclass
class Piece:
    series: int
    bottom: float
    height: float


@dataclass
class Bar:
    first: date
    last: date
    rows: list[Row]
    """One for each harness."""
    pieces: list[Piece] = field(default_factory=list)
    height: float = 0


class Chart:
    """A bar for each day, week or month of an overview, stacked by harness."""

    def __init__(self, overview: Overview, harnesses: Sequence[str]) -> None:
        """Where there are more `harnesses` than colours, those at the end share the last."""
        named = sorted(harnesses if len(harnesses) <= COLOURS else harnesses[: COLOURS - 1])
        rows = overview.timeline
        series = {row.harness: named.index(row.harness) if row.harness in named else len(named) for row in rows}
        self.legend = {index: [*named, "Other"][index] for index in sorted(series.values())}

        by_period: dict[str, list[Row]] = defaultdict(list)
        for row in sorted(rows, key=lambda row: series[row.harness]):
            by_period[getattr(row, overview.period)].append(row)
        self.bars = [Bar(days[0], days[-1], by_period[name]) for name, days in overview.periods().items()]
        self.date_every = math.ceil(len(self.bars) / _DATES_ON_AXIS)

        self.ticks = _ticks(max(_cost(bar.rows) for bar in self.bars))
        for bar in self.bars:
            for index, shared in groupby(bar.rows, lambda row: series[row.harness]):
                if height := float(100 * _cost(shared) / self.ticks[-1]):
                    bar.pieces.append(Piece(index, bar.height, height))
                    bar.height += height


def _cost(rows: Iterable[Row]) -> Decimal:
    return Decimal(sum(row.cost_usd or 0 for row in rows))


def _ticks(peak: Decimal) -> list[Decimal]:
    """Round amounts from 0 to just above `peak`, in at most five steps."""
    peak = max(peak * Decimal("1.04"), Decimal("0.04"))  # room for the mark on a partial bar
    power = Decimal(10) ** (peak.adjusted() - 1)
    step = next(power * factor for factor in (2, 5, 10, 20) if peak <= 5 * power * factor)
    return [step * count for count in range(math.ceil(peak / step) + 1)]
