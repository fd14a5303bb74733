"""Which of a report's rows a gap may have made too low."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from itertools import product

from msgspec import Struct

from agentcode_usage.history.ledger.schema import StoredGap
from agentcode_usage.history.reports.dimensions import PERIODS
from agentcode_usage.history.reports.query import Query

_LAST_DAY_MS = 253_370_000_000_000  # early in the year 9999, which every zone can still name


class Reach(Struct):
    """Where the requests that a gap hides would have gone."""

    gap: StoredGap
    values: dict[str, Collection[str | None]]
    """What they can have for each key. A key that is missing here can have any value."""
    agents: Collection[str | None] | None = None
    """The agents in whose subtrees they count, where that is known."""


def row_test(
    reaches: Iterable[Reach], query: Query, by: Collection[str], *, of_subtree: bool = False
) -> Callable[[Mapping[str, object]], bool]:
    """A test of whether any gap reaches the row with these keys. Its cost does not grow with the number of gaps."""
    periods = [period for period in PERIODS if period in by]
    spans: dict[tuple[str, ...], dict[tuple[object, ...], set[tuple[str, str]]]] = defaultdict(lambda: defaultdict(set))
    for reach in reaches:
        values = reach.values | ({"agent": reach.agents} if of_subtree and reach.agents is not None else {})
        keys = tuple(key for key in by if key in values)
        times = (min(ms, _LAST_DAY_MS) for ms in (reach.gap.since, reach.gap.until))
        first, last = (query.calendar.period_at(periods[0], ms) if periods else "" for ms in times)
        for combination in product(*(values[key] for key in keys)):
            spans[keys][combination].add((first, last))

    def is_reached(row: Mapping[str, object]) -> bool:
        period = str(row[periods[0]]) if periods else ""
        found = (span for keys, known in spans.items() for span in known.get(tuple(row[key] for key in keys), ()))
        return any(first <= period <= last for first, last in found)

    return is_reached if spans else lambda row: False
