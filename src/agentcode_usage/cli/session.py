"""`session`: where one session's cost came from."""

import math
from collections.abc import Iterator, Sequence
from datetime import datetime

import click

from agentcode_usage import Host, InputError, SessionExplanation, Sums
from agentcode_usage.base.text import compact, counted, dollars, printable, short_path, short_span
from agentcode_usage.cli.common import json_option, pass_host, print_json
from agentcode_usage.cli.report_table import caveats, cost, label, padded_cost, share
from agentcode_usage.cli.scanning import refuse_lists_of_folders, scan
from agentcode_usage.cli.terminal import columns, is_unicode, paragraph, screen_width, show

SHOWN_SUBAGENTS = 10
SHOWN_REQUESTS = 5


@click.command()
@click.argument("id", required=False)
@click.option("--harness", metavar="NAME", help="Its harness, if several have a session with this id.")
@json_option
@pass_host
def session(host: Host, id: str | None, harness: str | None, as_json: bool) -> None:
    """Explain one session's cost. The start of its ID is enough."""
    if not id:
        raise InputError("give a session's id; `agentcode-usage report --by session` lists them")
    scan(host)
    refuse_lists_of_folders(host, host.history.gaps(scan=False))
    found = host.session(id, harness=harness, scan=False)
    if as_json:
        print_json(found)
        return
    width = min(screen_width(), 80)
    parts = [
        _heading(host, found),
        _kinds(found, width),
        _shares("Model", [(label(host, row, "model"), row) for row in found.by_model], found, width),
        _subagents(found, width),
        list(_context(host, found, width)),
        _costliest(host, found, width),
        paragraph(str(found.expired_cache)) if found.requests else [],
        _unlisted(host, found),
    ]
    show(["\n\n".join("\n".join(part) for part in parts if part), *caveats(host, found)])


def _heading(host: Host, found: SessionExplanation) -> list[str]:
    totals = found.totals
    project = found.project and short_path(found.project, host.environment.home)
    span = short_span((found.last_at - found.started_at).total_seconds())
    amount = "An unknown cost" if totals.cost_usd is None else dollars(totals.cost_usd, partial=totals.partial)
    spent = f"{amount} for {counted(totals.requests, 'request')}"
    return [
        *(click.style(line, bold=True) for line in paragraph(found.title or "(untitled)")),
        *paragraph(", ".join(filter(None, [f"{found.harness} {found.id}", project, found.agent]))),
        *paragraph(f"{spent} in {span}, from {found.started_at.astimezone(host.calendar().zone):%Y-%m-%d %H:%M}"),
    ]


def _kinds(found: SessionExplanation, width: int) -> list[str]:
    rows = [
        [
            each.label.ljust(width),
            _count(each.count),
            share(each.cost_usd, found.totals),
            padded_cost(each.cost_usd, each.partial),
        ]
        for each in found.by_kind
    ]
    return columns(["Kind", "  Tokens", " Share", _cost_heading(found)], rows, 1, width)


def _shares(heading: str, named: Sequence[tuple[str, Sums]], found: SessionExplanation, width: int) -> list[str]:
    rows = [
        [name.ljust(width), f"{sums.requests:,}", compact(sums.tokens), share(sums.cost_usd, found.totals), cost(sums)]
        for name, sums in named
    ]
    return columns([heading, "Requests", "  Tokens", " Share", _cost_heading(found)], rows, 1, width) if rows else []


def _subagents(found: SessionExplanation, width: int) -> list[str]:
    own, *others = found.by_subagent
    named = [(": ".join(filter(None, [each.type, each.title])) or str(each.id), each.totals) for each in others]
    lines = _shares("Subagent", [("(the session itself)", own.totals), *named[:SHOWN_SUBAGENTS]], found, width)
    if hidden := len(named[SHOWN_SUBAGENTS:]):
        lines.append(click.style(f"and {hidden:,} more, which --json lists", dim=True))
    return lines if others else []


def _context(host: Host, found: SessionExplanation, width: int) -> Iterator[str]:
    points = [each for each in found.timeline if each.session == found.id and each.context is not None]
    sizes = [each.context or 0 for each in points]
    if not any(sizes):
        return
    peak = max(sizes)
    if len(sizes) == 1:
        yield f"The context was {compact(peak)} tokens."
        return
    yield from paragraph(
        f"The context began at {compact(sizes[0])} tokens and ended at {compact(sizes[-1])}. "
        f"It was largest, {compact(peak)}, on {_when(host, points[sizes.index(peak)].at)}."
    )
    if len(sizes) > 2:
        step, bars = math.ceil(len(sizes) / width), " ▁▂▃▄▅▆▇█" if is_unicode() else " ..::||##"
        heights = (math.ceil(8 * max(sizes[start : start + step]) / peak) for start in range(0, len(sizes), step))
        yield click.style("".join(bars[height] for height in heights), fg="cyan")


def _costliest(host: Host, found: SessionExplanation, width: int) -> list[str]:
    rows = [
        [
            _when(host, each.at),
            each.model or "(unknown)",
            *map(_count, (each.input, each.output, each.cache_read, each.cache_write)),
            padded_cost(each.cost_usd, each.is_incomplete),
        ]
        for each in found.costliest_requests[:SHOWN_REQUESTS]
    ]
    headings = ["Costliest", "Model", "Input", "Output", "Cached", "Written", "Cost "]
    return columns(headings, rows, 2, width, whole=[0]) if rows else []


def _unlisted(host: Host, found: SessionExplanation) -> list[str]:
    if not found.unlisted:
        return []
    others = host.short_ids(id for id in found.unlisted.sessions if id != found.id)
    return paragraph(found.unlisted.describe(others.values()))


def _cost_heading(found: SessionExplanation) -> str:
    return "Cost ".rjust(max(len(cost(found.totals)), len("<$0.01 ")) + 1)


def _count(count: int | None) -> str:
    return "—" if count is None else compact(count)


def _when(host: Host, at: datetime) -> str:
    local = at.astimezone(host.calendar().zone)
    return printable(f"{local.day} {local:%b %H:%M}")
