from datetime import datetime
from decimal import Decimal

import pytest

from agentcode_usage import Host
from agentcode_usage.history.prices.book import PriceBook
from agentcode_usage.history.prices.schedule import Tariff

COUNTS = ("input", "output", "cache_read", "cache_write", "cache_write_1h", "web_searches")


@pytest.fixture
def open_book(home):
    def open_book():
        with Host(home=home, entry_points=False) as host:
            return PriceBook(host.environment, host._config.prices)

    return open_book


@pytest.fixture
def usd(open_book):
    """What a request costs in a new run. By default it has a million input tokens, and counts as a short prompt."""

    def usd(model, provider=None, mode=None, region=None, *, at="2026-12-15T12:00Z", prompt=0, **counts):
        (schedule,) = open_book().schedules([Tariff(model, provider, mode, region)]).values()
        rate = schedule.rate(int(datetime.fromisoformat(at).timestamp() * 1000), prompt)
        pico, is_whole = rate.cost(1, **dict.fromkeys(COUNTS, 0) | (counts or {"input": 10**6})) if rate else (0, False)
        return float(Decimal(pico).scaleb(-12)) if is_whole else None

    return usd
