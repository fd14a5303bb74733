"""`quota`: what each provider has left."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from typing import TYPE_CHECKING

import click
from rich.cells import cell_len

from agentcode_usage import StoreError
from agentcode_usage.base.text import dollars, printable, short_span
from agentcode_usage.cli.common import is_owner, json_option, pass_host, print_json
from agentcode_usage.cli.scanning import scan
from agentcode_usage.cli.terminal import is_unicode, screen_width, show

if TYPE_CHECKING:
    from agentcode_usage import Host, ProviderFailure, ProviderQuota, QuotaRow, Snapshot

_BAR_CELLS = 20
_NARROW = 72
_ALIGNED_LABEL = 24  # a longer label does not push the other rows' bars aside
_INDENT = "  "
_COLOURS = {"normal": "green", "warning": "yellow", "critical": "red"}
_ROOM = {True: ("has room", "green"), False: ("no room", "red"), None: ("room unknown", "yellow")}


@click.command()
@click.option("--provider", metavar="NAME", help="Read only this provider.")
@click.option("--account", metavar="NAME", help="Read only this account.")
@json_option
@pass_host
def quota(host: Host, provider: str | None, account: str | None, as_json: bool) -> None:
    """Show what quota each provider has left.

    Also shows when it resets, and what was spent of it.
    """
    snapshot = _with_spending(host, host.quota.read(provider, account=account))
    if as_json:
        print_json(snapshot)
        return
    if (provider or account) and not snapshot.providers:
        name = provider or f"The provider of {account}"
        advice = f"{name} is switched off, or its plugin did not load. See `agentcode-usage plugins`."
        show(_flow(_words(advice), screen_width()))
    else:
        show(quota_lines(snapshot, host.environment.now(), in_full=provider is not None))
    if not is_owner(host):  # why a plugin failed can hold paths
        return
    failures = {each.name: each.error for each in host.quota.providers() if each.enabled and each.error}
    for name, error in (host.plugins.failures() | failures).items():
        click.echo(printable(f"Plugin {name}: {error}"), err=True)


def _with_spending(host: Host, snapshot: Snapshot) -> Snapshot:
    if any(row.window_seconds and row.resets_at for each in snapshot.providers for row in each.rows):
        with suppress(StoreError):  # the percentages are of use without the dollars
            scan(host)
            return host.quota.with_spending(snapshot, scan=False)
    return snapshot


def quota_lines(snapshot: Snapshot, now: datetime, *, in_full: bool = False) -> list[str]:
    """The providers without a login get one line together, unless they are to be shown `in_full`."""
    width, absent = screen_width(), [] if in_full else snapshot.not_configured
    snapshot = snapshot.without_absent() if absent else snapshot
    readings = [each if each.status == "ok" else each.last_reading for each in snapshot.providers]
    labels = [len(row.label) for reading in readings if reading for row in reading.rows]
    label_width = max((length for length in labels if length <= _ALIGNED_LABEL), default=0)
    blocks = [
        "\n".join([*_heading(provider, width), *(_windows(reading, now, label_width, width) if reading else ())])
        for provider, reading in zip(snapshot.providers, readings, strict=True)
    ]
    if absent:
        advice = "" if blocks else " Log in with a provider's own program, or set its API key."
        blocks.append("\n".join(_flow(_words(f"No login was found for {', '.join(absent)}.{advice}"), width)))
    return ("\n\n".join(blocks) or "No provider is switched on.").split("\n")


def _heading(provider: ProviderQuota | ProviderFailure, width: int) -> Iterator[str]:
    title = f"{provider.label}, {provider.account}" if provider.account else provider.label
    name = [click.style(word, bold=True) for word in printable(title).split()]
    if provider.status == "ok":
        room, colour = _ROOM[provider.has_room]
        plan = f"({provider.plan})".split() if provider.plan else []
        yield from _flow([*name, *plan, f" {_styled(room, colour)} ", *_words(_origin(provider))], width)
        yield from _flow(_words(provider.reason or ""), width, _INDENT)
        return
    wait = f" That is in {short_span(provider.retry_after_seconds)}." if provider.retry_after_seconds else ""
    is_ordinary = provider.kind in ("not_configured", "no_quota")
    yield from _flow([*name, "", *_words(provider.message + wait, None if is_ordinary else "red")], width)
    if provider.last_reading:
        yield from _flow(_words(f"Last reading: {_origin(provider.last_reading)}"), width, _INDENT)


def _origin(reading: ProviderQuota) -> str:
    age = f"{short_span(reading.age_seconds)} ago" if reading.age_seconds >= 60 else "just now"
    return f"{reading.source_label}, {age}"


def _windows(reading: ProviderQuota, now: datetime, label_width: int, width: int) -> Iterator[str]:
    used, free = "█░" if is_unicode() else "#."
    cells = _BAR_CELLS if width >= _NARROW + label_width // 2 else _BAR_CELLS // 2
    below_bar = " " * (len(_INDENT) + label_width + 1) if width >= _NARROW else _INDENT * 2
    for row in sorted(reading.rows, key=lambda row: (not row.binding, row.name or "", row.window_seconds or 1e9)):
        filled = min(cells, int((row.percent or 0) * cells / 100))
        colour = None if reading.stale else _COLOURS.get(row.severity)
        bar = _styled(used * filled, colour) + _styled(free * (cells - filled))
        percent = _styled(("?" if row.percent is None else f"{int(row.percent)}%").rjust(4), colour)
        label = [row.label.ljust(label_width)] if len(row.label) <= label_width else row.label.split()
        yield from _flow([*label, f"{bar} {percent}", *_outlook(row, now, reading.stale)], width, _INDENT, below_bar)
        yield from _flow(map(_styled, _spending(row)), width, below_bar, below_bar)
    if reading.credits and (reading.credits.amount or not reading.rows):  # most plans have a balance of 0
        yield f"{_INDENT}{'Balance'.ljust(label_width)} {reading.credits}"


def _outlook(row: QuotaRow, now: datetime, stale: bool) -> list[str]:
    if row.resets_at is None:
        return []
    if row.resets_at <= now:
        return ["has been reset" if row.percent is None else "resets now"]
    reset = f"resets in {short_span((row.resets_at - now).total_seconds())}"
    if row.runs_out_at and not stale:
        return [f"{reset},", f"runs out in {short_span((row.runs_out_at - now).total_seconds())}"]
    return [reset]


def _spending(row: QuotaRow) -> list[str]:
    if row.spent_usd is None:
        return []
    spent = f"{dollars(row.spent_usd, partial=row.spent_partial)} spent"
    return [f"{spent},", f"{dollars(row.usd_per_hour)} an hour"] if row.usd_per_hour else [spent]


def _styled(text: str, colour: str | None = None) -> str:
    return click.style(printable(text), fg=colour, dim=colour is None)


def _words(sentence: str, colour: str | None = None) -> list[str]:
    return [_styled(word, colour) for word in sentence.split()]


def _flow(pieces: Iterable[str], width: int, first_indent: str = "", indent: str = _INDENT) -> list[str]:
    """Lines of styled pieces with spaces between them. A line is broken only between two pieces."""
    lines: list[str] = []
    for piece in pieces:
        if lines and cell_len(click.unstyle(joined := f"{lines[-1]} {piece}")) <= width:
            lines[-1] = joined
        else:
            lines.append((indent if lines else first_indent) + piece.lstrip())
    return [line.rstrip() for line in lines]
