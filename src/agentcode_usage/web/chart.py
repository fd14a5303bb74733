"""The geometry of the cost chart. Lengths are percentages, so that it stretches while its text does not."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, timedelta
from decimal import Decimal
from itertools import groupby
from typing import Any

from agentcode_usage.history.reports.calendar import label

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
    rows: list[Mapping[str, Any]]
    """One for each harness."""
    pieces: list[Piece] = field(default_factory=list)
    height: float = 0


class Chart:
    """A bar for each day, week or month from `first` to `last`, stacked by harness."""

    def __init__(
        self, rows: Sequence[Mapping[str, Any]], period: str, first: date, last: date, harnesses: Sequence[str]
    ) -> None:
        """Where there are more `harnesses` than colours, those at the end share the last."""
        named = sorted(harnesses if len(harnesses) <= COLOURS else harnesses[: COLOURS - 1])
        series = {
            row["harness"]: named.index(row["harness"]) if row["harness"] in named else len(named) for row in rows
        }
        self.legend = {index: [*named, "Other"][index] for index in sorted(series.values())}

        by_period = defaultdict(list)
        for row in sorted(rows, key=lambda row: series[row["harness"]]):
            by_period[row[period]].append(row)
        days = (first + timedelta(offset) for offset in range((last - first).days + 1))
        spans = {name: list(span) for name, span in groupby(days, lambda day: label(period, day))}
        self.bars = [Bar(span[0], span[-1], by_period[name]) for name, span in spans.items()]
        self.date_every = math.ceil(len(self.bars) / _DATES_ON_AXIS)

        self.ticks = _ticks(max(_cost(bar.rows) for bar in self.bars))
        for bar in self.bars:
            for index, shared in groupby(bar.rows, lambda row: series[row["harness"]]):
                if height := float(100 * _cost(shared) / self.ticks[-1]):
                    bar.pieces.append(Piece(index, bar.height, height))
                    bar.height += height


def _cost(rows: Iterable[Mapping[str, Any]]) -> Decimal:
    return Decimal(sum(row["cost_usd"] or 0 for row in rows))


def _ticks(peak: Decimal) -> list[Decimal]:
    """Round amounts from 0 to just above `peak`, in at most five steps."""
    peak = max(peak * Decimal("1.04"), Decimal("0.04"))  # room for the mark on a partial bar
    power = Decimal(10) ** (peak.adjusted() - 1)
    step = next(power * factor for factor in (2, 5, 10, 20) if peak <= 5 * power * factor)
    return [step * count for count in range(math.ceil(peak / step) + 1)]
