"""A program that prints the installed genai-prices' data as JSON. The build runs it, so it imports nothing of ours."""

import json

from genai_prices.data import providers

_UNUSED = {"name", "description", "price_comments", "pricing_urls", "extractors", "context_window"}


def _as_published(value: object) -> object:
    if not hasattr(value, "__dict__"):
        return str(value)
    return {key.removesuffix("_"): item for key, item in vars(value).items() if item is not None and key not in _UNUSED}


print(json.dumps(providers, default=_as_published, separators=(",", ":")))
