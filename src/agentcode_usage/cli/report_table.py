"""A report for people."""

from __future__ import annotations

from collections.abc import Container
from decimal import Decimal
from typing import TYPE_CHECKING

import click

from agentcode_usage import Host, Overview, Report, Row, Sums
from agentcode_usage.base.labels import ALWAYS_THERE
from agentcode_usage.base.text import compact, dollars, lacking_counts, percent, short_path
from agentcode_usage.cli.terminal import UNLIMITED, columns, paragraph, show, table_width

if TYPE_CHECKING:
    from agentcode_usage import SessionExplanation

SHOWN_PLACES = 2
SHOWN_GAPS = 10
_LONG_KEYS = {"session", "project", "log_folder"}
_FIGURES_WIDTH = 52  # with a column for each kind of token
_NEVER_CUT = {"session", "hour", "day", "week", "month"}


def print_report(host: Host, report: Report) -> None:
    if not report.rows and not report.totals.tokens and not report.totals.requests:
        show(nothing_found(host, report, "Nothing was spent in this selection."))
    else:
        show([*_table(host, report), *caveats(host, report)])


def _table(host: Host, report: Report) -> list[str]:
    width = table_width()
    keys = [*report.by, *(["title"] if "session" in report.by else [])] or [""]
    names = [[label(host, row, key) for key in keys] for row in report.rows]
    is_crowded = sum(max(map(len, column)) + 2 for column in zip(*names, strict=True)) + _FIGURES_WIDTH > width
    is_brief = width < 120 and (is_crowded or len(keys) > 2 or not _LONG_KEYS.isdisjoint(keys))

    def figures(sums: Sums) -> list[str]:
        total = None if sums.incomplete_requests and not sums.tokens else sums.tokens
        counts = [total] if is_brief else [sums.input, sums.output, sums.cache_read, sums.cache_write]
        return [f"{sums.requests:,}", *("—" if n is None else compact(n) for n in counts), cost(sums)]

    tokens = ["Tokens"] if is_brief else ["Input", "Output", "Cached", "Written"]
    rows = [[*named, *figures(row)] for named, row in zip(names, report.rows, strict=True)]
    if "session" in keys:
        column, short = keys.index("session"), host.short_ids(row.session or "" for row in report.rows)
        for cells, row in zip(rows, report.rows, strict=True):
            cells[column] = short[row.session or ""] or cells[column]
    rows.append(["Total", *[""] * (len(keys) - 1), *figures(report.totals)])
    headings = [*map(str.capitalize, keys), "Requests", *tokens, "Cost "]
    if any(row.subtree and row.subtree.tokens != row.tokens for row in report.rows):
        headings.append("Subtree ")
        for cells, sums in zip(rows, [*(row.subtree for row in report.rows), None], strict=True):
            cells.append(cost(sums) if sums else "")
    whole = [index for index, key in enumerate(keys) if key in _NEVER_CUT]
    *lines, total = columns(headings, rows, len(keys), width, whole=whole)
    return [*lines, click.style(total, bold=True)]


def cost(sums: Sums) -> str:
    return padded_cost(sums.cost_usd, sums.partial)


def padded_cost(amount: Decimal | None, partial: bool) -> str:
    """With room for the mark of a partial amount, so that the digits line up."""
    text = dollars(amount, partial=partial)
    return text if text.endswith("+") else f"{text} "


def share(part: Decimal | None, whole: Sums) -> str:
    return percent(None if part is None or not whole.cost_usd else float(part / whole.cost_usd))


def label(host: Host, row: Row, key: str) -> str:
    value: str | None = getattr(row, key)
    if value is None:
        return "(untitled)" if key == "title" else "(unknown)" if key in ALWAYS_THERE else "(none)"
    return short_path(value, host.environment.home) if key == "project" else value


def caveats(host: Host, report: Report | Overview | SessionExplanation, *more: str | None) -> list[str]:
    """What the figures rest on, and what they lack."""
    totals, notes = report.totals, [*report.notes, *filter(None, more)]
    if totals.estimated_usd and totals.recorded_usd:
        notes.append(
            f"{dollars(totals.recorded_usd)} was recorded by the harnesses, "
            f"and {dollars(totals.estimated_usd)} is estimated at API prices."
        )
    elif totals.cost_usd:
        notes.append("Costs are estimated at API prices." if totals.estimated_usd else "Costs are as recorded.")
    if totals.incomplete_requests:
        notes.append(f"+ {lacking_counts(totals.incomplete_requests, report.incomplete_sums)}")
    notes += [f"+ Not read: {gap}" for gap in report.gaps[:SHOWN_GAPS]]
    if len(report.gaps) > SHOWN_GAPS:
        notes.append(f"+ And {len(report.gaps) - SHOWN_GAPS:,} more.")
    if report.gaps:
        notes.append("`agentcode-usage gaps` says what to do about each.")
    if report.unpriced_models:
        sentence, *commands = host.prices.remedy(report.unpriced_models)
        notes += [f"+ {sentence}", *(f"    {line}" for line in commands)]
    lines = [click.style(line, dim=True) for note in notes for line in paragraph(note, "  ")]
    return ["", *lines] if lines else []


def not_found(host: Host, listed: Container[str]) -> list[str]:
    """One line for all the harnesses that were looked for and are not `listed`."""
    others = dict.fromkeys(place.harness for place in host.history.places if place.harness not in listed)
    return paragraph(f"Not found: {', '.join(others)}.") if others else []


def nothing_found(host: Host, report: Report | Overview, otherwise: str) -> list[str]:
    """It leads with what could not be read, if anything, and says where it looked if there is no history at all."""
    places, more = host.history.places, caveats(host, report)
    if report.gaps:
        return ["Usage could not be read, so what was spent is unknown.", *more]
    if host.report("harness", scan=False).rows:
        return [otherwise, *more]
    paths: dict[str, list[str]] = {}
    for place in [place for place in places if place.exists] or places:
        paths.setdefault(place.harness, []).append(short_path(place.path, host.environment.home))
    rows = [
        (harness, ", ".join(sorted(each, key=len)[:SHOWN_PLACES]) + (", ..." if each[SHOWN_PLACES:] else ""))
        for harness, each in paths.items()
    ]
    config = short_path(str(host.environment.config_file), host.environment.home)
    return [
        "No usage found in the logs." if any(place.files for place in places) else "No agent logs found.",
        "",
        *columns(["Harness", "Looked in"], rows, 2, UNLIMITED),
        *not_found(host, paths),
        "",
        "`agentcode-usage doctor --all` lists every place.",
        f"Name other places under [locations] in {config},",
        "or see a sample with `agentcode-usage --demo`.",
        *more,
    ]
