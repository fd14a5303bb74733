from datetime import datetime

import pytest

from agentcode_usage import Host
from tests.prices.spending import request, spend


@pytest.fixture
def open_prices():
    """`host.prices` of a new run."""
    return lambda: Host(entry_points=False).prices


@pytest.fixture
def usd():
    """What a new run reports for one request, or None if any of it is unpriced."""

    def usd(model, provider=None, mode=None, region=None, *, at="2026-12-15T12:00Z", prompt=1000, **counts):
        """Without counts, the result is the input rate per million tokens at the size `prompt`."""
        used = {"input": 0, "output": 0} | (counts or {"input": prompt})
        (row,) = spend([request(model, provider, mode, region, at=datetime.fromisoformat(at), **used)])
        return None if row.unpriced else float(row.cost_usd if counts else row.cost_usd * 10**6 / prompt)

    return usd
