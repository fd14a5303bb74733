"""`domains`: the groups of tools that plugins offer, and their defaults per harness."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from agentcode_usage.base.text import printable
from agentcode_usage.cli.common import SWITCH, is_owner, json_option, pass_host, print_json, require_owner
from agentcode_usage.cli.terminal import print_table

if TYPE_CHECKING:
    from agentcode_usage import DomainInfo, Host


@click.group(invoke_without_command=True)
@json_option
@pass_host
def domains(host: Host, as_json: bool) -> None:
    """List the MCP domains, and change their defaults."""
    if click.get_current_context().invoked_subcommand:
        return
    listed = host.access.domains.describe()
    errors = host.plugins.failures() | host.access.domains.errors()
    if not is_owner(host):
        errors = dict.fromkeys(errors, "it failed; the owner can see why")
    if as_json:
        print_json({"schema_version": 1, "domains": listed, "errors": errors})
        return
    print_table(["Domain", "Description", "Tools", "On for", "Passes to a child", "From"], map(_row, listed))
    for plugin, error in errors.items():
        click.echo(printable(f"Plugin {plugin}: {error}"), err=True)


def _row(domain: DomainInfo) -> list[str]:
    return [
        domain.id,
        domain.description or domain.title,
        ", ".join(tool.name for tool in domain.tools),
        ", ".join(harness for harness, default in domain.defaults.items() if default.on) or "none",
        "never" if domain.needs_confirmation else "if held" if domain.parent_held_only else "always",
        domain.package or domain.plugin,
    ]


@domains.command("set")
@click.argument("domain")
@click.argument("state", type=click.Choice(list(SWITCH)))
@click.option("--harness", required=True, help="The harness whose new agents this is for.")
@pass_host
def set_(host: Host, domain: str, state: str, harness: str) -> None:
    """Switch a domain on or off for a harness's new agents."""
    require_owner(host)
    host.access.domains.set_default(domain, harness, SWITCH[state])
    is_on = domain in host.access.domains.defaults(harness)
    click.echo(f"{domain} is {'on' if is_on else 'off'} for new {harness} agents.")
