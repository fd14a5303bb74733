"""`prices`: which rates apply to a model, and newer data on request."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import UTC, datetime
from decimal import Decimal
from itertools import pairwise
from typing import TYPE_CHECKING

import click

from agentcode_usage.cli.common import pass_host
from agentcode_usage.errors import AgentcodeError
from agentcode_usage.history.prices import PriceBook, Rate, Schedule, Tariff
from agentcode_usage.history.prices.files import downloaded_file
from agentcode_usage.history.prices.schedule import DAY_MS
from agentcode_usage.text import printable
from agentcode_usage.times import from_ms, to_ms

if TYPE_CHECKING:
    from agentcode_usage.host import Host

# A field of `Rate`, its heading, and the power of ten that turns pico-USD for one into USD for the unit shown.
_COLUMNS = [
    ("input", "Input", -6),
    ("output", "Output", -6),
    ("cache_read", "Cache read", -6),
    ("cache_write", "Cache write", -6),
    ("cache_write_1h", "1 h write", -6),
    ("web_searches", "Searches", -9),
]


@click.group()
def prices() -> None:
    """Show a model's rates, or download newer ones."""


@prices.command()
@click.option("--url", help="A copy of genai-prices' JSON, instead of the published one.")
@pass_host
def update(host: Host, url: str | None) -> None:
    """Download the newest price data. Reports never go online for it."""
    from agentcode_usage.history.prices.update import DEFAULT_URL, update_prices

    providers = update_prices(host.environment, host.config.prices, DEFAULT_URL if url is None else url)
    models = sum(len(provider.models) for provider in providers)
    click.echo(printable(f"Saved the prices of {models:,} models in {downloaded_file(host.environment)}"))


@prices.command()
@click.argument("model")
@click.option("--provider", help="Who served it, such as bedrock or openrouter. By default its maker.")
@click.option("--mode", help="Such as fast, priority, flex or batch.")
@click.option("--region", help="Where inference was pinned, such as us.")
@click.option("--on", "day", type=click.DateTime(["%Y-%m-%d"]), help="A day in UTC. By default today.")
@pass_host
def show(
    host: Host, model: str, provider: str | None, mode: str | None, region: str | None, day: datetime | None
) -> None:
    """Show the rates that apply to MODEL, and where they come from."""
    from agentcode_usage.cli import terminal

    book = PriceBook(host.environment, host.config.prices)
    (schedule,) = book.schedules([Tariff(model, provider, mode, region)]).values()
    midnight = to_ms(day.replace(tzinfo=UTC) if day else host.environment.now()) // DAY_MS * DAY_MS
    rates = list(_rates_of_day(schedule, midnight))
    if not any(rate for _, rate in rates):
        raise AgentcodeError(
            f"{schedule.label} has no rates on {_day(midnight)} in {book.source}. Try `agentcode-usage prices update`, "
            f'or add [prices."{schedule.label}"] to {host.environment.config_file}'
        )

    headings = [heading for _, heading, _ in _COLUMNS]
    rows = [[when, *(_usd(getattr(rate, name, None), power) for name, _, power in _COLUMNS)] for when, rate in rates]
    lines = [
        f"{schedule.label} on {_day(midnight)}, in USD per million tokens or thousand searches",
        f"From: {', then '.join(schedule.basis)}",
        f"Data: {book.source}",
        *{f"Fee: ${_usd(rate.request, -12)} a request" for _, rate in rates if rate and rate.request},
    ]
    if schedule.changes:
        lines.append(f"Rates change on: {', '.join(map(_day, schedule.changes))}")
    click.echo("\n".join(map(printable, lines)) + "\n")
    terminal.console().print(terminal.table(["Applies", *headings], rows, right=headings))


def _rates_of_day(schedule: Schedule, midnight: int) -> Iterator[tuple[str, Rate | None]]:
    """Each rate of the day with the words for when it applies. One that is the same as the last is left out."""
    last = None
    for moment in (0, *schedule.daily):
        tiers = {size: schedule.rate(midnight + moment, size + 1) for size in (-1, *schedule.thresholds)}
        if tiers != last:
            yield f"from {from_ms(moment):%H:%M} UTC" if schedule.daily else "base", tiers[-1]
            for below, size in pairwise(tiers):
                if tiers[size] != tiers[below]:
                    yield f"over {size:,}", tiers[size]
        last = tiers


def _usd(pico: int | None, power: int) -> str:
    return "unknown" if pico is None else f"{Decimal(pico).scaleb(power).normalize():f}"


def _day(at_ms: int) -> str:
    return from_ms(at_ms).date().isoformat()
