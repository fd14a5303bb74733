"""`doctor`: where it looked, and what is wrong."""

import os

import click

from agentcode_usage import AgentcodeError, Host
from agentcode_usage.base.text import counted, printable, short_path
from agentcode_usage.cli.common import json_option, pass_host, print_json
from agentcode_usage.cli.plugins import examine_plugins, print_plugins
from agentcode_usage.cli.scanning import scan
from agentcode_usage.cli.terminal import UNLIMITED, columns, show

_STORES = {
    "local": "SQLite, on this machine",
    "reached": "PostgreSQL, reached",
    "unreachable": "PostgreSQL, not reached",
}


@click.command()
@json_option
@pass_host
def doctor(host: Host, as_json: bool) -> None:
    """Show where it looked, and what could not be read or priced."""
    environment = host.environment
    try:
        scan(host)
        report = host.report((), scan=False)
        prices = host.prices.source
        problems = [
            *report.notes,
            *map(str, report.gaps),
            *(f"no price for {model}" for model in report.unpriced_models),
        ]
    except AgentcodeError as error:
        prices, problems = "not checked", [str(error)]
    files = {"config": environment.config_file, "data": environment.data_folder, "cache": environment.cache_folder}
    fleet = {"machine": host.machine, "store": _STORES[host.store_status()]}
    plugins, places = examine_plugins(host), host.history.places
    problems += [
        f"{each.name}: {each.error}" for each in plugins if each.error and each.name not in host.plugins.failures()
    ]
    if as_json:
        print_json({**files, **fleet, "prices": prices, "plugins": plugins, "places": places, "problems": problems})
        return

    def shown(path: object) -> str:
        return short_path(str(path), environment.home)

    own = [(name, shown(path) + ("" if os.path.exists(path) else " (none)")) for name, path in files.items()]
    looked = [(at.harness, counted(at.files, "file") if at.exists else "absent", shown(at.path)) for at in places]
    show([*columns(["Uses", ""], [*own, *fleet.items(), ("prices", prices)], 2, UNLIMITED), ""])
    print_plugins(plugins)
    show(["", *columns(["Harness", "Found", "In"], looked, 3, UNLIMITED), ""])
    show([f"Problem: {printable(problem)}" for problem in problems] or ["No problems found."])
