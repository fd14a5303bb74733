import subprocess
import sys

import pytest

from agentcode_usage import Environment

RUN = """
import sys
from agentcode_usage import Host
prices = Host(entry_points=False).prices
print(prices.of("gpt-5.4").rates[0].input.normalize(), prices.source, *sys.modules)
"""


def new_run():
    return set(subprocess.check_output([sys.executable, "-c", RUN], text=True).split())


@pytest.fixture
def cache(home):
    return Environment(home, {}).cache_folder / "prices.msgpack"


@pytest.fixture
def other_release(tmp_path, monkeypatch):
    """Put a genai-prices with another version and this `data.py` in front of the installed one."""

    def other_release(data):
        (tmp_path / "site/genai_prices-0.4.99.dist-info").mkdir(parents=True)
        (tmp_path / "site/genai_prices").mkdir()
        (tmp_path / "site/genai_prices/__init__.py").touch()
        (tmp_path / "site/genai_prices/data.py").write_text(data)
        monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))

    return other_release


def test_no_run_imports_the_library_and_a_repeat_does_not_load_its_data():
    first, repeat = new_run(), new_run()
    assert not first & {"genai_prices", "pydantic", "httpx2"}
    assert "agentcode_usage.history.prices.data" in first - repeat


def test_another_release_of_the_library_brings_its_own_data_and_is_imported_only_once(other_release, cache, tmp_path):
    model = {"id": "gpt-5.4", "match": {"equals": "gpt-5.4"}, "prices": {"input_mtok": 7}}
    other_release(f"providers = {[{'id': 'openai', 'model_match': {'contains': 'gpt'}, 'models': [model]}]}")
    printed = new_run()
    assert {"7", "0.4.99"} <= printed
    assert "genai_prices" not in printed
    cache.unlink()
    (tmp_path / "site/genai_prices/data.py").unlink()
    assert "7" in new_run()


def test_a_release_that_cannot_be_read_is_named(other_release, run):
    other_release("raise ImportError")
    assert "genai-prices; reinstall" in run("prices", "show", "gpt-5.4", status=1).stderr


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
    assert [path for path in cache.parent.iterdir() if path.suffix != ".json"] == [cache]


@pytest.mark.skipif(sys.platform == "win32", reason="POSIX permissions")
def test_the_cache_is_private(usd, cache):
    usd("gpt-5.4")
    assert cache.stat().st_mode & 0o077 == cache.parent.stat().st_mode & 0o077 == 0
