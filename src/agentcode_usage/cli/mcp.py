"""`mcp`: serve one agent on standard input and output."""

from __future__ import annotations

import os
import signal
from typing import TYPE_CHECKING, TextIO

import click

from agentcode_usage import InputError, StoreError
from agentcode_usage.base.environment import TOKEN_VARIABLE
from agentcode_usage.cli.common import acting_agents, comma_list, pass_host

if TYPE_CHECKING:
    from agentcode_usage import Caller, Host


@click.command()
@click.option(
    "--domains",
    metavar="A,B",
    callback=comma_list,
    help="Only these of the token's domains; without a token, the ones to serve.",
)
@pass_host
def mcp(host: Host, domains: list[str] | None) -> None:
    """Serve MCP on stdio, as the agent in AGENTCODE_TOKEN."""
    import asyncio

    from agentcode_usage.cli.server_logs import keep_text_out_of_logs

    replies = _take_standard_output()
    keep_text_out_of_logs()
    caller = _caller(host, domains)

    from agentcode_usage.server import serve_stdio

    signal.signal(signal.SIGINT, signal.SIG_DFL)  # or Ctrl-C would wait for the next line of input
    asyncio.run(serve_stdio(host, caller, output=replies))


def _take_standard_output() -> TextIO:
    """From before a plugin is imported until the process ends, whatever else is printed goes to standard error."""
    replies = os.fdopen(os.dup(1), "w", encoding="utf-8", newline="\n", closefd=False)
    os.dup2(2, 1)
    return replies


def _caller(host: Host, domains: list[str] | None) -> Caller:
    from agentcode_usage import RefusedError

    try:
        if holder := acting_agents(host).holder:
            return holder if domains is None else host.access.narrow(holder, domains)
        if domains:
            return host.access.caller(domains)
    except StoreError as error:  # its text has a path
        raise RefusedError("usage_store_unavailable") from error
    raise InputError(f"set {TOKEN_VARIABLE} to a token from `agent add`, or name what to serve, as in --domains usage")
