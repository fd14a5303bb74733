"""`guard`: a yes or no for scripts."""

from __future__ import annotations

import math
from collections.abc import Iterator
from enum import IntEnum
from typing import TYPE_CHECKING

import click

from agentcode_usage import AgentcodeError, InputError
from agentcode_usage.base.text import dollars, printable, short_span
from agentcode_usage.cli.common import ask_verdict, is_owner, pass_host

if TYPE_CHECKING:
    from datetime import datetime

    from agentcode_usage import Host, ProviderFailure, ProviderQuota, Verdict


class Answer(IntEnum):
    ROOM = 0
    NONE = 1
    UNKNOWN = 3


_WORDS = {Answer.ROOM: "has room", Answer.NONE: "no room", Answer.UNKNOWN: "room unknown"}


@click.command()
@click.option("--provider", metavar="NAME", help="The provider to check.")
@click.option("--account", metavar="NAME", help="Its account. By default, the login that this environment uses.")
@click.option(
    "--min-remaining",
    type=click.FloatRange(0, 100),
    default=0,
    metavar="PERCENT",
    help="How much of its tightest window must be left. By default, any.",
)
@click.option("--min-balance", type=float, metavar="AMOUNT", help="How much must be prepaid, in its own currency.")
@click.option("--agent", metavar="NAME", help="The agent to check: would its next turn be admitted? NAME#ID is exact.")
@click.option("--allow-unseen", is_flag=True, help="Judge a budget by the spending that can be seen.")
@pass_host
def guard(
    host: Host,
    provider: str | None,
    account: str | None,
    min_remaining: float,
    min_balance: float | None,
    agent: str | None,
    allow_unseen: bool,
) -> None:
    """Check that a provider or an agent has room.

    Exits with 0 if it has, 1 if it has none, and 3 if that is unknown.
    """
    if math.isnan(min_remaining):
        raise click.BadParameter("nan is not a percentage", param_hint="--min-remaining")
    if min_balance is not None and not math.isfinite(min_balance):
        raise click.BadParameter(f"{min_balance} is not an amount", param_hint="--min-balance")
    if provider is None and (account is not None or min_balance is not None):
        raise click.UsageError(f"{'--min-balance' if account is None else '--account'} needs --provider NAME")
    if provider is None and agent is None:
        raise click.UsageError("give --provider NAME, --agent NAME, or both")
    answers = set()
    if provider is not None:
        name = provider if account is None else f"{provider} ({account})"
        try:
            found = host.quota.read_one(provider, account=account)
            name = f"{provider} ({found.account})" if found and found.account else name
            result = _check_provider(found, min_remaining, min_balance, host.environment.now())
        except AgentcodeError as error:
            result = _unknown(error)
        answers.add(_print_answer(name, *result))
    if agent is not None:
        try:
            result = _check_agent(host, agent, allow_unseen)
        except AgentcodeError as error:
            result = _unknown(error)
        answers.add(_print_answer(agent.partition("#")[0], *result))
    click.get_current_context().exit(_worst(answers))


def _worst(answers: set[Answer]) -> Answer:
    return Answer.NONE if Answer.NONE in answers else max(answers)


def _unknown(error: AgentcodeError) -> tuple[Answer, str]:
    """A failure's usual exit status would read as "no room"."""
    if isinstance(error, InputError):
        raise error
    return Answer.UNKNOWN, str(error)


def _print_answer(name: str, answer: Answer, reason: str) -> Answer:
    click.echo(printable(f"{name}: {_WORDS[answer]}. {reason}".rstrip()))
    return answer


def _check_agent(host: Host, name: str, allow_unseen: bool) -> tuple[Answer, str]:
    """The holder of a token is told no more than the gate would tell it."""
    verdict = ask_verdict(host, name, allow_unseen=allow_unseen)
    if verdict.ok:
        return Answer.ROOM, " ".join(_describe_room(verdict, for_owner=is_owner(host)))
    advice = f"The owner sees what clears it with `agentcode-usage guard --agent {verdict.agent}`."
    text = f"{verdict.message} {verdict.advice if is_owner(host) else advice}"
    return Answer.UNKNOWN if verdict.is_uncertain else Answer.NONE, text


def _describe_room(verdict: Verdict, *, for_owner: bool) -> Iterator[str]:
    if verdict.limited_by is None:
        return
    yield f"{'At most ' if verdict.remaining_partial else ''}{dollars(verdict.remaining_usd)} left."
    if for_owner and verdict.limited_by != verdict.agent:
        yield f"The budget is that of {verdict.limited_by.partition('#')[0]}."
    if verdict.reserved_usd:
        yield f"Turns under way have reserved {dollars(verdict.reserved_usd)} of it."
    if verdict.held_usd:
        yield f"Another {dollars(verdict.held_usd)} is held for requests of unknown cost."
    if for_owner and verdict.not_yet_seen:
        yield f"Linked but not yet seen in any log: {', '.join(verdict.not_yet_seen)}."


def _check_provider(
    found: ProviderQuota | ProviderFailure | None, min_remaining: float, min_balance: float | None, now: datetime
) -> tuple[Answer, str]:
    if found is None:
        return Answer.UNKNOWN, "It is switched off, or its plugin did not load. `agentcode-usage plugins` shows which."
    last = found if found.status == "ok" else found.last_reading
    if last and last.stale and last.has_room is False:
        _, state = _check_room(last, min_remaining, now)
        return Answer.NONE, f"{state} The reading is {short_span(last.age_seconds)} old."
    if found.status == "error":
        return Answer.UNKNOWN, found.message
    if found.stale:
        age = short_span(found.age_seconds)
        return Answer.UNKNOWN, f"The last reading is {age} old. Use the provider's own program once, then ask again."
    checks = [_check_room(found, min_remaining, now)]
    if min_balance is not None or (found.credits and not found.rows):
        checks.append(_check_balance(found, min_balance))
    return _worst({answer for answer, _ in checks}), " ".join(reason.strip() for _, reason in checks if reason)


def _check_balance(found: ProviderQuota, minimum: float | None) -> tuple[Answer, str]:
    if found.credits is None:
        return Answer.UNKNOWN, "It reports no balance; leave out --min-balance."
    if minimum is not None and found.credits.amount < minimum:
        return Answer.NONE, f"The balance is {found.credits}, which is less than {minimum:g}. Add credits."
    return Answer.ROOM, f"The balance is {found.credits}."


def _check_room(found: ProviderQuota, min_remaining: float, now: datetime) -> tuple[Answer, str]:
    if found.has_room and not found.rows:
        return (Answer.UNKNOWN, "It has no window; use --min-balance.") if min_remaining else (Answer.ROOM, "")
    tightest = found.tightest
    if tightest and tightest.percent is not None:
        left = max(0, round(100 - tightest.percent, 6))
        state = f"{tightest.label}: {left:g}% left"
        if tightest.resets_at:
            state += f", resets in {short_span((tightest.resets_at - now).total_seconds())}"
        if left == 0 or left < min_remaining:
            return Answer.NONE, f"{state}. {found.reason if found.has_room is False else ''}"
        if found.has_room:
            return Answer.ROOM, f"{state}."
    return Answer.UNKNOWN if found.has_room is None else Answer.NONE, found.reason or ""
