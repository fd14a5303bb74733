import subprocess
import sys

import pytest

from agentcode_usage import Environment

RUN = """
import sys
from agentcode_usage import Host
from agentcode_usage.history.prices.book import PriceBook, Tariff
book = PriceBook(Host(entry_points=False).environment, {})
book.schedules([Tariff("gpt-5.4")]), book.source
print(*sys.modules)
"""


@pytest.fixture
def cache(home):
    return Environment(home, {}).cache_folder / "prices.msgpack"


def test_no_run_imports_the_library_and_a_repeat_does_not_load_its_data():
    first, repeat = (set(subprocess.check_output([sys.executable, "-c", RUN], text=True).split()) for _ in range(2))
    assert not first & {"genai_prices", "pydantic", "httpx2"}
    assert "agentcode_usage.history.prices.sources" in first - repeat


def test_a_changed_override_applies_at_once(configure, usd):
    assert usd("gpt-5.4") == 2.5
    configure('[prices."gpt-5.4"]\ninput = 7')
    assert usd("gpt-5.4") == 7


def test_a_damaged_cache_changes_nothing(usd, cache):
    usd("gpt-5.4")
    intact = cache.read_bytes()
    wrong_rate = intact.replace((2_500_000).to_bytes(4), (2_500_001).to_bytes(4))
    assert wrong_rate != intact
    for damaged in (b"", intact[:-9], wrong_rate):
        cache.write_bytes(damaged)
        assert usd("gpt-5.4") == 2.5


def test_a_cache_that_cannot_be_written_changes_nothing_and_leaves_nothing(usd, cache):
    cache.mkdir(parents=True)
    assert usd("gpt-5.4") == 2.5
    assert list(cache.parent.iterdir()) == [cache]


@pytest.mark.skipif(sys.platform == "win32", reason="POSIX permissions")
def test_the_cache_is_private(usd, cache):
    usd("gpt-5.4")
    assert cache.stat().st_mode & 0o077 == cache.parent.stat().st_mode & 0o077 == 0
