"""Finds the entry of the price data for the names in a log. A name that merely looks alike is never a match."""

import re

from msgspec import Struct, structs

from agentcode_usage.history.prices import rules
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


def spellings(name: str) -> list[str]:
    """A lower-case name, then the same without suffixes such as `[1m]`, and with its date respelled or removed."""
    plain = _DECORATION.sub("", name)
    dated = [re.sub(_DATE + "$", form, plain) for form in (r"-\1\2\3", r"-\1-\2-\3", "")]
    return list(dict.fromkeys([name, plain, *dated]))


class Finder:
    """Looks up lower-case names."""

    def __init__(self, providers: list[Provider]) -> None:
        self._providers = {provider.id: provider for provider in providers}

    def find(self, name: str, provider: str) -> Listing | None:
        if rules.LOCAL_PROVIDER.search(provider):
            return None
        if seller := self._provider(provider):
            listing = self._sold_by(seller.id, name)
            if listing or seller.id not in rules.GATEWAYS:
                return listing
        makers = [id for id, pattern in rules.SELLERS_BY_MODEL.items() if pattern.match(name)]
        makers += [id for id, each in self._providers.items() if each.model_match and each.model_match.matches(name)]
        for maker in makers:
            if listing := self._sold_by(maker, name):
                return listing
        prefix, slash, rest = name.partition("/")
        if not slash or rules.LOCAL_PROVIDER.search(prefix):
            return None
        return self.find(rest, prefix) or self._sold_by(rules.MARKETPLACE, name)

    def _provider(self, name: str) -> Provider | None:
        id = next((id for id, spelling in rules.PROVIDER_SPELLINGS.items() if spelling.search(name)), name)
        similar = (each for each in self._providers.values() if each.provider_match and each.provider_match.matches(id))
        return self._providers.get(id) or next(similar, None)

    def _sold_by(self, id: str, name: str) -> Listing | None:
        if (seller := self._providers.get(id)) is None:
            return None
        fallbacks = [self._providers[each] for each in seller.fallback_model_providers or () if each in self._providers]
        for spelling in spellings(name):
            if model := _model(seller, spelling):
                return Listing(id, model)
            for fallback in fallbacks:
                if model := _model(fallback, spelling):
                    return Listing(id, structs.replace(model, price_variants=None))  # modes are not inherited
        return None


def _model(provider: Provider, name: str) -> Model | None:
    stem = len(_SAME_MODEL.sub("", name))
    return next((each for each in provider.models if each.match.matches(name, stem) or each.id.lower() == name), None)
