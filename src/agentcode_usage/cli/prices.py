"""`prices`: which rates apply to a model, and newer data on request."""

from __future__ import annotations

from datetime import datetime
from decimal import Decimal
from typing import TYPE_CHECKING

import click

from agentcode_usage import AgentcodeError
from agentcode_usage.base.text import printable
from agentcode_usage.cli.common import pass_host, require_owner
from agentcode_usage.cli.terminal import print_table

if TYPE_CHECKING:
    from agentcode_usage import Host, Rates

_HEADINGS = {
    "input": "Input",
    "output": "Output",
    "cache_read": "Cache read",
    "cache_write": "Cache write",
    "cache_write_1h": "1 h write",
    "web_searches": "Searches",
}


@click.group()
def prices() -> None:
    """Show or set a model's rates, or download newer ones."""


@prices.command()
@click.option("--url", help="A copy of genai-prices' JSON, instead of the published one.")
@pass_host
def update(host: Host, url: str | None) -> None:
    """Download the newest price data. Reports never go online for it."""
    click.echo(printable(f"Saved the prices of {host.prices.update(url):,} models in {host.prices.file}"))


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
    price = host.prices.of(model, provider=provider, mode=mode, region=region, day=day and day.date())
    if not price.rates:
        if price.basis:
            cause = f"The model {model!r} is known, but not its rates for this mode, region or day."
        else:
            cause = f"There is no model {model!r} in {host.prices.source}, so check its spelling."
        raise AgentcodeError(
            f"{cause} For newer data, run `agentcode-usage prices update`. "
            f"To give your own rates per million tokens, run `{host.prices.remedy([price.name])[-1]}`."
        )
    lines = [
        f"{price.name} on {price.day}, in USD per million tokens or thousand searches",
        f"From: {', then '.join(price.basis)}",
        f"Data: {host.prices.source}",
        *{f"Fee: ${_usd(rates.request)} a request" for rates in price.rates if rates.request},
    ]
    if price.changes_on:
        lines.append(f"Rates change on: {', '.join(map(str, price.changes_on))}")
    click.echo("\n".join(map(printable, lines)) + "\n")
    rows = [[_applies(rates), *(_usd(getattr(rates, name)) for name in _HEADINGS)] for rates in price.rates]
    print_table(["Applies", *_HEADINGS.values()], rows, labels=1)


@prices.command("set")
@click.argument("model")
@click.option("--input", metavar="USD", help="Per million input tokens.")
@click.option("--output", metavar="USD", help="Per million output tokens.")
@click.option("--cache-read", metavar="USD", help="Per million tokens read from the cache.")
@click.option("--cache-write", metavar="USD", help="Per million tokens written to the cache.")
@click.option("--cache-write-1h", metavar="USD", help="Per million tokens written to the cache for an hour.")
@click.option("--web-searches", metavar="USD", help="Per thousand searches.")
@pass_host
def set_rates(host: Host, model: str, **rates: str | None) -> None:
    """Write rates for MODEL, named as reports list it, into config.toml."""
    require_owner(host)
    host.prices.set(model, **{name: rate for name, rate in rates.items() if rate is not None})
    click.echo(printable(f"Saved the rates of {model} in {host.environment.config_file}"))


def _applies(rates: Rates) -> str:
    if rates.over_tokens is not None:
        return f"over {rates.over_tokens:,}"
    return "base" if rates.from_utc is None else f"from {rates.from_utc:%H:%M} UTC"


def _usd(amount: Decimal | None) -> str:
    return "unknown" if amount is None else f"{amount.normalize():f}"
