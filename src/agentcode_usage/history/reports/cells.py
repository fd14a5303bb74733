"""Reads the rollup in the coarsest pieces that a query can still label and price."""

from collections.abc import Iterable, Mapping
from itertools import pairwise

from msgspec import Struct

from agentcode_usage.base.database import Connection
from agentcode_usage.history.ledger.rollup import COUNTED, QUARTER_MS, load_thresholds, summarise
from agentcode_usage.history.ledger.schema import AMOUNTS, GROUP
from agentcode_usage.history.ledger.tables import load_groups
from agentcode_usage.history.prices.schedule import Schedule
from agentcode_usage.history.reports.calendar import DAY_MS
from agentcode_usage.history.reports.query import Query

Cell = tuple[int, ...]
"""A rollup row that may stand for many: a quarter-hour, session or 0, profile, band, labels, and amounts."""

_SUMS = ", ".join(f"CAST(SUM({column}) AS BIGINT)" for column in ("records", *AMOUNTS))


class Detail(Struct):
    """What a query must tell apart. Each id is added to the one that it maps to, and one that is missing to 0."""

    sessions: Mapping[int, int] | None
    """None keeps all sessions apart."""
    label_sets: Mapping[int, int]


def read_cells(db: Connection, query: Query, schedules: Iterable[Schedule], detail: Detail) -> list[Cell]:
    """All that lies in the query's range."""
    first, end = -(-query.since // QUARTER_MS), query.until // QUARTER_MS
    if first > end:
        return _from_records(db, query.since, query.until)
    edges = _from_records(db, query.since, first * QUARTER_MS) + _from_records(db, end * QUARTER_MS, query.until)
    spans = ", ".join(f"({start}, {stop})" for start, stop in pairwise(_cuts(db, query, schedules, first, end)))
    if not spans:
        return edges
    tables, joins, columns = [f"spans (start, stop) AS (VALUES {spans})"], [], []
    for column, alike in (("session", detail.sessions), ("labels", detail.label_sets)):
        if alike:
            tables.append(f"{column}_map (id, alike) AS (VALUES {', '.join(map(str, alike.items()))})")
            # Without `+ 0` the two sides differ in type for SQLite, which then makes no index for the join.
            joins.append(f"LEFT JOIN {column}_map ON {column}_map.id = {column} + 0")
        columns.append(column if alike is None else f"COALESCE({column}_map.alike, 0)" if alike else "0 + 0")
    order = "5, 2, start" if detail.label_sets else "2, start, 5" if detail.sessions else "start, 2, 5"
    quarter = "MAX(quarter)" if "session" in query.by else "start"  # all of a span has one period and one price
    sql = (  # SQLite sorts sooner when the first key tells most rows apart
        f"WITH {', '.join(tables)} SELECT {quarter}, {columns[0]}, profile, band, {columns[1]}, {_SUMS}"
        f" FROM spans CROSS JOIN rollup {' '.join(joins)}"
        f" WHERE quarter >= start AND quarter < stop GROUP BY {order}, 3, 4"
    )
    return edges + db.execute(sql).fetchall()


def _cuts(db: Connection, query: Query, schedules: Iterable[Schedule], first: int, end: int) -> list[int]:
    """The quarter-hours at which a period or a price begins, where there is anything to count."""
    sql = f"SELECT DISTINCT quarter / {DAY_MS // QUARTER_MS} FROM rollup WHERE quarter >= ? AND quarter < ?"
    days = [day for (day,) in db.execute(sql, (first, end))]
    if not days:
        return []
    instants, daily = set[int](), set[int]()
    for schedule in schedules:
        instants.update(schedule.changes)
        daily.update(schedule.daily and (0, *schedule.daily))
    for day in days:
        instants.update(day * DAY_MS + offset for offset in daily)
        for period in query.periods:
            instants.update(query.calendar.starts_around(period, day))
    quarters = {-(-instant // QUARTER_MS) for instant in instants}
    return sorted({first, end, *(quarter for quarter in quarters if first < quarter < end)})


def _from_records(db: Connection, since: int, until: int) -> list[Cell]:
    """Part of one quarter-hour. A machine's own records have no index by time, so the rollup is asked first."""
    holds_any = "SELECT 1 FROM rollup WHERE quarter = ? LIMIT 1"
    if since >= until or not db.execute(holds_any, (since // QUARTER_MS,)).fetchone():
        return []
    records = db.execute(f"{COUNTED} AND at >= ? AND at < ?", (since, until)).fetchall()
    return summarise(records, load_groups(db, {record[GROUP] for record in records}), load_thresholds(db))
