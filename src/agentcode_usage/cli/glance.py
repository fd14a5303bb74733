"""The bare command: the last 30 days at a glance."""

import math
import sys
from datetime import date, timedelta
from decimal import Decimal

import click

from agentcode_usage.cli.columns import columns, screen_width, show
from agentcode_usage.cli.common import is_demo, pass_host
from agentcode_usage.cli.report_table import caveats, cost, label, nothing_found
from agentcode_usage.cli.scanning import scan
from agentcode_usage.formats import compact, counted, dollars, percent
from agentcode_usage.history.reports.calendar import Calendar
from agentcode_usage.history.reports.overview import change
from agentcode_usage.history.reports.results import Report, Row, Sums
from agentcode_usage.host import Host

DAYS = 30
CHART_LINES = 5
SHOWN_MODELS = 6
SHOWN_SESSIONS = 5


@click.command()
@pass_host
def glance(host: Host) -> None:
    scan(host)
    today = Calendar(host.environment).today
    days = [today - timedelta(back) for back in reversed(range(DAYS))]

    def recent(*by: str) -> Report:
        return host.report(by, since=days[0], until=today, scan=False)

    daily = recent("day")
    if not daily.rows:
        show(nothing_found(host, f"Nothing was spent in the last {DAYS} days; `agentcode-usage report` shows all."))
        show(caveats(daily))
        return
    before = host.report((), since=days[0] - timedelta(DAYS), until=days[0] - timedelta(1), scan=False)
    sessions = recent("session").rows
    width = min(screen_width(), 80)
    show(
        [
            *_headline(daily.totals, before.totals, len(sessions)),
            *_chart(daily, days, width),
            *_breakdown(host, "harness", recent("harness").rows, daily.totals, width),
            *_breakdown(host, "model", recent("model").rows, daily.totals, width),
            *_costliest(host, sessions[:SHOWN_SESSIONS], width),
            *caveats(daily),
        ]
    )


def _headline(totals: Sums, before: Sums, sessions: int) -> list[str]:
    spent = click.style(dollars(totals.cost_usd, partial=totals.partial), bold=True)
    headline = f"{spent} in the last {DAYS} days{' (sample data)' if is_demo() else ''}"
    if (share := change(totals, before)) is not None:
        trend = f"{'up' if share > 0 else 'down'} {abs(share):.0%} on" if round(share, 2) else "the same as"
        headline += f", {trend} the {DAYS} days before"
    facts = [f"{compact(totals.tokens)} tokens", f"{percent(totals.cache_hit_rate)} cache hits"]
    return [headline, ", ".join([*facts, counted(totals.requests, "request"), counted(sessions, "session")])]


def _chart(daily: Report, days: list[date], width: int) -> list[str]:
    by_day = {row.day: row.cost_usd for row in daily.rows}
    costs = [by_day.get(day.isoformat()) or Decimal(0) for day in days]
    if not (peak := max(costs)):
        return []
    margin = len(dollars(peak))
    step = 2 if margin + 1 + 2 * DAYS <= width else 1
    eighths = [math.ceil(each / peak * CHART_LINES * 8) for each in costs]
    blocks = " ▁▂▃▄▅▆▇█" if _is_unicode() else " ....####"
    lines = []
    for line in reversed(range(CHART_LINES)):
        bars = "".join(blocks[min(max(height - 8 * line, 0), 8)].ljust(step) for height in eighths).rstrip()
        scale = dollars(peak) if line == CHART_LINES - 1 else "$0" if line == 0 else ""
        lines.append(f"{click.style(scale.rjust(margin), dim=True)} {click.style(bars, fg='cyan')}")
    first, last = (f"{day.day} {day:%b}" for day in (days[0], days[-1]))
    axis = first + "cost per day".center(step * (DAYS - 1) + 1 - len(first) - len(last)) + last
    return ["", *lines, click.style(" " * (margin + 1) + axis, dim=True)]


def _breakdown(host: Host, key: str, rows: list[Row], totals: Sums, width: int) -> list[str]:
    def cells(row: Row) -> list[str]:
        share = None if row.cost_usd is None or not totals.cost_usd else float(row.cost_usd / totals.cost_usd)
        return [label(host, row, key).ljust(width), f"{row.requests:,}", compact(row.tokens), percent(share), cost(row)]

    headings = [key.capitalize(), "Requests", "  Tokens", " Share", "Cost ".rjust(len(cost(totals)) + 1)]
    lines = columns(headings, map(cells, rows[:SHOWN_MODELS]), 1, width)
    if hidden := rows[SHOWN_MODELS:]:
        lines.append(click.style(f"and {len(hidden)} more: agentcode-usage report --by {key} --since 30d", dim=True))
    return ["", *lines]


def _costliest(host: Host, rows: list[Row], width: int) -> list[str]:
    cells = [
        [label(host, row, "title").ljust(width), _folder(label(host, row, "project")), row.harness or "", cost(row)]
        for row in rows
    ]
    return ["", *columns(["Costliest sessions", "Project", "Harness", "Cost "], cells, 3, width)]


def _folder(path: str) -> str:
    return path.replace("\\", "/").rstrip("/").rpartition("/")[2] or path


def _is_unicode() -> bool:
    return sys.stdout.encoding.lower().startswith("utf")
