"""`guard`: a yes or no for scripts."""

from __future__ import annotations

import math
from collections.abc import Callable
from enum import IntEnum
from typing import TYPE_CHECKING

import click

from agentcode_usage import AgentcodeError, InputError
from agentcode_usage.base.text import dollars, printable, short_span
from agentcode_usage.cli.common import acting_agents, pass_host

if TYPE_CHECKING:
    from agentcode_usage import Host


class Verdict(IntEnum):
    ROOM = 0
    NONE = 1
    UNKNOWN = 3


_WORDS = {Verdict.ROOM: "has room", Verdict.NONE: "no room", Verdict.UNKNOWN: "room unknown"}


@click.command()
@click.option("--provider", metavar="NAME", help="The provider to check.")
@click.option(
    "--min-remaining",
    type=click.FloatRange(0, 100),
    default=0,
    metavar="PERCENT",
    help="How much of its tightest window must be left. By default, any.",
)
@click.option("--agent", metavar="NAME", help="The agent to check: would its next turn be admitted? NAME#ID is exact.")
@click.option("--allow-unseen", is_flag=True, help="Judge a budget by the spending that can be seen.")
@pass_host
def guard(host: Host, provider: str | None, min_remaining: float, agent: str | None, allow_unseen: bool) -> None:
    """Check that a provider or an agent has room.

    Exits with 0 if it has, 1 if it has none, and 3 if that is unknown.
    """
    if math.isnan(min_remaining):
        raise click.BadParameter("nan is not a percentage", param_hint="--min-remaining")
    if provider is None and agent is None:
        raise click.UsageError("give --provider NAME, --agent NAME, or both")
    verdicts = set()
    if provider is not None:
        verdicts.add(_print_verdict(provider, lambda: _check_provider(host, provider, min_remaining)))
    if agent is not None:
        name, _, id = agent.partition("#")
        verdicts.add(_print_verdict(name, lambda: _check_agent(host, name, id, allow_unseen)))
    click.get_current_context().exit(Verdict.NONE if Verdict.NONE in verdicts else max(verdicts))


def _print_verdict(name: str, check: Callable[[], tuple[Verdict, str]]) -> Verdict:
    try:
        verdict, reason = check()
    except InputError:
        raise
    except AgentcodeError as error:  # its usual exit status would read as "no room"
        verdict, reason = Verdict.UNKNOWN, str(error)
    click.echo(printable(f"{name}: {_WORDS[verdict]}. {reason}".rstrip()))
    return verdict


def _check_agent(host: Host, name: str, id: str, allow_unseen: bool) -> tuple[Verdict, str]:
    from agentcode_usage import RefusedError

    agents = acting_agents(host)
    caller = agents.holder if agents.holder and agents.holder.name == name else agents.get(name).caller
    if id and id != caller.id:
        return Verdict.NONE, "It has ended, and another agent has its name."
    host.access.budgets.allow_unseen = allow_unseen
    try:
        host.access.gate.check(caller, "turn")
    except RefusedError as refusal:
        if refusal.is_uncertain:
            raise
        return Verdict.NONE, str(refusal)
    account = host.spending(under=caller.id, scan=False)[0]
    left = f"{'At most ' if account.remaining_partial else ''}{dollars(account.remaining_usd)} left."
    return Verdict.ROOM, "" if account.remaining_usd is None else left


def _check_provider(host: Host, name: str, min_remaining: float) -> tuple[Verdict, str]:
    found = next(iter(host.quota.read(name).providers), None)
    if found is None:
        return Verdict.UNKNOWN, "It is switched off, or its plugin did not load. `agentcode-usage plugins` shows which."
    if found.status == "error":
        return Verdict.UNKNOWN, found.message
    if found.stale:
        age = short_span(found.age_seconds)
        return Verdict.UNKNOWN, f"The last reading is {age} old. Use the provider's own program once, then ask again."

    tightest = found.tightest
    if tightest and tightest.percent is not None:
        left = max(0, round(100 - tightest.percent, 6))
        state = f"{tightest.label}: {left:g}% left"
        if tightest.resets_at:
            state += f", resets in {short_span((tightest.resets_at - host.environment.now()).total_seconds())}"
        if left == 0 or left < min_remaining:
            return Verdict.NONE, f"{state}. {found.reason if found.has_room is False else ''}"
        if found.has_room:
            return Verdict.ROOM, f"{state}."
    return Verdict.UNKNOWN if found.has_room is None else Verdict.NONE, found.reason or ""
