"""How goose's counts become requests, wherever it stored them."""

from datetime import datetime
from typing import Annotated

from msgspec import Meta, Struct

from agentcode_usage import Count, Request, from_ms

Timestamp = Annotated[int, Meta(ge=0, le=10**14)]
"""Unix seconds or, from `MILLISECONDS_FROM` on, milliseconds."""

MILLISECONDS_FROM = 10**10

LEGACY_TITLE = 1
"""The rank of a legacy file's title: above a first prompt, and below a name in the database."""


class Counts(Struct, rename="camel", gc=False):
    input_tokens: Count | None = None
    """goose includes the cached tokens, for every provider."""
    output_tokens: Count | None = None
    cache_read_tokens: Count | None = None
    cache_write_tokens: Count | None = None
    cost: float | None = None

    def fingerprint(self) -> str:
        return f"{self.input_tokens} {self.output_tokens} {self.cache_read_tokens} {self.cache_write_tokens}"

    def request(self, key: str, at: datetime, model: str | None) -> Request:
        prompt, read, write = self.input_tokens, self.cache_read_tokens, self.cache_write_tokens
        if prompt is not None:
            read, write = read or 0, write or 0  # goose leaves these out for a provider without such a cache
            prompt = max(prompt - read - write, 0)
        return Request(key, at, model, prompt, self.output_tokens, read, write, cost_usd=self.cost)

    def sum(self, session: str, at: datetime, model: str | None = None) -> Request:
        """The key is the same for a legacy file and for the row that goose made of it."""
        total = self.request(f"sum {session}", at, model)
        total.is_sum = True
        if not (total.cache_read or total.cache_write):  # older versions did not count the cache apart
            total.cache_read = total.cache_write = None
        return total


def instant(timestamp: int) -> datetime:
    return from_ms(timestamp if timestamp >= MILLISECONDS_FROM else timestamp * 1000)
