"""From a tariff to its schedule, through the user's overrides and the price data."""

import re
from collections.abc import Mapping
from decimal import Decimal

from msgspec import structs

from agentcode_usage.base.config import PriceOverride
from agentcode_usage.base.errors import ConfigError
from agentcode_usage.history.prices import supplement
from agentcode_usage.history.prices.catalog import Provider
from agentcode_usage.history.prices.names import MAX_NAME_LENGTH, Finder, is_local, spellings
from agentcode_usage.history.prices.schedule import Schedule, Tariff
from agentcode_usage.history.prices.terms import Terms

MAX_ALIAS_CHAIN = 32


class Resolver:
    def __init__(self, providers: list[Provider], overrides: Mapping[str, PriceOverride]) -> None:
        self._finder = Finder(providers)
        self._overrides: dict[tuple[str, str], tuple[str, PriceOverride]] = {}
        for key, override in overrides.items():
            other, _ = self._overrides.setdefault(_parse(key), (key, override))
            if other != key:
                raise ConfigError(f"config.toml: {_table(other)} and {_table(key)} name the same model; keep one")
        for name, mode in self._overrides:
            self._terms(name, "", mode)  # a wrong alias is reported at once, not when its model is first used

    def schedule(self, tariff: Tariff) -> Schedule:
        name, provider, region = _fold(tariff.model), _fold(tariff.provider), _fold(tariff.region)
        mode = _mode(tariff.mode)
        if not name:
            return Schedule("unknown model")
        label = f"{provider}/{tariff.model}" if is_local(provider) else str(tariff.model)
        if region not in supplement.REGION_FACTORS:  # as a mode it is unpriced, and an override can name it
            mode, region = f"{mode} region {region}".strip(), ""
        label += f" ({mode})" if mode else ""
        terms = self._terms(name, provider, mode)
        if terms.listing and terms.listing.provider in supplement.REGION_IN_MODEL_ID:
            region = ""
        return terms.schedule(label, supplement.REGION_FACTORS[region])

    def _terms(self, name: str, provider: str, mode: str, chain: tuple[str, ...] = ()) -> Terms:
        """`chain` holds the overrides that led here, none of which applies twice."""
        if len(name) > MAX_NAME_LENGTH:
            return Terms(None, mode)
        forms = [form for each in (f"{provider}/{name}", name, name.rpartition("/")[2]) for form in spellings(each)]
        for for_mode in dict.fromkeys([mode, ""]):
            for form in forms:
                key, override = self._overrides.get((form, for_mode), ("", None))
                if override is None or key in chain:
                    continue
                rates = {kind: rate for kind, rate in structs.asdict(override).items() if isinstance(rate, Decimal)}
                if for_mode != mode:  # standard token rates say nothing of another mode's
                    rates = {kind: rate for kind, rate in rates.items() if kind == "web_searches"}
                if override.alias is None:
                    terms = self._terms(name, provider, mode, (*chain, key))
                else:
                    terms = self._follow(override.alias, "" if for_mode else mode, (*chain, key))
                return structs.replace(terms, overrides=terms.overrides | rates, basis=(_table(key), *terms.basis))
        return self._listed(name, provider, mode)

    def _follow(self, alias: str, mode: str, chain: tuple[str, ...]) -> Terms:
        name, own_mode = _parse(alias)
        if any(_parse(key) == (name, own_mode) for key in chain):
            raise ConfigError(f"config.toml: the price aliases form a loop: {' -> '.join([*chain, alias])}")
        if len(chain) > MAX_ALIAS_CHAIN:
            raise ConfigError(f"config.toml: {_table(chain[0])} leads through more than {MAX_ALIAS_CHAIN} aliases")
        terms = self._terms(name, "", own_mode or mode, chain)
        if not (terms.listing or terms.overrides or mode):
            raise ConfigError(
                f'config.toml: {_table(chain[-1])} is an alias of "{alias}", which has no prices; '
                "check its spelling with `agentcode-usage prices show`"
            )
        return terms

    def _listed(self, name: str, provider: str, mode: str) -> Terms:
        if listing := self._finder.find(name, provider):
            return Terms(listing, mode, basis=(f"{listing.provider}/{listing.model.id}",))
        plain = spellings(name)[-1]
        if plain.endswith("-fast") and mode in ("", "fast"):  # some gateways put the mode in the name
            return self._listed(plain.removesuffix("-fast"), provider, "fast")
        return Terms(None, mode)


def _fold(name: str | None) -> str:
    return (name or "").strip().lower()


def _mode(logged: str | None) -> str:
    return "" if _fold(logged) in supplement.STANDARD_MODES else _fold(logged)


def _parse(label: str) -> tuple[str, str]:
    """The name and the mode in `name` or `name (mode)`."""
    name, *mode = re.split(r"\(([^()]*)\)$", label.strip())
    return _fold(name), _mode("".join(mode))


def _table(key: str) -> str:
    return f'[prices."{key}"]'
