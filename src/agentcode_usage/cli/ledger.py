"""The commands that change or copy the ledger: `export`, `import` and `retire`."""

import sys
from typing import BinaryIO

import click

from agentcode_usage import Host
from agentcode_usage.base.text import counted
from agentcode_usage.cli.common import pass_host, require_owner
from agentcode_usage.cli.scanning import scan


@click.command()
@pass_host
def export(host: Host) -> None:
    """Print the whole ledger as JSON Lines."""
    scan(host)
    sys.stdout.buffer.writelines(host.history.export())
    sys.stdout.buffer.flush()  # a full disk must fail the command


@click.command("import")
@click.argument("files", nargs=-1, required=True, type=click.File("rb"), metavar="FILE...")
@pass_host
def import_(host: Host, files: tuple[BinaryIO, ...]) -> None:
    """Merge exports into the ledger. Importing one twice changes nothing."""
    click.echo(f"Imported {counted(host.history.import_(*files), 'new record')}.")


@click.command()
@click.argument("machine")
@pass_host
def retire(host: Host, machine: str) -> None:
    """Drop the gaps of a machine that has left the fleet."""
    require_owner(host)
    click.echo(f"Dropped {counted(host.history.retire(machine), 'gap')}. Its requests stay.")
