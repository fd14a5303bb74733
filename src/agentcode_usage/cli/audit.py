"""`audit`: the trail of decisions, outcomes and changes to agents."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any, get_args

import click

from agentcode_usage.base.audit_events import EventType
from agentcode_usage.cli.common import pass_host, require_owner
from agentcode_usage.cli.terminal import print_table

if TYPE_CHECKING:
    from agentcode_usage import AuditEvent, Host

_TABLE_ROWS = 100


@click.command()
@click.option("--agent", metavar="NAME", help="Only the events of this name, or of NAME#ID.")
@click.option("--event", type=click.Choice(get_args(EventType)), help="Only events of this type.")
@click.option("--kind", type=click.Choice(["tool", "resource", "send", "turn"]), help="Only calls of this kind.")
@click.option("--since", metavar="T", help="A date, an instant or a span such as 7d.")
@click.option("--until", metavar="T", help="Likewise; a date is included.")
@click.option("--last", type=click.IntRange(1, 10**9), metavar="N", help=f"The latest N. A table shows {_TABLE_ROWS}.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON Lines and nothing else.")
@pass_host
def audit(host: Host, since: str | None, until: str | None, last: int | None, as_json: bool, **filters: Any) -> None:
    """List the audit trail, oldest first."""
    require_owner(host)
    calendar = host.calendar()
    events = host.access.trail.events(
        since=calendar.start_of(since) if since else None,
        until=calendar.end_of(until) if until else None,
        last=last if as_json else last or _TABLE_ROWS,
        **filters,
    )
    if as_json:
        for event in events:
            click.echo(json.dumps(event.to_dict(), separators=(",", ":")))
    elif rows := [_row(event) for event in events]:
        print_table(["Time", "Agent", "Event", "What", "Notes"], rows)
        if last is None and len(rows) == _TABLE_ROWS:
            click.echo(f"These are the latest {_TABLE_ROWS}; --last N shows more.", err=True)
    else:
        click.echo("No events match.")


def _row(event: AuditEvent) -> list[str]:
    what = [event.kind, event.target, *event.granted]
    notes = [
        event.reason,
        event.detail,
        f"{event.count:,} times since {event.first_at.astimezone():%H:%M:%S}" if event.first_at else None,
        event.by and f"by {event.by}",
        "spent a use" if event.consumed and event.event == "allowed" else None,
        *(f"dropped {dropped.domain} ({dropped.reason})" for dropped in event.dropped),
    ]
    time = f"{event.at.astimezone():%Y-%m-%d %H:%M:%S}"
    return [time, event.agent, event.event, " ".join(filter(None, what)), ", ".join(filter(None, notes))]
