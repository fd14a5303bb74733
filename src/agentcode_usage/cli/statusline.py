"""`statusline`: one line for a harness's status bar. It launches nothing and asks no provider."""

from __future__ import annotations

import sys
from contextlib import suppress
from datetime import datetime
from typing import TYPE_CHECKING

import click

from agentcode_usage import Json, Window
from agentcode_usage.base.text import dollars, printable, short_span
from agentcode_usage.cli.common import pass_host

if TYPE_CHECKING:
    from agentcode_usage import Host

_MAX_INPUT_BYTES = 1 << 20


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
    with suppress(Exception):  # `report` says what is wrong; here it would cost the rest of the line
        parts.append(_cost(host))
    click.echo(printable(" | ".join(filter(None, parts)) or "no usage yet").encode())  # UTF-8 on Windows too


def _window(window: Window, now: datetime) -> str:
    name = short_span(window.seconds) if window.seconds and window.scope == "all-models" else window.label
    if window.percent is None:
        return f"{name} ?"
    reset = f" (resets in {short_span((window.resets_at - now).total_seconds())})" if window.resets_at else ""
    return f"{name} {int(window.percent)}%{reset}"


def _cost(host: Host) -> str | None:
    totals = host.report((), since="today").totals
    return None if totals.cost_usd is None else f"{dollars(totals.cost_usd, partial=totals.partial)} today"
