"""One whole table: `report`, as a page, JSON or CSV."""

from agentcode_usage.history.reports.query import Query
from agentcode_usage.history.reports.results import Report
from agentcode_usage.web.selection import PARAMETERS, filters, period
from agentcode_usage.web.visit import Content, Visit


def view(visit: Visit) -> Content:
    report = read(visit)
    return {**report.to_dict(), "by": report.by} if report else {"totals": None}


def spreadsheet(visit: Visit) -> Report:
    report = read(visit)
    assert report, "a download waits for the scan"
    return report


def read(visit: Visit) -> Report | None:
    visit.accept("by", *PARAMETERS, "page")
    by, selection = visit.query.get("by", "day"), period(visit, None) | filters(visit)
    Query(visit.host.environment, by, selection)  # a wrong call fails before a long scan
    return visit.host.report(by, scan=False, **selection) if visit.catch_up() else None
