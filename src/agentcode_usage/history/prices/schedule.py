"""Resolved rates, which are all that a report needs of the price data."""

from bisect import bisect_left, bisect_right

from msgspec import Struct

DAY_MS = 86_400_000


class RateKey(Struct, frozen=True):
    """What decides a request's rates, besides its time and size. Names are as the harness logged them."""

    model: str | None
    provider: str | None = None
    mode: str | None = None
    """Such as `fast`, `priority`, `flex` or `batch`. None is standard."""
    region: str | None = None


class Rate(Struct, frozen=True, array_like=True):
    """Pico-USD per request, token or search. None is unknown."""

    request: int = 0
    input: int | None = None
    output: int | None = None
    cache_read: int | None = None
    cache_write: int | None = None
    cache_write_1h: int | None = None
    web_searches: int | None = None

    def cost(
        self,
        requests: int,
        input: int,
        output: int,
        cache_read: int,
        cache_write: int,
        cache_write_1h: int,
        web_searches: int,
    ) -> tuple[int, bool]:
        """The cost of these counts in pico-USD, and whether every count above zero had a rate.

        `input` excludes the cache, and `cache_write_1h` is part of `cache_write`.
        """
        one_hour = min(cache_write_1h, cache_write)
        total, is_complete = requests * self.request, True
        for count, price in (
            (input, self.input),
            (output, self.output),
            (cache_read, self.cache_read),
            (cache_write - one_hour, self.cache_write),
            (one_hour, self.cache_write_1h),
            (web_searches, self.web_searches),
        ):
            if price is not None:
                total += count * price
            elif count:
                is_complete = False
        return total, is_complete


class Schedule(Struct, frozen=True, array_like=True):
    """A model's rates at every time and prompt size. They change only on a quarter-hour."""

    label: str
    """Its name among unpriced models, which is also its key under `[prices]`."""
    basis: tuple[str, ...] = ()
    """The overrides and the entry of the data that the rates come from."""
    thresholds: tuple[int, ...] = ()
    """The prompt sizes that a request must exceed to enter another tier."""
    changes: tuple[int, ...] = ()
    """When the rates change, in epoch milliseconds."""
    daily: tuple[int, ...] = ()
    """When they change every day, in milliseconds after midnight UTC."""
    rates: tuple[tuple[tuple[Rate | None, ...], ...], ...] = (((None,),),)
    """By period, part of the day and tier."""

    def rate(self, at_ms: int, prompt_tokens: int) -> Rate | None:
        """The rate of a request whose prompt, cache included, has that size. None is unpriced."""
        period = self.rates[bisect_right(self.changes, at_ms)]
        return period[bisect_right(self.daily, at_ms % DAY_MS)][bisect_left(self.thresholds, prompt_tokens)]


def table_of(label: str) -> str:
    """The header of a model's table in `config.toml`."""
    escaped = label.replace("\\", "\\\\").replace('"', '\\"')
    return f'[prices."{escaped}"]'
