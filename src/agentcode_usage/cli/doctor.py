"""`doctor`: where it looked, and what is wrong."""

import os
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout

import click

from agentcode_usage import AgentcodeError, Host, Place, PluginInfo, Report
from agentcode_usage.base.environment import APP
from agentcode_usage.base.text import counted, short_path
from agentcode_usage.cli.common import is_owner, json_option, pass_host, print_json
from agentcode_usage.cli.config_checks import config_problems
from agentcode_usage.cli.plugins import examine_plugins, print_plugins
from agentcode_usage.cli.report_table import not_found
from agentcode_usage.cli.scanning import scan
from agentcode_usage.cli.terminal import UNLIMITED, columns, paragraph, show, table_width

_ROWS_OF_ONE_HARNESS = 4
_STORES = {
    "local": "SQLite, on this machine",
    "reached": "PostgreSQL, reached",
    "unreachable": "PostgreSQL, not reached",
}


@click.command()
@click.option("--all", "in_full", is_flag=True, help="Also list the harnesses that were not found, and every plugin.")
@json_option
@pass_host
def doctor(host: Host, in_full: bool, as_json: bool) -> None:
    """Check the setup, and say what to fix.

    Shows where it looked, what could not be read or priced, and which agents are refused.
    """
    environment = host.environment
    prices, plugins, problems = "not checked", None, list[str]()
    with_gaps: set[str | None] = set()
    with _noting_errors(problems):
        scan(host)
        report = host.report((), scan=False)
        with_gaps = {gap.harness for gap in report.gaps}
        prices = host.prices.source
        problems += _in_report(host, report)
        problems += host.prices.unused_overrides()
    with _noting_errors(problems):
        plugins = examine_plugins(host)
        problems += _in_plugins(host, plugins)
        problems += config_problems(host, plugins)
    with _noting_errors(problems):
        problems += _in_agents(host) if is_owner(host) else ()
    plugins, places, problems = plugins or host.plugins.describe(), host.history.places, list(dict.fromkeys(problems))
    files = {"config": environment.config_file, "data": environment.data_folder, "cache": environment.cache_folder}
    fleet = {"machine": host.machine, "store": _STORES[host.store_status()]}
    if as_json:
        print_json({**files, **fleet, "prices": prices, "plugins": plugins, "places": places, "problems": problems})
        return

    def shown(path: object) -> str:
        return short_path(str(path), environment.home)

    own = [(name, shown(path) + ("" if os.path.exists(path) else " (none)")) for name, path in files.items()]
    show([*columns(["Uses", ""], [*own, *fleet.items(), ("prices", prices)], 2, UNLIMITED), ""])
    _print_places(host, places, with_gaps, in_full)
    _print_plugins(plugins, in_full)
    show([line for problem in problems for line in paragraph(f"Problem: {problem}", "  ")] or ["No problems found."])


def _print_places(host: Host, places: list[Place], with_gaps: set[str | None], in_full: bool) -> None:
    """An absent place has a row only if its harness has a gap. The harnesses that have no row share one line."""
    home, by_harness = host.environment.home, defaultdict[str, list[Place]](list)
    for at in places:
        if in_full or at.exists or at.harness in with_gaps:
            by_harness[at.harness].append(at)
    rows = []
    for harness, listed in by_harness.items():
        present = [at for at in listed if at.exists]
        if not in_full and len(present) > _ROWS_OF_ONE_HARNESS:  # some harnesses have a place for each project
            where = f"{short_path(present[0].path, home)} and {len(present) - 1:,} more"
            rows.append((harness, counted(sum(at.files for at in present), "file"), where))
            listed = [at for at in listed if not at.exists]
        rows += [
            (harness, counted(at.files, "file") if at.exists else "absent", short_path(at.path, home)) for at in listed
        ]
    lines = columns(["Harness", "Found", "In"], rows, 3, UNLIMITED if in_full else table_width()) if rows else []
    hint = ["`agentcode-usage doctor --all` lists every place."] if len(rows) < len(places) else []
    show([*lines, *not_found(host, by_harness), *hint, ""])


def _print_plugins(plugins: list[PluginInfo], in_full: bool) -> None:
    """The built-in plugins that work share one line."""
    listed = [each for each in plugins if in_full or each.package != APP or each.error or not each.enabled]
    if listed:
        print_plugins(listed)
    others = len(plugins) - len(listed)
    show([*([f"Built-in plugins that are on and work: {others}."] if others else []), ""])


@contextmanager
def _noting_errors(problems: list[str]) -> Iterator[None]:
    """A check that fails is a problem like any other, and the remaining checks still run."""
    try:
        with redirect_stdout(sys.stderr):  # what a plugin prints must not land in the JSON
            yield
    except AgentcodeError as error:
        problems.append(str(error))


def _in_report(host: Host, report: Report) -> Iterator[str]:
    yield from report.notes
    for gap in report.gaps:
        yield f"{str(gap).removesuffix('.')}. {gap.remedy}"
    for model in report.unpriced_models:
        sentence, command = host.prices.remedy([model])
        yield f"{sentence[0].lower()}{sentence[1:]} `{command}`"


def _in_agents(host: Host) -> Iterator[str]:
    """One problem for each cause, with the live agents whose turns it refuses. A reservation ends by itself."""
    refused = defaultdict(list)
    for agent in host.access.agents.list():
        verdict = host.verdict(agent, scan=False) if agent.state == "live" else None
        if verdict and verdict.reason not in (None, "budget_reserved"):
            refused[verdict.advice or verdict.message].append(agent.name)
    for advice, names in refused.items():
        others = f" and {counted(len(names) - 1, 'other agent')}" if len(names) > 1 else ""
        yield f"the turns of {names[0]}{others} are refused. {advice}"


def _in_plugins(host: Host, plugins: list[PluginInfo]) -> Iterator[str]:
    """A plugin that did not load is left out, because the report has it as a gap."""
    for plugin in plugins:
        if plugin.error and plugin.enabled and plugin.name not in host.plugins.failures():
            yield (
                f"{plugin.name}: {plugin.error}. Check its settings, upgrade {plugin.package or 'it'}, "
                f"or run `agentcode-usage plugins --disable {plugin.name}`."
            )
    for provider in host.quota.providers():
        if provider.error and provider.enabled and not any(provider.error in (each.error or "") for each in plugins):
            yield (
                f"{provider.name}: {provider.error}. Upgrade {provider.package or 'its plugin'}, "
                f"or set `enabled = false` under [quota.{provider.name}] in config.toml."
            )
