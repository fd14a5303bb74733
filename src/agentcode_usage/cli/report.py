"""`report`: what was spent, as a table, JSON or CSV."""

from typing import Any

import click

from agentcode_usage import REPORT_KEYS, Host, InputError
from agentcode_usage.cli.common import json_option, key_values, pass_host, print_json
from agentcode_usage.cli.scanning import refuse_lists_of_folders, scan


@click.command()
@click.option(
    "--by", default="day", metavar="KEY,KEY", help=f"Group by {', '.join(REPORT_KEYS)} or any label.  [default: day]"
)
@click.option("--since", metavar="T", help="From a date, a month, an instant, or a span ago such as 7d.")
@click.option("--until", metavar="T", help="Up to an instant, or to the end of a date or month.")
@click.option("--tz", metavar="ZONE", help="The zone of days and dates, such as Europe/Berlin.  [default: local]")
@click.option("--harness", multiple=True, metavar="H", help="Only this harness. Each filter can be repeated.")
@click.option("--agent", multiple=True, metavar="A", help="Only this agent. NAME#ID picks one of its name.")
@click.option("--subtree", is_flag=True, help="With --agent, its descendants too.")
@click.option("--model", multiple=True, metavar="M", help="Only this model.")
@click.option("--machine", multiple=True, metavar="NAME", help="Only this machine of a fleet.")
@click.option("--project", multiple=True, metavar="PATH", help="Only this project.")
@click.option("--session", multiple=True, metavar="ID", help="Only this session.")
@click.option(
    "--where", multiple=True, metavar="KEY=VALUE", callback=key_values, help="Only this value; KEY= is no value."
)
@json_option
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")
@pass_host
def report(host: Host, by: str, as_json: bool, as_csv: bool, **options: Any) -> None:
    """Show what was spent: all history, unless narrowed."""
    if as_json and as_csv:
        raise InputError("--json and --csv exclude each other")
    selection: Any = {name: value for name, value in options.items() if value not in (None, (), {}, False)}
    host.check_report(by, **selection)  # a wrong call fails before a long scan
    scan(host)
    result = host.report(by, scan=False, **selection)
    refuse_lists_of_folders(host, result.gaps)
    if as_json:
        print_json(result)
        return
    from agentcode_usage.cli.report_table import caveats, print_report
    from agentcode_usage.cli.terminal import show

    if as_csv:
        click.echo(result.to_csv().encode(), nl=False)
        show(caveats(host, result) if result.totals.partial or result.notes else (), stderr=True)
    else:
        print_report(host, result)
