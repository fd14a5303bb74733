"""`run`: run a harness as a new agent."""

from __future__ import annotations

import signal
import sys
from contextlib import contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from agentcode_usage import AgentcodeError, RefusedError
from agentcode_usage.base.text import counted, dollars, printable
from agentcode_usage.cli.agent import agent_options, check_directory, complete_session_id
from agentcode_usage.cli.common import is_owner, pass_host, require_owner
from agentcode_usage.cli.scanning import scan

if TYPE_CHECKING:
    from collections.abc import Iterator

    from agentcode_usage import Host, NewAgent, RunResult, SessionToLink

REFUSED = 125


class _RunCommand(click.Command):
    """Our usual statuses 1 and 2 could be the program's, so whatever keeps it from starting exits with 125."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with _failing_as_refused():
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        with _failing_as_refused():
            return super().invoke(ctx)


@contextmanager
def _failing_as_refused() -> Iterator[None]:
    try:
        yield
    except click.ClickException as error:
        error.exit_code = REFUSED  # type: ignore[misc]
        raise


@click.command(cls=_RunCommand, context_settings={"allow_interspersed_args": False})
@click.option("--name", help="The agent's name. By default, the harness's with a random ending.")
@click.option("--harness", help="The harness, if the program's file name does not show it.")
@agent_options
@click.option("--allow-unseen", is_flag=True, help="Judge a budget by the spending that can be seen.")
@click.argument("command", metavar="-- PROGRAM [ARGS]...", nargs=-1, required=True, type=click.UNPROCESSED)
@pass_host
def run(host: Host, command: tuple[str, ...], allow_unseen: bool, **options: Any) -> None:
    """Run a harness as a new agent, and stop it at its limits.

    Exits with the program's status, with 124 if a limit stopped it, and with 125 if it was refused.
    """
    host.access.budgets.allow_unseen = allow_unseen
    check_directory(host, options)
    for number in (signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)):
        if signal.getsignal(number) == signal.SIG_DFL:  # before the worker starts too, the agent must be ended
            signal.signal(number, lambda got, _: sys.exit(128 + got))
    if options["session"] is None:
        scan(host)  # a first one may take long, and only this shows its progress
    else:  # checking the id scans too
        options["harness"] = options["harness"] or host.harness_of(command[0])
    session = complete_session_id(host, options)
    try:
        result = host.run(command, foreground=True, scan=False, on_start=partial(_say_notes, session), **options)
    except RefusedError as refusal:
        raise AgentcodeError(refusal.advice if is_owner(host) and refusal.advice else str(refusal)) from refusal
    for line in _summary(result):
        _say(line)
    click.get_current_context().exit(result.status)


@click.command(hidden=True)
@click.argument("name")
@pass_host
def end_run(host: Host, name: str) -> None:
    """End the agent of a `run` that was killed. The process that outlives `run` calls this."""
    require_owner(host)
    host.access.agents.end_claims(name)
    host.access.agents.revoke(name)


def _say_notes(session: SessionToLink | None, new: NewAgent) -> None:
    for note in session.notes(new.reference) if session else ():
        _say(note)
    for dropped in new.dropped:
        _say(f"Dropped {dropped.domain}: {dropped.why}.")


def _summary(result: RunResult) -> Iterator[str]:
    agent, total = result.spending.agent, result.spending.subtree
    if result.stopped:
        yield f"Stopped {agent.name}. {result.message}"
    if not total.tokens and not total.requests and not total.cost_usd:
        if result.sessions:
            fact, check = "has no request in the logs", "that it keeps them where `agentcode-usage doctor` looks"
        else:
            fact, check = "named no session", "its hooks"
        advice = "" if result.stopped else f" If it did work, check {check}."
        yield f"{agent.name} {fact}, so nothing was charged to it.{advice}"
        return
    budget = "" if agent.budget_usd is None else f" of {dollars(agent.budget_usd)}"
    cost = "an unknown amount" if total.cost_usd is None else dollars(total.cost_usd, partial=total.partial) + budget
    is_only_a_sum = total.tokens and not total.requests  # some harnesses keep no number of requests
    yield f"{agent.name} spent {cost}" + ("." if is_only_a_sum else f" in {counted(total.requests, 'request')}.")


def _say(line: str) -> None:
    with suppress(OSError):  # the terminal has been closed
        click.echo(printable(f"agentcode-usage: {line}"), err=True)
