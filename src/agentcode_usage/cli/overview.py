"""The bare command: the last 30 days at a glance."""

import math
from collections.abc import Sequence
from decimal import Decimal

import click

from agentcode_usage import Host, Overview, Row, Sums
from agentcode_usage.base.ranking import leading
from agentcode_usage.base.text import compact, counted, dollars, percent
from agentcode_usage.cli.common import is_demo, pass_host
from agentcode_usage.cli.report_table import caveats, cost, label, nothing_found, share
from agentcode_usage.cli.scanning import refuse_lists_of_folders, scan
from agentcode_usage.cli.terminal import columns, is_unicode, screen_width, show

DAYS = 30
CHART_LINES = 5
SHOWN_MODELS = 6
SHOWN_SESSIONS = 5


@click.command()
@pass_host
def overview(host: Host) -> None:
    scan(host)
    found = host.overview(("harness", "model"), days=DAYS, scan=False)
    refuse_lists_of_folders(host, found.gaps)
    if not found.timeline:
        otherwise = f"Nothing was spent in the last {DAYS} days; `agentcode-usage report` shows all."
        show(nothing_found(host, found, otherwise))
        return
    width = min(screen_width(), 80)
    show([*_headline(found), *_chart(found, width)])
    for key, rows in found.by.items():
        show(_breakdown(host, key, rows, found.totals, width))
    show([*_plans(found, width), *_costliest(host, leading(found.costliest_sessions, SHOWN_SESSIONS), width)])
    show(caveats(host, found, found.no_comparison))


def _headline(found: Overview) -> list[str]:
    totals = found.totals
    spent = click.style(dollars(totals.cost_usd, partial=totals.partial), bold=True)
    headline = f"{spent} in the last {DAYS} days{' (sample data)' if is_demo() else ''}"
    if (change := found.change) is not None:
        trend = f"{'up' if change > 0 else 'down'} {abs(change):.0%} on" if round(change, 2) else "the same as"
        headline += f", {trend} the {DAYS} days before"
    tokens = f"{compact(totals.tokens)} tokens, {percent(totals.cache_hit_rate)} cache hits"
    return [headline, f"{tokens}, {counted(totals.requests, 'request')}, {counted(found.session_count, 'session')}"]


def _chart(found: Overview, width: int) -> list[str]:
    costs = [Decimal(sum(row.cost_usd or 0 for row in found.timeline if row.day == day)) for day in found.periods()]
    if not (peak := max(costs)):
        return []
    margin = len(dollars(peak))
    step = 2 if margin + 1 + 2 * DAYS <= width else 1
    eighths = [math.ceil(each / peak * CHART_LINES * 8) for each in costs]
    blocks = " ▁▂▃▄▅▆▇█" if is_unicode() else " ....####"
    lines = []
    for line in reversed(range(CHART_LINES)):
        bars = "".join(blocks[min(max(height - 8 * line, 0), 8)].ljust(step) for height in eighths).rstrip()
        scale = dollars(peak) if line == CHART_LINES - 1 else "$0" if line == 0 else ""
        lines.append(f"{click.style(scale.rjust(margin), dim=True)} {click.style(bars, fg='cyan')}")
    first, last = (f"{day.day} {day:%b}" for day in (found.first_day, found.last_day))
    axis = first + "cost per day".center(step * (DAYS - 1) + 1 - len(first) - len(last)) + last
    return ["", *lines, click.style(" " * (margin + 1) + axis, dim=True)]


def _breakdown(host: Host, key: str, rows: Sequence[Row], totals: Sums, width: int) -> list[str]:
    def cells(row: Row) -> list[str]:
        name = label(host, row, key).ljust(width)
        return [name, f"{row.requests:,}", compact(row.tokens), share(row.cost_usd, totals), cost(row)]

    headings = [key.capitalize(), "Requests", "  Tokens", " Share", "Cost ".rjust(len(cost(totals)) + 1)]
    lines = columns(headings, map(cells, leading(rows, SHOWN_MODELS)), 1, width)
    if hidden := rows[SHOWN_MODELS:]:
        lines.append(click.style(f"and {len(hidden)} more: agentcode-usage report --by {key} --since 30d", dim=True))
    return ["", *lines]


def _plans(found: Overview, width: int) -> list[str]:
    cells = [
        [plan.account.ljust(width), plan.harness, dollars(plan.monthly_usd), cost(plan.totals)] for plan in found.plans
    ]
    return ["", *columns(["Account", "Harness", "Plan a month", "At API prices "], cells, 2, width)] if cells else []


def _costliest(host: Host, rows: Sequence[Row], width: int) -> list[str]:
    short = host.short_ids(row.session or "" for row in rows)
    cells = [
        [
            label(host, row, "title").ljust(width),
            short[row.session or ""],
            _folder(label(host, row, "project")),
            row.harness or "",
            cost(row),
        ]
        for row in rows
    ]
    return ["", *columns(["Costliest sessions", "Id", "Project", "Harness", "Cost "], cells, 4, width, whole=[1])]


def _folder(path: str) -> str:
    return path.replace("\\", "/").rstrip("/").rpartition("/")[2] or path
