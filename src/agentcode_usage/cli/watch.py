"""`watch`: what is being spent right now."""

import signal
import sys
from contextlib import redirect_stdout, suppress

import click

from agentcode_usage import Host, LiveRequest, Watch
from agentcode_usage.base.results import encode_json
from agentcode_usage.base.text import printable
from agentcode_usage.cli.common import pass_host
from agentcode_usage.cli.scanning import refuse_lists_of_folders, scan

TICK_SECONDS = 1


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print a line of JSON for each request.")
@click.option("--no-quota", is_flag=True, help="Leave quota out, and ask no provider.")
@pass_host
def watch(host: Host, as_json: bool, no_quota: bool) -> None:
    """Follow spending as it happens, until Ctrl-C.

    Shows active sessions, the rate of spending, quota and budgets.
    In a pipe it prints a line for each new request.
    """
    output = sys.stdout
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the screen is put back
    with suppress(KeyboardInterrupt):
        if output.isatty() and not as_json:
            scan(host)  # this one shows its progress
            refuse_lists_of_folders(host, host.history.gaps(scan=False))
            with host.watch(growth=True) as requests:
                _show_until_stopped(host, requests, with_quota=not no_quota)
            return
        with redirect_stdout(sys.stderr), host.watch() as requests:  # what a plugin prints must not land in the pipe
            refuse_lists_of_folders(host, host.history.gaps(scan=False))
            click.echo("Watching for new requests. Ctrl-C stops.", err=True)
            for request in requests:
                click.echo(encode_json(request.to_dict()) if as_json else _line(request), output)


def _line(request: LiveRequest) -> str:
    counts = (request.input, request.output, request.cache_read, request.cache_write)
    cost = None if request.cost_usd is None else f"{request.cost_usd:f}"
    names = (request.harness, request.top_session, request.agent, request.model)
    fields = (f"{request.at:%Y-%m-%dT%H:%M:%SZ}", *names, *counts, cost)
    return "\t".join("-" if field is None else printable(str(field)) for field in fields)


def _show_until_stopped(host: Host, requests: Watch, *, with_quota: bool) -> None:
    from rich.console import Console
    from rich.live import Live
    from rich.text import Text

    from agentcode_usage.cli.watch_view import View

    view, console, shown = View(host, with_quota=with_quota), Console(), None
    with Live(console=console, screen=True, auto_refresh=False, redirect_stdout=False) as live:
        while True:
            size = console.size
            if (screen := (size, view.lines(size.width, size.height))) != shown:
                live.update(Text.from_ansi("\n".join(screen[1]), no_wrap=True, overflow="ellipsis"), refresh=True)
                shown = screen
            view.add(requests.poll(TICK_SECONDS))
