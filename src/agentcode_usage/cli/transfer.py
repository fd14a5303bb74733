"""`export` and `import`."""

import sys
from typing import BinaryIO

import click

from agentcode_usage.cli.common import pass_host
from agentcode_usage.cli.scanning import scan
from agentcode_usage.formats import counted
from agentcode_usage.host import Host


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
