"""Finds the entry of the price data for the names in a log. A name that merely looks alike is never a match."""

import re

from msgspec import Struct, structs

from agentcode_usage.history.prices import extra, rules
from agentcode_usage.history.prices.catalog import Model, Provider

MAX_NAME_LENGTH = 300

_DATE = r"[-@](20\d\d)-?(\d\d)-?(\d\d)"
_DECORATION = re.compile(r"(\[\d+[km]\]|@default|@latest)+$")
# What may follow a model's name without making it another model.
_SAME_MODEL = re.compile(
    rf"({_DATE}|-(preview|exp)(-\d\d-\d\d(\d\d)?)?|-00\d|-[01]\d[0-3]\d|-v[12](:\d)?|-latest|-thinking|-customtools)*$"
)


class Listing(Struct, frozen=True):
    """A model as one provider sells it."""

    provider: str
    model: Model
    is_extra: bool = False
    """The rates are from `extra.py`, not from genai-prices."""


def spellings(name: str) -> list[str]:
    """A lower-case name, then the same without suffixes such as `[1m]`, and with its date respelled or removed."""
    plain = _DECORATION.sub("", name)
    dated = [re.sub(_DATE + "$", form, plain) for form in (r"-\1\2\3", r"-\1-\2-\3", "")]
    return list(dict.fromkeys([name, plain, *dated]))


class Finder:
    """Looks up lower-case names."""

    def __init__(self, providers: list[Provider]) -> None:
        self._providers = {id: Provider(id) for id in extra.PROVIDERS} | {each.id: each for each in providers}

    def find(self, name: str, provider: str) -> Listing | None:
        """The provider's own entry, or else that of the model's maker."""
        if rules.LOCAL_PROVIDER.search(provider):
            return None
        seller = self._seller(provider)
        if listing := self._sold_by(seller, name):
            return listing
        if "/" in name and rules.LOCAL_PROVIDER.search(name.partition("/")[0]):
            return None
        if seller in rules.OWN_MODELS_ONLY:
            return self._by_prefix(name) if self._seller(name.partition("/")[0]) == seller else None
        may_be_maker = not seller or seller in rules.PROTOCOLS
        if (may_be_maker or "kimi" in provider) and (plan_id := rules.KIMI_PLAN_ID.fullmatch(spellings(name)[-1])):
            name = "kimi-" + re.sub(r"(?<=\d)p(?=\d)", ".", plan_id["model"])
        makers = [id for id, pattern in rules.SELLERS_BY_MODEL.items() if pattern.match(name)]
        makers += [id for id, each in self._providers.items() if each.model_match and each.model_match.matches(name)]
        listing = next(filter(None, (self._sold_by(id, name) for id in makers)), None) or self._by_prefix(name)
        if listing and listing.model.is_free and listing.provider in rules.MAKERS_WITH_FREE_MODELS and not may_be_maker:
            return None
        return listing

    def _by_prefix(self, name: str) -> Listing | None:
        """For `seller/model` and `maker/model`."""
        prefix, slash, rest = name.partition("/")
        if not slash:
            return None
        is_maker = prefix in rules.HOSTS_THAT_ARE_MAKERS and "/" not in rest
        listing = self.find(rest, "" if is_maker else prefix)
        return (self._sold_by(rules.MARKETPLACE, name) if listing is None or listing.is_extra else None) or listing

    def _seller(self, provider: str) -> str:
        """The provider's id in the price data, or its own name if it has none."""
        id = next((id for id, spelling in rules.PROVIDER_SPELLINGS.items() if spelling.search(provider)), provider)
        similar = (each for each in self._providers.values() if each.provider_match and each.provider_match.matches(id))
        return id if id in self._providers else next((each.id for each in similar), id)

    def _sold_by(self, seller: str, name: str) -> Listing | None:
        names = spellings(name)
        listing = self._in_data(seller, names)
        if any(rules.FREE_MODEL.search(f"{seller}/{each}") for each in names):
            id = listing.model.id if listing and not listing.model.has_rates else name
            return Listing(seller or rules.MARKETPLACE, extra.model(id, extra.FREE))
        if listing and listing.model.has_rates:
            return listing
        if model := next(filter(None, (extra.listed(seller, each) for each in names)), None):
            return Listing(seller, model, is_extra=True)
        return None if seller in rules.PLANS else listing

    def _in_data(self, seller: str, names: list[str]) -> Listing | None:
        if (own := self._providers.get(seller)) is None:
            return None
        fallbacks = [self._providers[each] for each in own.fallback_model_providers or () if each in self._providers]
        for name in names:
            if model := _model(own, name):
                return Listing(seller, model)
            for fallback in fallbacks:
                if model := _model(fallback, name):
                    return Listing(seller, structs.replace(model, price_variants=None))  # modes are not inherited
        return None


def _model(provider: Provider, name: str) -> Model | None:
    stem = len(_SAME_MODEL.sub("", name))
    return next((each for each in provider.models if each.match.matches(name, stem) or each.id.lower() == name), None)
