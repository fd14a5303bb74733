"""`plugins`: what is installed, and switching it on and off."""

import sys
from contextlib import redirect_stdout

import click

from agentcode_usage import Host, PluginInfo
from agentcode_usage.cli.common import json_option, pass_host, print_json, require_owner
from agentcode_usage.cli.terminal import print_table


@click.command()
@click.option("--enable", multiple=True, metavar="NAME", help="Switch a plugin on.")
@click.option("--disable", multiple=True, metavar="NAME", help="Switch a plugin off. Its history stays.")
@json_option
@pass_host
def plugins(host: Host, enable: tuple[str, ...], disable: tuple[str, ...], as_json: bool) -> None:
    """List the installed plugins, with their hooks and load errors."""
    if enable or disable:
        require_owner(host)
    for name in (*enable, *disable):
        host.plugins.switch(name, name in enable)
    if as_json:
        print_json(examine_plugins(host))
    else:
        print_plugins(examine_plugins(host))


def examine_plugins(host: Host) -> list[PluginInfo]:
    with redirect_stdout(sys.stderr):  # what a plugin prints must not land in the JSON
        return host.examine_plugins()


def print_plugins(described: list[PluginInfo]) -> None:
    def state(plugin: PluginInfo) -> str:
        if plugin.error and plugin.enabled:
            return f"failed: {plugin.error}"
        return ("on" if plugin.enabled else "off") + (" (config.toml)" if plugin.locked else "")

    rows = [
        (plugin.name, ", ".join(plugin.hooks), f"{plugin.package or ''} {plugin.version or ''}", state(plugin))
        for plugin in described
    ]
    print_table(["Plugin", "Hooks", "Package", "State"], rows)
