"""The commands that change or copy the ledger: `gaps`, `forget`, `export`, `import` and `retire`."""

import sys
from typing import BinaryIO

import click

from agentcode_usage import Gap, Host
from agentcode_usage.base.text import counted, printable
from agentcode_usage.cli.common import demo_option, json_option, pass_host, print_json, require_owner
from agentcode_usage.cli.scanning import scan
from agentcode_usage.cli.terminal import show

_SHOWN_SESSIONS = 3


@click.group(invoke_without_command=True)
@json_option
@demo_option
def gaps(as_json: bool) -> None:
    """List what could not be read, each with its remedy."""
    if not click.get_current_context().invoked_subcommand:
        _list_gaps(as_json=as_json)


@pass_host
def _list_gaps(host: Host, as_json: bool) -> None:
    scan(host)
    found = host.history.gaps(scan=False)
    if as_json:
        print_json(found)
    else:
        short = host.short_ids(id for gap in found for id in gap.sessions) if found else {}
        show([line for gap in found for line in _describe(gap, host, short)][:-1] or ["There are no gaps."])


def _describe(gap: Gap, host: Host, short: dict[str, str]) -> list[str]:
    zone = host.calendar().zone
    bounds = {"from": gap.since, "until": gap.until}
    when = " ".join(f"{word} {time.astimezone(zone):%Y-%m-%d %H:%M}" for word, time in bounds.items() if time)
    sessions = ", ".join(short[id] for id in gap.sessions[:_SHOWN_SESSIONS]) or f"any of {gap.harness or 'any harness'}"
    if len(gap.sessions) > _SHOWN_SESSIONS:
        sessions += f" and {len(gap.sessions) - _SHOWN_SESSIONS:,} more"
    hides = "any number of requests" if gap.requests is None else f"at most {counted(gap.requests, 'request')}"
    fields = {"Sessions": sessions, "When": when or "any time", "Hides": hides, "Remedy": gap.remedy}
    details = [f"  {name:<10}{printable(text)}" for name, text in fields.items()]
    return [f"{click.style(gap.id, bold=True)}  {printable(str(gap))}", *details, ""]


@gaps.command()
@click.argument("id")
@pass_host
def accept(host: Host, id: str) -> None:
    """Accept a gap's loss for good.

    Reports and budgets then no longer allow for it. New damage in the same file is a new gap.
    """
    require_owner(host)
    scan(host)
    gap = host.history.accept_gap(id)
    click.echo(printable(f"Accepted {gap.id}: {gap}" if gap else f"Gap {id} was already accepted."))


@click.command()
@click.option("--session", required=True, metavar="ID", help="The session's id, whole or as tables show it.")
@click.option("--harness", metavar="NAME", help="Its harness, if several have a session with this id.")
@click.option("--title-only", is_flag=True, help="Remove only its title, and keep its requests.")
@pass_host
def forget(host: Host, session: str, harness: str | None, title_only: bool) -> None:
    """Remove a session, or its title, from the ledger for good.

    Its subagents go with it. Its cost still counts against budgets, and its later requests count everywhere.
    The harness's own log is not touched.
    """
    require_owner(host)
    scan(host)
    removed = host.history.forget(session, harness, title_only)
    what = f"the title of session {session}" if title_only else f"session {session}, with {counted(removed, 'record')}"
    click.echo(printable(f"Forgot {what}. The harness's own log is unchanged."))


@click.command()
@click.option("--local", is_flag=True, help="In a fleet, print only this machine's own ledger.")
@pass_host
def export(host: Host, local: bool) -> None:
    """Print the whole ledger, or the whole fleet's, as JSON Lines."""
    scan(host)
    sys.stdout.buffer.writelines(host.history.export(local=local))
    sys.stdout.buffer.flush()  # a full disk must fail the command
    if count := sum(gap.harness is not None for gap in host.history.gaps(scan=False)):
        click.echo(f"The history has {counted(count, 'gap')}; `agentcode-usage gaps` says what to do.", err=True)


@click.command("import")
@click.argument("files", nargs=-1, required=True, type=click.File("rb"), metavar="FILE...")
@pass_host
def import_(host: Host, files: tuple[BinaryIO, ...]) -> None:
    """Merge exports into the ledger. Importing one twice changes nothing."""
    require_owner(host)
    click.echo(f"Imported {counted(host.history.import_(*files), 'new record')}.")


@click.command()
@click.argument("machine")
@pass_host
def retire(host: Host, machine: str) -> None:
    """Drop the gaps of a machine that has left the fleet."""
    require_owner(host)
    click.echo(f"Dropped {counted(host.history.retire(machine), 'gap')}. Its requests stay.")
