"""The pages about what was spent: a period at a glance, one whole table, and one session."""

from typing import Any, cast

from agentcode_usage import REPORT_KEYS, InputError, Overview, Report, Selection
from agentcode_usage.base.labels import split_pairs
from agentcode_usage.web.visit import Content, Visit

DAYS = 30
FILTERS = tuple(key for key in Selection.__annotations__ if key in REPORT_KEYS)
PARAMETERS = ("days", "since", "until", "tz", *FILTERS, "where")

_BREAKDOWNS = tuple(key for key in FILTERS if key != "session")


def overview(visit: Visit) -> Content:
    visit.accept(*PARAMETERS)
    host, dates, chosen = visit.host, _period(visit, DAYS) | _where(visit), _filters(visit)
    host.check_report(**(dates | chosen))
    if not visit.read_new_logs():
        return {"totals": None}
    found = _overview(visit, _BREAKDOWNS, dates | chosen)
    is_new = not found.timeline and not host.report("harness", scan=False).rows
    return {
        "result": found,
        "filters": chosen,
        "labels": _label_keys(visit),
        "choices": _choices(visit, found, dates, chosen),
        "looked_in": host.history.places if is_new else None,
    }


def table(visit: Visit) -> Content:
    report = read_report(visit)
    return {"result": report, "by": report.by} if report else {"totals": None}


def read_report(visit: Visit) -> Report | None:
    """None while the first scan is under way."""
    visit.accept("by", *PARAMETERS, "page")
    by, selection = visit.query.get("by", "day"), _period(visit, None) | _where(visit) | _filters(visit)
    visit.host.check_report(by, **selection)
    return visit.host.report(by, scan=False, **selection) if visit.read_new_logs() else None


def session(visit: Visit) -> Content:
    visit.accept("harness", "id", "tz", "page")  # the id is in the query because it can hold slashes
    harness, id = visit.query.get("harness"), visit.query.get("id")
    if not (harness and id):
        raise InputError("name a session by its harness and id")
    if not visit.read_new_logs():
        return {"session": None}
    found = visit.host.sessions(harness=harness, session=id, tz=visit.calendar.zone, scan=False)
    if not found:
        raise InputError(f"{harness} has no session {id!r}")
    report = visit.host.report((), harness=harness, session=found[0].id, scan=False)
    return {"session": found[0], "unpriced_models": report.unpriced_models, "incomplete_sums": report.incomplete_sums}


def _overview(visit: Visit, by: tuple[str, ...], selection: Selection) -> Overview:
    """Agents are kept in another store, whose failure costs only that key."""
    with visit.part("Agents"):
        return visit.host.overview(by, days=None, scan=False, **selection)
    return visit.host.overview([key for key in by if key != "agent"], days=None, scan=False, **selection)


def _label_keys(visit: Visit) -> list[str]:
    with visit.part("Agents"):
        return visit.host.labels(scan=False)
    return []


def _choices(visit: Visit, found: Overview, dates: Selection, chosen: Selection) -> dict[str, list[str]]:
    """What each filter can be set to. Those in use, and the harness, look beyond what is selected."""
    wide = tuple(key for key in _BREAKDOWNS if key in chosen or key == "harness")
    tables = found.by | (_overview(visit, wide, dates).by if chosen else {})
    names = {key: [getattr(row, key) for row in rows] for key, rows in tables.items()}
    return {key: sorted(filter(None, names[key])) if len(names.get(key, ())) > 1 else [] for key in FILTERS}


def _period(visit: Visit, default_days: int | None) -> Selection:
    """`since` and `until` as the command takes them, or the last `days`, which moves on with the calendar."""
    since, until, days, zone = (visit.query.get(name) or None for name in ("since", "until", "days", "tz"))
    if days and (since or until):
        raise InputError("give either days, or since and until")
    if since or until or days == "all" or not (days or default_days):
        return {"since": since, "until": until, "tz": zone}
    first, last = visit.calendar.last_days(visit.number("days", default_days or 0))
    return {"since": first, "until": last, "tz": zone}


def _where(visit: Visit) -> Selection:
    return {"where": split_pairs(filter(None, visit.query.getlist("where")))}


def _filters(visit: Visit) -> Selection:
    chosen: dict[str, Any] = {key: list(filter(None, visit.query.getlist(key))) for key in FILTERS}
    return cast("Selection", {key: names for key, names in chosen.items() if names})
