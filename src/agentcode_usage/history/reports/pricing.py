"""Puts a price on rollup rows, and adds them up."""

from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import astuple

from agentcode_usage.history.ledger.schema import COUNTS, Profile
from agentcode_usage.history.prices.book import PriceBook
from agentcode_usage.history.prices.schedule import RateKey, Schedule
from agentcode_usage.history.reports.results import Sums

S = TypeVar("S", bound=Sums)

PICO_PER_NANO = 1000
_PICO_PER_USD = Decimal(10**12)
_NOTHING = Decimal(0)


def usd(pico: int) -> Decimal:
    return pico / _PICO_PER_USD if pico else _NOTHING


def schedules_of(prices: PriceBook, profiles: Mapping[int, Profile]) -> dict[int, Schedule]:
    """The rates of each profile whose cost was not recorded."""
    keys = {id: RateKey(p.model, p.provider, p.mode, p.region) for id, p in profiles.items() if not p.has_cost}
    schedules = prices.schedules(keys.values())
    return {id: schedules[key] for id, key in keys.items()}


Price = tuple[int, bool]
"""Pico-USD, and whether that covers all that was used."""


def price_of(profile: Profile, schedule: Schedule | None, at: int, prompt: int, amounts: Sequence[int]) -> Price:
    """Of records that share a rate. `amounts` is their number, and then their sums."""
    records, input, output, read, write, hour, searches, recorded = amounts
    if schedule is None:
        return recorded * PICO_PER_NANO, True
    # A sum says nothing of the size of its prompts, so it gets the lowest tier.
    rate = schedule.rate(at, 0 if profile.is_sum else prompt)
    if rate is None:
        return 0, False
    if len(profile.unknown) == len(COUNTS):  # only a free model has a known cost at any size
        return 0, rate.input == rate.output == rate.request == 0
    return rate.cost(0 if profile.is_sum else records, input, output, read, write, hour, searches)


class Tally(Struct, gc=False):
    """Running sums. Money is in pico-USD."""

    requests: int = 0
    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    cache_write_1h: int = 0
    web_searches: int = 0
    recorded: int = 0
    estimated: int = 0
    incomplete: int = 0
    records: int = 0
    without_input: int = 0
    without_output: int = 0
    without_cache_read: int = 0
    without_cache_write: int = 0
    priced: int = 0
    unpriced: int = 0
    """These two count the additions that had some price, and those that lacked some."""
    uncounted: int = 0
    """The records whose cost is unknown because their input or output is."""

    @property
    def tokens(self) -> int:
        return self.input + self.output + self.cache_read + self.cache_write

    def add(self, profile: Profile, amounts: Sequence[int], price: Price) -> None:
        records, input, output, read, write, hour, searches, _ = amounts
        pico, is_whole = price
        self.records += records
        self.input += input
        self.output += output
        self.cache_read += read
        self.cache_write += write
        self.cache_write_1h += hour
        self.web_searches += searches
        if not profile.is_sum:
            self.requests += records
        if profile.unknown or profile.is_lower_bound:
            self.incomplete += records
            for count in profile.unknown:
                setattr(self, f"without_{count}", getattr(self, f"without_{count}") + records)
            is_free = is_whole and len(profile.unknown) == len(COUNTS)
            if ("input" in profile.unknown or "output" in profile.unknown) and not (profile.has_cost or is_free):
                self.uncounted += records
        if profile.has_cost:
            self.recorded += pico
        else:
            self.estimated += pico
        if is_whole or pico:
            self.priced += 1
        if not is_whole:
            self.unpriced += 1

    def negated(self) -> "Tally":
        return Tally(*(-amount for amount in astuple(self)))

    def sums(self, kind: type[S], has_gap: bool = False, **keys: object) -> S:
        recorded, estimated = usd(self.recorded), usd(self.estimated)
        cost = usd(self.recorded + self.estimated) if self.recorded and self.estimated else recorded or estimated
        all_records = self.records or None
        return kind(
            self.requests,
            None if self.without_input == all_records else self.input,
            None if self.without_output == all_records else self.output,
            None if self.without_cache_read == all_records else self.cache_read,
            None if self.without_cache_write == all_records else self.cache_write,
            None if self.without_cache_write == all_records else self.cache_write_1h,
            self.web_searches,
            None if self.unpriced and not self.priced else cost,
            recorded,
            estimated,
            self.unpriced > 0,
            self.incomplete,
            self.unpriced > 0 or self.incomplete > 0 or has_gap,
            **keys,
        )


def total(tallies: Sequence[Tally]) -> Tally:
    return Tally(*map(sum, zip(*map(astuple, tallies), strict=True)))
