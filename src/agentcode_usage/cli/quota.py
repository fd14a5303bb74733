"""`quota`: what each provider has left."""

from __future__ import annotations

from datetime import datetime
from typing import TYPE_CHECKING

import click

from agentcode_usage.cli.common import json_option, pass_host, print_json
from agentcode_usage.cli.owner import is_owner
from agentcode_usage.quota.wording import short_span
from agentcode_usage.text import printable

if TYPE_CHECKING:
    from rich.console import RenderableType

    from agentcode_usage.host import Host
    from agentcode_usage.quota import ProviderFailure, ProviderQuota, QuotaRow, Snapshot

_BAR_CELLS = 20
_NARROW = 72
_COLOURS = {"normal": "green", "warning": "yellow", "critical": "red", "unknown": "dim"}
_ROOM = {True: ("has room", "green"), False: ("no room", "bold red"), None: ("room unknown", "yellow")}


@click.command()
@click.option("--provider", metavar="NAME", help="Read only this provider.")
@json_option
@pass_host
def quota(host: Host, provider: str | None, as_json: bool) -> None:
    """Show what quota each provider has left, and when it resets."""
    snapshot = host.quota.read(provider)
    if as_json:
        print_json(snapshot.model_dump(mode="json"))
        return
    draw(snapshot, host.environment.now())
    if not is_owner(host):  # why a plugin failed can hold paths
        return
    failures = {each.name: each.error for each in host.quota.providers() if each.enabled and each.error}
    for name, error in (host.plugins.failures() | failures).items():
        click.echo(printable(f"Plugin {name}: {error}"), err=True)


def draw(snapshot: Snapshot, now: datetime) -> None:
    from agentcode_usage.cli.terminal import console

    terminal = console()
    if not snapshot.providers:
        terminal.print("No provider is switched on.")
    readings = [each if each.status == "ok" else each.last_reading for each in snapshot.providers]
    width = max((len(row.label) for reading in readings if reading for row in reading.rows), default=0)
    cells = _BAR_CELLS if terminal.width >= _NARROW + width // 2 else _BAR_CELLS // 2
    for index, (provider, reading) in enumerate(zip(snapshot.providers, readings, strict=True)):
        if index:
            terminal.print()
        terminal.print(_heading(provider))
        if reading:
            terminal.print(_bars(reading, now, width, cells, plain=terminal.options.ascii_only))


def _heading(provider: ProviderQuota | ProviderFailure) -> RenderableType:
    from agentcode_usage.cli.terminal import text

    heading = text("").append(text(provider.label, "bold"))
    if provider.status == "ok":
        heading.append(f" ({provider.plan})  " if provider.plan else "  ").append(*_ROOM[provider.has_room])
        return heading.append(text(f"  {_origin(provider)}", "dim"))
    heading.append(f"  {provider.message}", "dim" if provider.kind in ("not_configured", "no_quota") else "red")
    if provider.retry_after_seconds:
        heading.append(f" That is in {short_span(provider.retry_after_seconds)}.", "red")
    if provider.last_reading:
        heading.append("\n").append(text(f"  Last reading: {_origin(provider.last_reading)}", "dim"))
    return heading


def _origin(reading: ProviderQuota) -> str:
    age = f"{short_span(reading.age_seconds)} ago" if reading.age_seconds >= 60 else "just now"
    return f"{reading.source_label}, {age}"


def _bars(reading: ProviderQuota, now: datetime, label_width: int, cells: int, *, plain: bool) -> RenderableType:
    from rich.table import Table

    from agentcode_usage.cli.terminal import text

    grid = Table.grid(padding=(0, 1))
    grid.add_column(min_width=label_width + 2)
    grid.add_column(no_wrap=True)
    grid.add_column(justify="right", min_width=4, no_wrap=True)
    grid.add_column()
    used, free = "#." if plain else "█░"
    for row in sorted(reading.rows, key=lambda row: (not row.binding, row.name or "", row.window_seconds or 1e9)):
        filled = min(cells, int((row.percent or 0) * cells / 100))
        colour = "dim" if reading.stale else _COLOURS[row.severity]
        bar = text(used * filled, colour).append(free * (cells - filled), "dim")
        percent = "?" if row.percent is None else f"{int(row.percent)}%"
        grid.add_row(text(f"  {row.label}"), bar, text(percent, colour), text(_outlook(row, now, reading.stale)))
    return grid


def _outlook(row: QuotaRow, now: datetime, stale: bool) -> str:
    if row.resets_at is None:
        return ""
    if row.resets_at <= now:
        return "has been reset" if row.percent is None else "resets now"
    outlook = f"resets in {short_span((row.resets_at - now).total_seconds())}"
    if row.runs_out_at and not stale:
        outlook += f", runs out in {short_span((row.runs_out_at - now).total_seconds())}"
    return outlook
