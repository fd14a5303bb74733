"""Works out a model's schedule of rates from the user's overrides and the price data."""

import re
from collections.abc import Mapping
from decimal import Decimal

from msgspec import Struct, structs

from agentcode_usage.base.config import PriceOverride
from agentcode_usage.base.errors import ConfigError
from agentcode_usage.history.prices import rules
from agentcode_usage.history.prices.catalog import Conditional, Provider, Tiered
from agentcode_usage.history.prices.names import MAX_NAME_LENGTH, Finder, Listing, spellings
from agentcode_usage.history.prices.schedule import DAY_MS, Rate, RateKey, Schedule, table_of

MAX_ALIAS_CHAIN = 32
NO_MODEL = "unknown model"
"""What reports and `[prices]` call the model of a request that names none."""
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


class Pricing(Struct, frozen=True):
    """What the price data and the overrides say about one model in one mode."""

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
        scale = dict.fromkeys(_TOKENS, region_factor * 10**6)
        return Rate(**{name: round(price * scale.get(name, 10**9)) for name, price in usd.items()})

    def _listed(self, at_ms: int, prompt_tokens: int) -> dict[str, Decimal]:
        """The data's USD per million tokens, and per thousand requests or searches, under the names of `Rate`."""
        if self.listing is None:
            return {}
        model = self.listing.model
        prices = next((each for each in reversed(model.standard) if each.holds(at_ms)), model.standard[0]).prices
        variants = [variant.prices for variant in self._variants() if variant.holds(at_ms)]
        factor: Decimal | None = Decimal(1)
        if self.mode and not variants and not model.is_free:
            factor = rules.MODE_FACTORS.get((self.listing.provider, model.id, self.mode))
        if factor is None:
            return {}

        stated = {
            key: price.at(prompt_tokens) if isinstance(price, Tiered) else price
            for layer in reversed([*variants, prices])  # the first variant that states a price wins
            for key, price in layer.items()
            if price is not None
        }
        usd: dict[str, Decimal] = {}
        for kind, billed_as in _TOKENS.items():
            if (price := stated.get(f"{kind}_mtok")) is not None:
                usd[kind] = price * factor
            elif billed_as in usd:
                usd[kind] = usd[billed_as]
        for family, times in rules.ONE_HOUR_WRITE_FACTORS.items():
            if family in model.id and "cache_write_mtok" in stated and "cache_write_1h_mtok" not in stated:
                usd["cache_write_1h"] = usd.get("input", usd["cache_write"]) * times
        counted = {"request": "requests_kcount", "web_searches": "web_searches_kcount"}
        return usd | {name: stated[key] for name, key in counted.items() if key in stated}

    def _variants(self) -> list[Conditional]:
        variants = self.listing.model.price_variants if self.listing else None
        return [each for each in variants or () if any(each.when == {key: self.mode} for key in _MODE_KEYS)]


class Resolver:
    def __init__(self, providers: list[Provider], overrides: Mapping[str, PriceOverride]) -> None:
        self._finder = Finder(providers)
        self._overrides: dict[tuple[str, str], tuple[str, PriceOverride]] = {}
        for key, override in overrides.items():
            other, _ = self._overrides.setdefault(_parse(key), (key, override))
            if other != key:
                raise ConfigError(f"config.toml: {table_of(other)} and {table_of(key)} name the same model; keep one")
        for name, mode in self._overrides:
            self._pricing(name, "", mode)  # a wrong alias is reported at once, not when its model is first used

    def schedule(self, key: RateKey) -> Schedule:
        logged = key.model if _lower(key.model) else NO_MODEL
        name, provider, region = _lower(logged), _lower(key.provider), _lower(key.region)
        mode = _mode(key.mode)
        label = f"{provider}/{logged}" if rules.LOCAL_PROVIDER.search(provider) else str(logged)
        if region not in rules.REGION_FACTORS:  # treated as a mode, so that an override can name it
            mode, region = f"{mode} region {region}".strip(), ""
        label += f" ({mode})" if mode else ""
        pricing = self._pricing(name, provider, mode)
        if pricing.listing and pricing.listing.provider in rules.REGION_IN_MODEL_ID:
            region = ""
        return pricing.schedule(label, rules.REGION_FACTORS[region])

    def _pricing(self, name: str, provider: str, mode: str, chain: tuple[str, ...] = ()) -> Pricing:
        """`chain` holds the overrides that led here, none of which applies twice."""
        if len(name) > MAX_NAME_LENGTH:
            return Pricing(None, mode)
        forms = [form for each in (f"{provider}/{name}", name, name.rpartition("/")[2]) for form in spellings(each)]
        for for_mode in dict.fromkeys([mode, ""]):
            for form in forms:
                # A model's own name may end in parentheses, which its key cannot tell from a mode.
                key, override = self._overrides.get((form, for_mode) if for_mode else _parse(form), ("", None))
                if override is None or key in chain:
                    continue
                rates = {kind: rate for kind, rate in structs.asdict(override).items() if isinstance(rate, Decimal)}
                if override.input == override.output == 0:  # a free model is free in every mode, cache included
                    rates = dict.fromkeys(_TOKENS, Decimal(0)) | rates
                elif for_mode != mode:  # token rates under a plain name are for the standard mode only
                    rates = {kind: rate for kind, rate in rates.items() if kind == "web_searches"}
                if override.alias is None:
                    pricing = self._pricing(name, provider, mode, (*chain, key))
                else:
                    pricing = self._follow(override.alias, "" if for_mode else mode, (*chain, key))
                return structs.replace(
                    pricing, overrides=pricing.overrides | rates, basis=(table_of(key), *pricing.basis)
                )
        return self._from_data(name, provider, mode)

    def _follow(self, alias: str, mode: str, chain: tuple[str, ...]) -> Pricing:
        name, own_mode = _parse(alias)
        if any(_parse(key) == (name, own_mode) for key in chain):
            raise ConfigError(f"config.toml: the price aliases form a loop: {' -> '.join([*chain, alias])}")
        if len(chain) > MAX_ALIAS_CHAIN:
            raise ConfigError(f"config.toml: {table_of(chain[0])} leads through more than {MAX_ALIAS_CHAIN} aliases")
        pricing = self._pricing(name, "", own_mode or mode, chain)
        if not (pricing.listing or pricing.overrides or mode):
            raise ConfigError(
                f'config.toml: {table_of(chain[-1])} is an alias of "{alias}", which has no prices; '
                "check its spelling with `agentcode-usage prices show`"
            )
        return pricing

    def _from_data(self, name: str, provider: str, mode: str) -> Pricing:
        if listing := self._finder.find(name, provider):
            entry = f"{listing.provider}/{listing.model.id}" + (" (models.dev)" if listing.is_extra else "")
            return Pricing(listing, mode, basis=(entry,))
        plain = spellings(name)[-1]
        if plain.endswith("-fast") and mode in ("", "fast"):  # some gateways put the mode in the name
            return self._from_data(plain.removesuffix("-fast"), provider, "fast")
        return Pricing(None, mode)


def _lower(name: str | None) -> str:
    return (name or "").strip().lower()


def _mode(logged: str | None) -> str:
    return "" if _lower(logged) in rules.STANDARD_MODES else _lower(logged)


def _parse(label: str) -> tuple[str, str]:
    """The name and the mode in `name` or `name (mode)`."""
    name, *mode = re.split(r"\(([^()]*)\)$", label.strip())
    return _lower(name), _mode("".join(mode))
