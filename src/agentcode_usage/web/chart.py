"""The geometry of the charts. Lengths are percentages, so that a chart stretches while its text does not."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime
from decimal import Decimal
from itertools import groupby

from agentcode_usage import Overview, Row, SessionPoint

COLOURS = 4
_DATES_ON_AXIS = 8
_CURVE_COLUMNS = 500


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


class Curve:
    """One field of a session's points, which changes in steps over time."""

    def __init__(self, points: Iterable[SessionPoint], field: str, start: datetime, end: datetime) -> None:
        self._start, self._seconds = start, (end - start).total_seconds()
        known = [(self.x(each.at), Decimal(amount)) for each in points if (amount := getattr(each, field)) is not None]
        self.peak = max((amount for _, amount in known), default=Decimal(0))
        self.ticks = _ticks(self.peak)
        steps = []
        # However many requests share a column, its highest and its last amount draw the same picture.
        for column, shared in groupby(known, lambda point: round(point[0] * _CURVE_COLUMNS / 100)):
            amounts = [amount for _, amount in shared]
            heights = (f"V{100 - 100 * each / self.ticks[-1]:.1f}" for each in (max(amounts), amounts[-1]))
            steps.append(f"H{100 * column / _CURVE_COLUMNS:g}{''.join(dict.fromkeys(heights))}")
        self.path = f"M{known[0][0]:.1f} 100{''.join(steps)}H100" if known else ""

    def x(self, at: datetime) -> float:
        return 100 * (at - self._start).total_seconds() / self._seconds if self._seconds else 0


def _cost(rows: Iterable[Row]) -> Decimal:
    return Decimal(sum(row.cost_usd or 0 for row in rows))


def _ticks(peak: Decimal) -> list[Decimal]:
    """Round amounts from 0 to just above `peak`, in at most five steps."""
    peak = max(peak * Decimal("1.04"), Decimal("0.04"))  # room for the mark on a partial bar
    power = Decimal(10) ** (peak.adjusted() - 1)
    step = next(power * factor for factor in (2, 5, 10, 20) if peak <= 5 * power * factor)
    return [step * count for count in range(math.ceil(peak / step) + 1)]
