"""`plugins`: what is installed, and switching it on and off."""

import sys
from contextlib import redirect_stdout

import click
from msgspec.structs import replace

from agentcode_usage.cli.common import json_option, pass_host, print_json
from agentcode_usage.host import Host
from agentcode_usage.registry import PluginInfo


@click.command()
@click.option("--enable", multiple=True, metavar="NAME", help="Switch a plugin on.")
@click.option("--disable", multiple=True, metavar="NAME", help="Switch a plugin off. Its history stays.")
@json_option
@pass_host
def plugins(host: Host, enable: tuple[str, ...], disable: tuple[str, ...], as_json: bool) -> None:
    """List the installed plugins, with their hooks and load errors."""
    if enable or disable:
        from agentcode_usage.cli.owner import require_owner

        require_owner(host)
    for name in (*enable, *disable):
        host.plugins.switch(name, name in enable)
    if as_json:
        print_json(examine_plugins(host))
    else:
        print_plugins(examine_plugins(host))


def examine_plugins(host: Host) -> list[PluginInfo]:
    """Every plugin, with the errors that show only once its domains and providers are asked for."""
    with redirect_stdout(sys.stderr):
        errors = host.access.domains.errors() | {each.name: each.error for each in host.quota.providers() if each.error}
        return [replace(plugin, error=plugin.error or errors.get(plugin.name)) for plugin in host.plugins.describe()]


def print_plugins(described: list[PluginInfo]) -> None:
    from agentcode_usage.cli.terminal import console, table, text

    def state(plugin: PluginInfo) -> object:
        if plugin.error and plugin.enabled:
            return text(f"failed: {plugin.error}", "red")
        return ("on" if plugin.enabled else "off") + (" (config.toml)" if plugin.locked else "")

    rows = [
        (plugin.name, ", ".join(plugin.hooks), f"{plugin.package or ''} {plugin.version or ''}", state(plugin))
        for plugin in described
    ]
    console().print(table(["Plugin", "Hooks", "Package", "State"], rows))
