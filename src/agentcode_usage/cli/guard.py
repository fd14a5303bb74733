"""`guard`: a yes or no for scripts."""

from __future__ import annotations

import math
from enum import IntEnum
from typing import TYPE_CHECKING

import click

from agentcode_usage.cli.common import pass_host
from agentcode_usage.errors import StoreError
from agentcode_usage.quota.wording import short_span
from agentcode_usage.text import printable

if TYPE_CHECKING:
    from agentcode_usage.host import Host


class Verdict(IntEnum):
    ROOM = 0
    NONE = 1
    UNKNOWN = 3


@click.command()
@click.option("--provider", required=True, metavar="NAME", help="The provider to check.")
@click.option(
    "--min-remaining",
    type=click.FloatRange(0, 100),
    default=0,
    metavar="PERCENT",
    help="How much of its tightest window must be left. By default, any.",
)
@pass_host
def guard(host: Host, provider: str, min_remaining: float) -> None:
    """Exit with 0 if a provider has room, 1 if it has none, and 3 if that is unknown."""
    if math.isnan(min_remaining):
        raise click.BadParameter("nan is not a percentage", param_hint="--min-remaining")
    try:
        verdict, reason = _check_provider(host, provider, min_remaining)
    except StoreError as error:  # its usual exit status would read as "no room"
        verdict, reason = Verdict.UNKNOWN, f"room unknown. {error}"
    click.echo(printable(f"{provider}: {reason}"))
    click.get_current_context().exit(verdict)


def _check_provider(host: Host, name: str, min_remaining: float) -> tuple[Verdict, str]:
    found = next(iter(host.quota.read(name).providers), None)
    if found is None:
        return Verdict.UNKNOWN, "room unknown. It is switched off, or its plugin did not load."
    if found.status == "error":
        return Verdict.UNKNOWN, f"room unknown. {found.message}"
    if found.stale:
        return Verdict.UNKNOWN, f"room unknown. The last reading is {short_span(found.age_seconds)} old."

    tightest = found.tightest
    if tightest and tightest.percent is not None:
        left = max(0, round(100 - tightest.percent, 6))
        state = f"{tightest.label}: {left:g}% left"
        if tightest.resets_at:
            state += f", resets in {short_span((tightest.resets_at - host.environment.now()).total_seconds())}"
        if left == 0 or left < min_remaining:
            return Verdict.NONE, f"no room. {state}."
        if found.has_room:
            return Verdict.ROOM, f"has room. {state}."
    if found.blocked:
        return Verdict.NONE, "no room. The provider says that a limit is reached."
    return Verdict.UNKNOWN, "room unknown. A figure is missing from the reading."
