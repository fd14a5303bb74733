"""`hook`: what the budget hook that `agent add` prints runs before a harness's next request."""

from __future__ import annotations

import json
import os
import sys
from typing import TYPE_CHECKING

import click
import msgspec

from agentcode_usage import InputError
from agentcode_usage.base.text import printable
from agentcode_usage.base.threads import start_thread
from agentcode_usage.cli.common import ask_verdict, pass_host

if TYPE_CHECKING:
    from agentcode_usage import Host, Verdict

ANSWER_SECONDS = 25.0  # some harnesses go on without an answer after 30


class _Event(msgspec.Struct):
    session_id: str | None = None


@click.command(hidden=True)
@click.option("--agent", metavar="NAME#ID", required=True)
@pass_host
def hook(host: Host, agent: str) -> None:
    """Claim the session that the JSON on standard input names, and exit with 0 only if the agent has room."""
    name = printable(agent.partition("#")[0])
    try:
        verdict = start_thread(lambda: _claim_and_judge(host, agent)).result(ANSWER_SECONDS)
    except TimeoutError:
        click.echo(f"{name}: room unknown. The logs are still being read; run `agentcode-usage report`, and try again.")
        os._exit(3)  # an orderly exit would wait for the store that the check still uses
    click.echo(f"{name}: has room." if verdict.ok else f"{name}: stopped. {verdict.message}")
    click.get_current_context().exit(0 if verdict.ok else 1)


def _claim_and_judge(host: Host, name: str) -> Verdict:
    verdict = ask_verdict(host, name, session=_session_on_standard_input(), under_way=True)
    if verdict.refusal:
        host.access.gate.record_stop(host.access.agents.get(verdict.agent).caller, verdict.refusal, by="hook")
    return verdict


def _session_on_standard_input() -> str | None:
    event = b"" if sys.stdin is None or sys.stdin.isatty() else sys.stdin.buffer.read()
    try:
        return msgspec.convert(json.loads(event.strip() or b"{}"), _Event).session_id
    except ValueError as error:
        raise InputError(f"the hook must be handed a JSON object whose session_id is text: {error}") from None
