"""`quota`: what each provider has left."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import datetime
from typing import TYPE_CHECKING

import click

from agentcode_usage.base.text import printable, short_span
from agentcode_usage.cli.common import is_owner, json_option, pass_host, print_json
from agentcode_usage.cli.terminal import is_unicode, screen_width, show

if TYPE_CHECKING:
    from agentcode_usage import Host, ProviderFailure, ProviderQuota, QuotaRow, Snapshot

_BAR_CELLS = 20
_NARROW = 72
_COLOURS = {"normal": "green", "warning": "yellow", "critical": "red"}
_ROOM = {True: ("has room", "green"), False: ("no room", "red"), None: ("room unknown", "yellow")}


@click.command()
@click.option("--provider", metavar="NAME", help="Read only this provider.")
@json_option
@pass_host
def quota(host: Host, provider: str | None, as_json: bool) -> None:
    """Show what quota each provider has left, and when it resets."""
    snapshot = host.quota.read(provider)
    if as_json:
        print_json(snapshot)
        return
    if provider and not snapshot.providers:
        show([printable(f"{provider} is switched off, or its plugin did not load. See `agentcode-usage plugins`.")])
    else:
        draw(snapshot, host.environment.now())
    if not is_owner(host):  # why a plugin failed can hold paths
        return
    failures = {each.name: each.error for each in host.quota.providers() if each.enabled and each.error}
    for name, error in (host.plugins.failures() | failures).items():
        click.echo(printable(f"Plugin {name}: {error}"), err=True)


def draw(snapshot: Snapshot, now: datetime) -> None:
    readings = [each if each.status == "ok" else each.last_reading for each in snapshot.providers]
    width = max((len(row.label) for reading in readings if reading for row in reading.rows), default=0)
    cells = _BAR_CELLS if screen_width() >= _NARROW + width // 2 else _BAR_CELLS // 2
    blocks = [
        "\n".join([_heading(provider), *(_bars(reading, now, width, cells) if reading else ())])
        for provider, reading in zip(snapshot.providers, readings, strict=True)
    ]
    show(["\n\n".join(blocks) or "No provider is switched on."])


def _heading(provider: ProviderQuota | ProviderFailure) -> str:
    name = click.style(printable(provider.label), bold=True)
    if provider.status == "ok":
        plan = f" ({provider.plan})" if provider.plan else ""
        reason = f"\n  {_styled(provider.reason)}" if provider.reason else ""
        return f"{name}{plan}  {_styled(*_ROOM[provider.has_room])}  {_styled(_origin(provider))}{reason}"
    wait = f" That is in {short_span(provider.retry_after_seconds)}." if provider.retry_after_seconds else ""
    colour = None if provider.kind in ("not_configured", "no_quota") else "red"
    last = f"\n  {_styled(f'Last reading: {_origin(provider.last_reading)}')}" if provider.last_reading else ""
    return f"{name}  {_styled(provider.message + wait, colour)}{last}"


def _styled(text: str, colour: str | None = None) -> str:
    return click.style(printable(text), fg=colour, dim=colour is None)


def _origin(reading: ProviderQuota) -> str:
    age = f"{short_span(reading.age_seconds)} ago" if reading.age_seconds >= 60 else "just now"
    return f"{reading.source_label}, {age}"


def _bars(reading: ProviderQuota, now: datetime, label_width: int, cells: int) -> Iterator[str]:
    used, free = "█░" if is_unicode() else "#."
    for row in sorted(reading.rows, key=lambda row: (not row.binding, row.name or "", row.window_seconds or 1e9)):
        filled = min(cells, int((row.percent or 0) * cells / 100))
        colour = None if reading.stale else _COLOURS.get(row.severity)
        bar = _styled(used * filled, colour) + _styled(free * (cells - filled))
        percent = _styled(("?" if row.percent is None else f"{int(row.percent)}%").rjust(4), colour)
        yield f"  {row.label.ljust(label_width)} {bar} {percent} {_outlook(row, now, reading.stale)}".rstrip()


def _outlook(row: QuotaRow, now: datetime, stale: bool) -> str:
    if row.resets_at is None:
        return ""
    if row.resets_at <= now:
        return "has been reset" if row.percent is None else "resets now"
    outlook = f"resets in {short_span((row.resets_at - now).total_seconds())}"
    if row.runs_out_at and not stale:
        outlook += f", runs out in {short_span((row.runs_out_at - now).total_seconds())}"
    return outlook
