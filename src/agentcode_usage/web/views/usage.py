"""Usage: a period at a glance."""

from datetime import date, timedelta
from operator import attrgetter

from msgspec.structs import asdict

from agentcode_usage.history.reports.calendar import label
from agentcode_usage.history.reports.overview import change
from agentcode_usage.history.reports.query import Query, Selection
from agentcode_usage.history.reports.results import Report, Row
from agentcode_usage.web.groups import added, grouped
from agentcode_usage.web.selection import FILTERS, PARAMETERS, filters, period
from agentcode_usage.web.visit import Content, Visit

DAYS = 30
SHOWN_SESSIONS = 10

_BREAKDOWNS = tuple(key for key in FILTERS if key != "session")
_MOST_BARS = 120


def view(visit: Visit) -> Content:
    visit.accept(*PARAMETERS)
    host, dates, chosen = visit.host, period(visit, DAYS), filters(visit)
    query = Query(host.environment, (), dates | chosen)  # a wrong call fails before a long scan
    if not visit.catch_up():
        return {"totals": None}

    report = _report(visit, ("day", "session", *_BREAKDOWNS), dates | chosen)
    rows, calendar = report.rows, visit.calendar
    keys = [key for key in _BREAKDOWNS if key in report.by]
    last = min(calendar.today, calendar.day_of(query.until - 1) if dates["until"] else date.max)
    first = calendar.day_of(query.since) if dates["since"] else _day(rows[0]) if rows else last
    last = max(first, last)
    before = _before(visit, query, first, last, chosen)
    unit, timeline = _timeline(rows, first, last)
    sessions = grouped(rows, "harness", "session")
    is_new = not rows and not host.report("harness", scan=False).rows
    return {
        "first_day": first,
        "last_day": last,
        "totals": report.totals,
        "before": before and before.totals,
        "change": before and change(report.totals, before.totals),
        "period": unit,
        "timeline": timeline,
        "by": {key: [_group(group, key) for group in grouped(rows, key)] for key in keys},
        "session_count": len(sessions),
        "costliest_sessions": [_session(group) for group in sessions[:SHOWN_SESSIONS]],
        "filters": chosen,
        "choices": _choices(visit, rows, dates, chosen),
        "unpriced_models": report.unpriced_models,
        "gaps": report.gaps,
        "notes": report.notes,
        "looked_in": [asdict(place) for place in host.history.places] if is_new else None,
    }


def _report(visit: Visit, by: tuple[str, ...], selection: Selection) -> Report:
    """Agents are kept in another store, whose failure costs only that key."""
    with visit.part("Agents"):
        return visit.host.report(by, scan=False, **selection)
    return visit.host.report([key for key in by if key != "agent"], scan=False, **selection)


def _before(visit: Visit, query: Query, first: date, last: date, chosen: Selection) -> Report | None:
    """As many days again, if the period is a run of whole days."""
    calendar, days = visit.calendar, last - first + timedelta(1)
    is_whole = query.since == calendar.bound(first, is_end=False) and query.until >= calendar.bound(last, is_end=True)
    if not (query.since and is_whole):
        return None
    earlier: Selection = {"since": first - days, "until": first - timedelta(1), "tz": calendar.zone}
    return visit.host.report((), scan=False, **(earlier | chosen))


def _timeline(rows: list[Row], first: date, last: date) -> tuple[str, list[Content]]:
    days = (last - first).days + 1
    unit = "day" if days <= _MOST_BARS else "week" if days <= 7 * _MOST_BARS else "month"
    if unit != "day":
        labels = {day: label(unit, date.fromisoformat(day or "")) for day in {row.day for row in rows}}
        for row in rows:
            setattr(row, unit, labels[row.day])
    timeline = [added(group, unit, "harness") for group in grouped(rows, unit, "harness")]
    return unit, sorted(timeline, key=lambda row: row[unit])


def _group(rows: list[Row], key: str) -> Content:
    if key != "agent":
        return added(rows, key)
    harnesses = sorted({row.harness or "" for row in rows})
    return added(rows, key) | {"harnesses": harnesses, "costliest_model": grouped(rows, "model")[0][0].model}


def _session(rows: list[Row]) -> Content:
    facts = {"agent": grouped(rows, "agent")[0][0].agent, "last_day": _day(rows[-1])}
    return added(rows, "session", "harness", "title", "project") | facts


def _choices(visit: Visit, rows: list[Row], dates: Selection, chosen: Selection) -> dict[str, list[str]]:
    """What each filter can be set to. Those in use, and the harness, look beyond what is selected."""
    wide = tuple(key for key in _BREAKDOWNS if key in chosen or key == "harness")
    unfiltered = _report(visit, wide, dates).rows if chosen else rows
    names = {key: set(map(attrgetter(key), unfiltered if key in wide else rows)) for key in _BREAKDOWNS}
    return {key: sorted(names[key] - {None}) if len(names.get(key, ())) > 1 else [] for key in FILTERS}


def _day(row: Row) -> date:
    return date.fromisoformat(row.day or "")
