"""A period at a glance: what the bare command and the Usage page both show."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from copy import copy
from datetime import date, timedelta
from decimal import Decimal
from typing import Any

from agentcode_usage.base.config import AccountSettings
from agentcode_usage.base.ranking import leading
from agentcode_usage.base.results import Result
from agentcode_usage.history.gaps import Gap
from agentcode_usage.history.ledger.coverage import load_unseen
from agentcode_usage.history.ledger.rollup import QUARTER_MS
from agentcode_usage.history.reports.calendar import DAY_MS, period_of
from agentcode_usage.history.reports.dimensions import ACCOUNT
from agentcode_usage.history.reports.doubt import row_test
from agentcode_usage.history.reports.inputs import Inputs
from agentcode_usage.history.reports.pricing import Tally, total
from agentcode_usage.history.reports.query import Query
from agentcode_usage.history.reports.results import Row, Sums, row_fields
from agentcode_usage.history.reports.summary import add_up, summarise

COSTLIEST_SESSIONS = 10

_MOST_PERIODS = 120
_EARLY_MS = 7 * DAY_MS
_SESSION_KEYS = ("session", "harness", "title", "project")

_Part = tuple[dict[str, Any], Tally]
"""The sums of one combination of all the overview's keys."""


class OverviewRow(Row, gc=False):
    harnesses: list[str] | None = None
    costliest_model: str | None = None
    """With `harnesses`, this is set in a row by agent."""
    last_day: str | None = None
    """Set in a session's row, whose `agent` is the one that spent most in it."""


class PlanUse(Result):
    """What was used through an account that has a monthly price."""

    account: str
    harness: str
    monthly_usd: Decimal
    totals: Sums
    """Its `cost_usd` is what that use would have cost at API prices."""


class Overview(Result):
    first_day: date
    last_day: date
    totals: Sums
    before: Sums | None
    """The totals of as many days before. None unless the selection is a run of whole days."""
    change: Decimal | None
    """0.1 means that cost is up 10% on `before`. None where either figure is too uncertain to compare."""
    no_comparison: str | None
    """Why `before` is None, where the ledger cannot have seen both periods whole."""
    period: str
    """`day`, or `week` or `month` where there would be too many days for a chart."""
    timeline: list[OverviewRow]
    """By period and harness, oldest first."""
    by: dict[str, list[OverviewRow]]
    session_count: int
    costliest_sessions: list[OverviewRow]
    unpriced_models: list[str]
    gaps: list[Gap]
    notes: list[str]
    incomplete_sums: int
    plans: list[PlanUse]

    def periods(self) -> dict[str, list[date]]:
        """The days of each period, under the name that it has in `timeline`."""
        days = defaultdict(list)
        for offset in range((self.last_day - self.first_day).days + 1):
            day = self.first_day + timedelta(offset)
            days[period_of(self.period, day)].append(day)
        return dict(days)

    def _json_fields(self) -> dict[str, Any]:
        def shown(rows: list[OverviewRow], *keys: str) -> list[dict[str, Any]]:
            return [row.pick(keys) for row in rows]

        about = {"agent": ("harnesses", "costliest_model")}
        return super()._json_fields() | {
            "timeline": shown(self.timeline, self.period, "harness"),
            "by": {key: shown(rows, key, *about.get(key, ())) for key, rows in self.by.items()},
            "costliest_sessions": shown(self.costliest_sessions, *_SESSION_KEYS, "agent", "last_day"),
            "gaps": list(map(str, self.gaps)),
        }


def build_overview(inputs: Inputs, query: Query, accounts: Mapping[str, AccountSettings]) -> Overview:
    """The rollup is read once, by all keys together. Each table is then a regrouping of those sums."""
    finest = copy(query)
    finest.by = ("day", "session", "harness", "model", *query.by)
    found = add_up(inputs, finest)
    parts = [(dict(labels), tally) for labels, tally in found.own.items()]
    first, last = _days(query, (keys["day"] for keys, _ in parts))
    days = (last - first).days + 1
    period = "day" if days <= _MOST_PERIODS else "week" if days <= 7 * _MOST_PERIODS else "month"
    periods = {day: period_of(period, date.fromisoformat(day or "")) for day in {keys["day"] for keys, _ in parts}}
    for keys, _ in parts:
        keys[period] = periods[keys["day"]]

    def rows(groups: list[list[_Part]], *by: str) -> list[OverviewRow]:
        has_gap = row_test(found.reaches, query, by)
        return [_row(group, by, has_gap(group[0][0])) for group in groups]

    sessions, earlier = _grouped(parts, "harness", "session"), _earlier(query, first, last)
    coarse = parts if query.periods or "session" in query.by else _summed_by(parts, "harness", "model", *query.by)
    timeline = rows(_grouped(parts, period, "harness"), period, "harness")
    no_comparison = _why_not_seen_whole(inputs, query, earlier) if earlier else None
    before = summarise(inputs, earlier).totals if earlier and not no_comparison else None
    return Overview(
        first_day=first,
        last_day=last,
        totals=found.totals,
        before=before,
        change=_change(found.totals, before),
        no_comparison=no_comparison,
        period=period,
        timeline=sorted(timeline, key=lambda row: getattr(row, period)),
        by={key: rows(_grouped(coarse, key), key) for key in query.by},
        session_count=len(sessions),
        costliest_sessions=leading(rows(_contenders(sessions), *_SESSION_KEYS), COSTLIEST_SESSIONS),
        unpriced_models=found.unpriced_models,
        gaps=found.gaps,
        notes=inputs.notes,
        incomplete_sums=found.incomplete_sums,
        plans=_plans(inputs, query, accounts),
    )


def _plans(inputs: Inputs, query: Query, accounts: Mapping[str, AccountSettings]) -> list[PlanUse]:
    plans = []
    for name, account in accounts.items():
        if account.monthly_usd and query.admits(ACCOUNT, name) and query.admits("harness", account.harness):
            own = copy(query)
            own.by, own.filters = (), query.filters | {ACCOUNT: {name}, "harness": {account.harness}}
            plans.append(PlanUse(name, account.harness, Decimal(str(account.monthly_usd)), add_up(inputs, own).totals))
    return plans


def _days(query: Query, active: Iterable[Any]) -> tuple[date, date]:
    calendar = query.calendar
    last = calendar.day_of(min(query.until - 1, calendar.bound(calendar.today, is_end=False)))
    first = calendar.day_of(query.since) if query.has_start else date.fromisoformat(min(active, default=str(last)))
    return first, max(first, last)


def _earlier(query: Query, first: date, last: date) -> Query | None:
    """The query for as many days before, if its range is a run of whole days."""
    calendar = query.calendar
    is_whole = query.since == calendar.bound(first, is_end=False) and (
        query.ends_now or query.until >= calendar.bound(last, is_end=True)
    )
    if not (query.since and is_whole):
        return None
    earlier = copy(query)
    earlier.by, earlier.until = (), query.since
    earlier.since = max(calendar.bound(first - (last - first + timedelta(1)), is_end=False), 0)
    return earlier


def _why_not_seen_whole(inputs: Inputs, query: Query, earlier: Query) -> str | None:
    """Some harnesses delete idle logs, so a period that passed long before a scan may be mostly missing."""
    for harness, since, until in load_unseen(inputs.db):
        since, until = max(since, earlier.since), min(until, query.until)
        if since < until and query.admits("harness", harness) and not _kept_idle_logs(inputs, harness, since, until):
            day = query.calendar.day_of(until)
            return (
                f"Cost is not compared with the days before: {harness} deletes old logs, "
                f"so what it spent before {day.day} {day:%b %Y} was not all seen."
            )
    return None


def _kept_idle_logs(inputs: Inputs, harness: str, since: int, until: int) -> bool:
    """A session that ended early in the span, and was still read, shows that nothing was being deleted."""
    end = since + min(_EARLY_MS, (until - since) // 2)
    active = inputs.db.execute(
        "SELECT DISTINCT session FROM rollup WHERE quarter >= ? AND quarter < ?",
        (since // QUARTER_MS, end // QUARTER_MS),
    )
    lineages = inputs.lineages.of([id for (id,) in active]).values()
    return any(top.harness == harness and 0 < top.latest < end for *_, top in lineages)


def _change(now: Sums, before: Sums | None) -> Decimal | None:
    if before is None or now.partial or before.partial or now.cost_usd is None or not before.cost_usd:
        return None
    return now.cost_usd / before.cost_usd - 1


def _grouped(parts: list[_Part], *keys: str) -> list[list[_Part]]:
    """The parts that agree in `keys`: the costliest group first, and then the one with most tokens."""
    return sorted(_groups(parts, keys), key=_weight, reverse=True)


def _summed_by(parts: list[_Part], *keys: str) -> list[_Part]:
    """One part for all that agree in `keys`. Its other keys mean nothing."""
    return [(group[0][0], total([tally for _, tally in group])) for group in _groups(parts, keys)]


def _groups(parts: list[_Part], keys: Iterable[str]) -> Iterable[list[_Part]]:
    groups = defaultdict(list)
    for part in parts:
        groups[tuple(map(part[0].get, keys))].append(part)
    return groups.values()


def _contenders(sessions: list[list[_Part]]) -> list[list[_Part]]:
    """The sessions that may be among the costliest, so that no row is built for the others."""
    unpriced = [each for each in sessions[COSTLIEST_SESSIONS:] if any(tally.unpriced for _, tally in each)]
    return sessions[:COSTLIEST_SESSIONS] + unpriced


def _weight(group: list[_Part]) -> tuple[int, int]:
    cost = tokens = 0
    for _, tally in group:
        cost, tokens = cost + tally.recorded + tally.estimated, tokens + tally.tokens
    return cost, tokens


def _row(group: list[_Part], by: tuple[str, ...], has_gap: bool) -> OverviewRow:
    fields = row_fields({key: group[0][0][key] for key in by})
    if by == ("agent",):
        fields["harnesses"] = sorted({keys["harness"] for keys, _ in group})
        fields["costliest_model"] = _costliest(group, "model")
    elif "session" in by:
        fields |= {"agent": _costliest(group, "agent"), "last_day": max(keys["day"] for keys, _ in group)}
    return total([tally for _, tally in group]).sums(OverviewRow, has_gap, **fields)


def _costliest(group: list[_Part], key: str) -> object:
    keys, _ = _grouped(group, key)[0][0]
    return keys.get(key)
