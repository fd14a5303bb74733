"""The pages about what was spent: a period at a glance, and one whole table."""

from functools import partial

from agentcode_usage import InputError, Report
from agentcode_usage.web import selection
from agentcode_usage.web.visit import Content, Visit


def overview(visit: Visit) -> Content:
    host, selected = visit.host, selection.read(visit)
    if (group := visit.query.get("group", "").strip().lower()) in (*selection.PERIODS, "session"):
        raise InputError(f"group takes a label or a filter's key; for a table by {group}, open report?by={group}")
    if not visit.read_new_logs():
        return {"totals": None}
    labels = selection.label_keys(visit)
    extra = [key for key in (group, "account" if "account" in labels else "") if key]
    found = selection.grouped(visit, partial(host.overview, days=None), [*selection.OFFERED, *extra], selected)
    is_new = not found.timeline and not host.report("harness", scan=False).rows
    return {
        "result": found,
        "filters": selection.filters_of(visit),
        "labels": labels,
        "choices": selection.choices(visit, found),
        "looked_in": host.history.places if is_new else None,
        "_group": group,
        "_short_ids": host.short_ids(row.session or "" for row in found.costliest_sessions),
    }


def table(visit: Visit) -> Content:
    if not (report := read_report(visit)):
        return {"totals": None}
    return {"result": report, "by": report.by}


def read_report(visit: Visit) -> Report | None:
    """None while the first scan is under way."""
    selected, by = selection.read(visit), selection.keys_of(visit)
    visit.host.check_report(by, **selected)
    return visit.host.report(by, scan=False, **selected) if visit.read_new_logs() else None
