"""`retire`: forget what a machine that has left the fleet could not read."""

import click

from agentcode_usage.cli.common import pass_host
from agentcode_usage.cli.owner import require_owner
from agentcode_usage.formats import counted
from agentcode_usage.host import Host


@click.command()
@click.argument("machine")
@pass_host
def retire(host: Host, machine: str) -> None:
    """Drop the gaps of a machine that has left the fleet."""
    require_owner(host)
    click.echo(f"Dropped {counted(host.history.retire(machine), 'gap')}. Its requests stay.")
