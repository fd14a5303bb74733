"""The parts of genai-prices' data that we use, in the shape of its published JSON."""

import re
from collections.abc import Iterable
from datetime import UTC, date, datetime, time
from decimal import Decimal
from typing import Annotated

from msgspec import Meta, Struct, field

from agentcode_usage.base.times import EPOCH, to_ms
from agentcode_usage.history.prices.schedule import DAY_MS

MAX_PRICE = 1_000_000
MAX_STEPS = 64
"""How many dated entries and variants one model may have, and how many tiers."""


class Record(Struct, omit_defaults=True, gc=False):
    pass


class Clause(Record):
    """A test of a name. One field is set."""

    equals: str | None = None
    starts_with: str | None = None
    ends_with: str | None = None
    contains: str | None = None
    regex: str | None = None
    or_: "list[Clause] | None" = field(default=None, name="or")
    and_: "list[Clause] | None" = field(default=None, name="and")

    def matches(self, name: str, reach: int = 0) -> bool:
        """Whether a lower-case name passes. A prefix or fragment counts only if it covers the name up to `reach`."""
        if self.equals is not None:
            return name == self.equals.lower()
        if self.or_ is not None:
            return any(clause.matches(name, reach) for clause in self.or_)
        if self.and_ is not None:
            return all(clause.matches(name, reach) for clause in self.and_)
        if self.starts_with is not None:
            return name.startswith(self.starts_with.lower()) and len(self.starts_with) >= reach
        if self.ends_with is not None:
            return name.endswith(self.ends_with.lower())
        if self.contains is not None:
            return self.contains.lower() in name[max(0, reach - len(self.contains)) :]
        return self.regex is not None and re.search(self.regex, name) is not None


class Tier(Record):
    start: Annotated[int, Meta(ge=0, le=1 << 53)]
    price: Decimal


class Tiered(Record):
    base: Decimal
    tiers: list[Tier]

    def at(self, prompt_tokens: int) -> Decimal:
        entered = [tier for tier in self.tiers if prompt_tokens > tier.start]
        return max(entered, key=lambda tier: tier.start).price if entered else self.base


Prices = dict[str, Decimal | Tiered | None]


class Constraint(Record):
    """From a date on, or between two times of each day."""

    start_date: date | None = None
    start_time: time | None = None
    end_time: time | None = None

    def __post_init__(self) -> None:
        if self.start_date is None and None in (self.start_time, self.end_time):
            raise ValueError("Expected `start_date`, or `start_time` and `end_time`")

    @property
    def start_ms(self) -> int | None:
        return (self.start_date - EPOCH.date()).days * DAY_MS if self.start_date else None

    @property
    def hours_ms(self) -> list[int]:
        clocks = filter(None, (self.start_time, self.end_time))
        return [to_ms(datetime.combine(EPOCH, clock, clock.tzinfo or UTC)) % DAY_MS for clock in clocks]

    def holds(self, at_ms: int) -> bool:
        if self.start_ms is not None:
            return at_ms >= self.start_ms
        start, end = self.hours_ms
        return (at_ms - start) % DAY_MS < (end - start) % DAY_MS


class Conditional(Record):
    prices: Prices
    constraint: Constraint | None = None
    when: dict[str, str] = {}
    """What a request must have asked for. Only variants have it."""

    def holds(self, at_ms: int) -> bool:
        return self.constraint is None or self.constraint.holds(at_ms)


class Model(Record):
    id: str
    match: Clause
    prices: Prices | Annotated[list[Conditional], Meta(min_length=1)]
    price_variants: list[Conditional] | None = None

    @property
    def standard(self) -> list[Conditional]:
        return self.prices if isinstance(self.prices, list) else [Conditional(self.prices)]

    @property
    def has_rates(self) -> bool:
        """An entry without any is not free: its price may just be unpublished."""
        return any(entry.prices for entry in self.standard)

    @property
    def is_free(self) -> bool:
        return all(entry.prices.get("input_mtok") == entry.prices.get("output_mtok") == 0 for entry in self.standard)


class Provider(Record):
    id: str
    models: list[Model] = []
    model_match: Clause | None = None
    provider_match: Clause | None = None
    fallback_model_providers: list[str] | None = None


def check(providers: list[Provider]) -> list[Provider]:
    """Return the data, or raise `ValueError` for what the types let through but no report could use."""
    if not any(
        entry.prices.get("input_mtok") for each in providers for model in each.models for entry in model.standard
    ):
        raise ValueError("it prices no model")
    for provider in providers:
        _check_clauses([provider.model_match, provider.provider_match, *(model.match for model in provider.models)])
        for model in provider.models:
            _check_prices(model)
    return providers


def _check_clauses(clauses: Iterable[Clause | None]) -> None:
    for clause in filter(None, clauses):
        try:
            re.compile(clause.regex or "")
        except (re.error, OverflowError):
            raise ValueError(f"`{clause.regex}` is not a regular expression") from None
        _check_clauses([*(clause.or_ or ()), *(clause.and_ or ())])


def _check_prices(model: Model) -> None:
    entries = [*model.standard, *(model.price_variants or ())]
    prices = [price for entry in entries for price in entry.prices.values() if price is not None]
    tiers = [tier for price in prices if isinstance(price, Tiered) for tier in price.tiers]
    amounts = [price.base if isinstance(price, Tiered) else price for price in prices] + [tier.price for tier in tiers]
    if not all(amount.is_finite() and 0 <= amount <= MAX_PRICE for amount in amounts):
        raise ValueError(f"a price of `{model.id}` is not from 0 to {MAX_PRICE}")
    if max(len(entries), len({tier.start for tier in tiers})) > MAX_STEPS:
        raise ValueError(f"`{model.id}` has more than {MAX_STEPS} price changes or tiers")
