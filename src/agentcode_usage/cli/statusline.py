"""`statusline`: one line for a harness's status bar. It launches nothing and asks no provider."""

from __future__ import annotations

import sys
from datetime import datetime, timedelta
from typing import TYPE_CHECKING

import click

from agentcode_usage import Json, Window
from agentcode_usage.base.text import counted, dollars, printable, short_span
from agentcode_usage.cli.common import pass_host

if TYPE_CHECKING:
    from agentcode_usage import Host

_MAX_INPUT_BYTES = 1 << 20
_SCAN_MARGIN = timedelta(minutes=1)  # a request may be logged while we scan; a later one has a wrong clock's date


@click.command()
@pass_host
def statusline(host: Host) -> None:
    """Print quota and today's cost in one line.

    Also saves the quota reading in the JSON on standard input.
    """
    message = Json() if sys.stdin.isatty() else Json.parse(sys.stdin.buffer.read(_MAX_INPUT_BYTES))
    now = host.environment.now()
    parts = [message["model"]["display_name"].text]
    parts += [_window(window, now) for window in host.quota.receive(message.value)]
    click.echo(printable(" | ".join(filter(None, [*parts, *_today(host, now)]))).encode())  # UTF-8 on Windows too


def _window(window: Window, now: datetime) -> str:
    name = short_span(window.seconds) if window.seconds and window.scope == "all-models" else window.label
    if window.percent is None:
        return f"{name} ?"
    reset = f" (resets in {short_span((window.resets_at - now).total_seconds())})" if window.resets_at else ""
    return f"{name} {int(window.percent)}%{reset}"


def _today(host: Host, now: datetime) -> list[str]:
    """Today's cost, and then any note, such as that history is no longer kept."""
    try:
        report = host.report((), since="today", until=now + _SCAN_MARGIN)
    except Exception:  # an error would cost the rest of the line
        return ["today's cost unknown: run `agentcode-usage doctor`"]
    totals = report.totals
    if totals.cost_usd is not None:
        return [f"{dollars(totals.cost_usd, partial=totals.partial)} today", *report.notes]
    used = counted(totals.requests, "request") if totals.requests else "some use"
    return [f"{used} today, {'unpriced' if totals.unpriced else 'cost unknown'}", *report.notes]
