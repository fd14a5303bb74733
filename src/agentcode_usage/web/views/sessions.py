"""Sessions: the list of all, and one with where its cost came from."""

from collections.abc import Callable
from typing import Any

from agentcode_usage import InputError, Row, Selection, SessionExplanation, Sums
from agentcode_usage.web import selection
from agentcode_usage.web.visit import Content, Visit

_ORDERS: dict[str, Callable[[Row], Any]] = {
    "title": lambda row: (row.title is None, (row.title or "").casefold()),
    "project": lambda row: (row.project is None, (row.project or "").casefold()),
    "harness": lambda row: row.harness,
    "last": lambda row: row.last_at,
    "requests": lambda row: row.requests,
    "tokens": lambda row: row.tokens,
    "cost": lambda row: (row.cost_usd is None, row.cost_usd or 0, row.tokens),  # unknown is not the cheapest
}
_SORTS = tuple(f"{sign}{key}" for key in _ORDERS for sign in ("", "-"))


def listing(visit: Visit) -> Content:
    host, selected, sort = visit.host, selection.read(visit), visit.choice("sort", _SORTS) or "-last"
    if not visit.read_new_logs():
        return {"sessions": None}
    report = host.report("session", scan=False, **selected)
    words, zone = visit.query.get("q", "").casefold().split(), visit.calendar.zone
    rows = [row for row in report.rows if _fits(row, words)] if words else report.rows
    rows = sorted(rows, key=_ORDERS[sort.lstrip("-")], reverse=sort.startswith("-"))

    def last_day(row: Row) -> str | None:
        return row.last_at.astimezone(zone).date().isoformat() if row.last_at else None

    in_json = (row.pick(report.columns) | {"last_day": last_day(row)} for row in rows)
    return {
        "sessions": list(in_json) if visit.wants_json else rows,
        "session_count": len(report.rows),
        "unpriced_models": report.unpriced_models,
        "gaps": list(map(str, report.gaps)),
        "_report": report,
        "_sort": sort,
        "_last_day": last_day,
    }


def one(visit: Visit) -> Content:
    visit.accept("harness", "id", "page", "from")  # the id is in the query because it can hold slashes
    harness, id = visit.query.get("harness"), visit.query.get("id")
    if not (harness and id):
        raise InputError("name a session by its harness and id")
    origin = _origin(visit)
    if not visit.read_new_logs():
        return {"session": None, "_origin": origin}
    found = visit.host.session(id, harness=harness, scan=False)
    others = [each for each in found.unlisted.sessions if each != found.id] if found.unlisted else []
    selected = None
    with visit.part("Selection"):
        selected = _selected_part(origin, found) if "from" in visit.query else None
    return {
        "session": found,
        "unpriced_models": found.unpriced_models,
        "incomplete_sums": found.incomplete_sums,
        "selected": selected,
        "_origin": origin,
        "_sharing": list(visit.host.short_ids(others).values()) if others else [],
    }


def _fits(row: Row, words: list[str]) -> bool:
    text = " ".join(filter(None, (row.title, row.project, row.harness, row.session))).casefold()
    return all(word in text for word in words)


def _origin(visit: Visit) -> Visit:
    """The page that the session was opened from. Its `harness` and `page` mean something else than this page's."""
    path, _, query = (visit.query.get("from") or selection.link(visit, "sessions")).partition("?")
    if (page := "usage" if path == "./" else path) not in selection.OWN_PARAMETERS:
        raise InputError("from must be the address of Usage, Sessions or a table, such as sessions?days=7")
    return visit.at(page, query)


def _selected_part(origin: Visit, session: SessionExplanation) -> Sums | None:
    """What the list showed of the session, where that is not all of it."""
    own: Selection = {"harness": session.harness, "session": session.id}
    part = origin.host.report((), scan=False, **(selection.read(origin) | own))
    is_whole = (part.totals.requests, part.totals.tokens) == (session.totals.requests, session.totals.tokens)
    return None if is_whole else part.totals
