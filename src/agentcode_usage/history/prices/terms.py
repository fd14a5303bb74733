"""The arithmetic from a listing and overrides to a schedule."""

from decimal import Decimal

from msgspec import Struct

from agentcode_usage.history.prices import supplement
from agentcode_usage.history.prices.catalog import Conditional, Prices, Tiered
from agentcode_usage.history.prices.names import Listing
from agentcode_usage.history.prices.schedule import DAY_MS, Rate, Schedule

QUARTER_HOUR_MS = 900_000

# Each kind of token, and the kind that it is billed as where the data gives it no rate of its own.
_TOKENS = {
    "input": "input",
    "output": "output",
    "cache_read": "input",
    "cache_write": "input",
    "cache_write_1h": "cache_write",
}
_MODE_KEYS = ("speed", "service_tier", "processing")


class Terms(Struct, frozen=True):
    """All that is known of a tariff's rates."""

    listing: Listing | None
    mode: str
    overrides: dict[str, Decimal] = {}
    basis: tuple[str, ...] = ()

    def schedule(self, label: str, region_factor: Decimal) -> Schedule:
        entries = [*self.listing.model.standard, *self._variants()] if self.listing else []
        constraints = [entry.constraint for entry in entries if entry.constraint]
        tiered = [price for entry in entries for price in entry.prices.values() if isinstance(price, Tiered)]
        thresholds = sorted({tier.start for price in tiered for tier in price.tiers})
        changes = sorted({each.start_ms for each in constraints if each.start_ms is not None})
        daily = sorted({moment for each in constraints for moment in each.hours_ms} - {0})
        if any(moment % QUARTER_HOUR_MS for moment in daily):
            return Schedule(label)  # reports sum by the quarter-hour, so they could not tell these rates apart
        sizes = [0, *(threshold + 1 for threshold in thresholds)]
        rates = tuple(
            tuple(tuple(self._rate(day + moment, size, region_factor) for size in sizes) for moment in [0, *daily])
            for day in [min(changes, default=0) - DAY_MS, *changes]
        )
        return Schedule(label, self.basis, tuple(thresholds), tuple(changes), tuple(daily), rates)

    def _rate(self, at_ms: int, prompt_tokens: int, region_factor: Decimal) -> Rate | None:
        usd = self._listed(at_ms, prompt_tokens) | self.overrides
        if not usd.keys() & {*_TOKENS, "request"}:
            return None
        pico = {
            name: round(price * region_factor * 10**6 if name in _TOKENS else price * 10**9)
            for name, price in usd.items()
        }
        return Rate(**pico)

    def _listed(self, at_ms: int, prompt_tokens: int) -> dict[str, Decimal]:
        """The data's USD per million tokens, and per thousand requests or searches, under the names of `Rate`."""
        if self.listing is None:
            return {}
        model = self.listing.model
        prices = next((each for each in reversed(model.standard) if each.holds(at_ms)), model.standard[0]).prices
        variants = [variant.prices for variant in self._variants() if variant.holds(at_ms)]
        factor: Decimal | None = Decimal(1)
        if self.mode and not variants:
            factor = supplement.MODE_FACTORS.get((self.listing.provider, model.id, self.mode))
        if factor is None:
            return {}
        if not prices and model.id.endswith(":free"):  # other entries without rates may just lack a published price
            return dict.fromkeys(_TOKENS, Decimal(0))

        stated = _flatten([*variants, prices], prompt_tokens)
        usd: dict[str, Decimal] = {}
        for kind, billed_as in _TOKENS.items():
            if (price := stated.get(f"{kind}_mtok")) is not None:
                usd[kind] = price * factor
            elif billed_as in usd:
                usd[kind] = usd[billed_as]
        counted = {"request": "requests_kcount", "web_searches": "web_searches_kcount"}
        return usd | {name: stated[key] for name, key in counted.items() if key in stated}

    def _variants(self) -> list[Conditional]:
        variants = self.listing.model.price_variants if self.listing else None
        return [each for each in variants or () if any(each.when == {key: self.mode} for key in _MODE_KEYS)]


def _flatten(layers: list[Prices], prompt_tokens: int) -> dict[str, Decimal]:
    """Each price at this prompt size, from the first layer that states it."""
    return {
        key: price.at(prompt_tokens) if isinstance(price, Tiered) else price
        for layer in reversed(layers)
        for key, price in layer.items()
        if price is not None
    }
