import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from click.testing import CliRunner

from agentcode_usage import Environment
from agentcode_usage.cli import cli

ACME = {
    "id": "acme-large",
    "match": {"or": [{"equals": "acme-large"}, {"starts_with": "acme-l1"}]},
    "prices": [
        {"prices": {"input_mtok": 1}},
        {
            "constraint": {"start_date": "2026-06-01"},
            "prices": {"input_mtok": {"base": 0.3, "tiers": [{"start": 1000, "price": 4}]}},
        },
        {"constraint": {"start_time": "23:00:00+01:00", "end_time": "02:00:00Z"}, "prices": {"input_mtok": 0.1}},
    ],
    "price_variants": [{"when": {"speed": "fast"}, "prices": {"input_mtok": 9}}],
}


def feed(**changes):
    return [{"id": "acme", "name": "Acme", "model_match": {"starts_with": "acme"}, "models": [ACME | changes]}]


def prices(*args, status=0):
    result = CliRunner().invoke(cli, ["prices", *args], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return " ".join(result.output.split())


@pytest.fixture
def update():
    """Run `prices update` against a server on loopback that gives this answer."""

    def update(answer, http_status=200, status=0):
        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                self.send_response(http_status)
                self.end_headers()
                self.wfile.write(answer if isinstance(answer, bytes) else json.dumps(answer).encode())

            def log_message(self, *_):
                pass

        with HTTPServer(("127.0.0.1", 0), Handler) as server:
            threading.Thread(target=server.handle_request, daemon=True).start()
            return prices("update", "--url", f"http://127.0.0.1:{server.server_port}/", status=status)

    return update


@pytest.fixture
def download(home):
    return Environment(home, {}).data_folder / "prices.json"


@pytest.mark.parametrize("answer", [feed(), {"units": {}, "providers": feed()}], ids=["v2", "v3"])
def test_an_update_prices_a_new_model_even_in_a_host_that_is_open(update, usd, open_prices, answer):
    running = open_prices()
    assert running.source.startswith("genai-prices 0.")
    assert usd("acme-large") is None
    update(answer)
    assert "downloaded" in running.source
    assert usd("acme-large", at="2026-05-31T12:00Z") == 1
    assert [usd("acme-large", prompt=size) for size in (1000, 1001)] == [0.3, 4]
    hours = ("01:59", "02:00", "21:59", "22:00")
    assert [usd("acme-large", at=f"2026-07-01T{hour}Z") for hour in hours] == [0.1, 0.3, 0.3, 0.1]
    assert usd("acme-l1-20260101", mode="fast") == 9


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        (lambda: b"<html>Sign in</html>", "not usable"),
        (lambda: json.dumps(feed()).encode()[:-9], "truncated"),
        (list, "prices no model"),
        (lambda: feed(prices={"input_mtok": -1}), "a price of `acme-large`"),
        (lambda: feed(prices={"input_mtok": "NaN"}), "a price of `acme-large`"),
        (lambda: feed(prices=[{"prices": {"input_mtok": 1}}] * 65), "more than 64"),
        (lambda: feed(prices=[{"constraint": {"weekday": 1}, "prices": {}}]), "start_date"),
        (lambda: feed(match={"or": [{"regex": "("}]}), "not a regular expression"),
        (lambda: b'[{"id":"a","model_match":' + b'{"or":[' * 100_000, "while deserializing"),
        (lambda: b" " * (32 * 2**20 + 1), "larger than 32 MiB"),
    ],
)
def test_unusable_data_replaces_nothing(update, usd, answer, reason):
    update(feed())
    assert reason in update(answer(), status=1)
    assert usd("acme-large") == 0.3


def test_a_failed_download_says_why(update, download):
    assert "503 Service Unavailable" in update(feed(), http_status=503, status=1)
    assert "must look like" in prices("update", "--url", "prices.json", status=2)
    assert not download.exists()


def test_data_that_would_break_an_alias_is_refused(update, configure, usd):
    configure('[prices.work]\nalias = "gpt-5.4"')
    assert "gpt-5.4" in update(feed(), status=2)
    assert usd("work") == 2.5


def test_a_download_gives_way_to_an_upgraded_package(update, usd, download):
    update(feed())
    assert usd("gpt-5.4") is None
    download.write_text(json.dumps(json.loads(download.read_text()) | {"replaces": "genai-prices 0.0.1"}))
    assert usd("gpt-5.4") == 2.5


def test_a_damaged_download_is_named_and_not_used(update, usd, open_prices, download):
    update(feed())
    download.write_text("{")
    assert usd("gpt-5.4") == 2.5
    assert "unreadable" in open_prices().source


def test_show_gives_the_days_rates_and_where_they_come_from(configure):
    configure('[prices.work]\nalias = "gpt-5.6-sol"')
    shown = prices("show", "work", "--on", "2026-09-01")
    assert 'From: [prices."work"], then openai/gpt-5.6-sol Data: genai-prices 0.' in shown
    assert "2026-08-21, 2026-12-01" in shown
    assert shown.endswith("base 4 20 0.4 5 5 10 over 272,000 8 30 0.8 10 10 10")


def test_show_says_how_to_price_an_unknown_model():
    shown = prices("show", "acme\x1b[2J", "--mode", "fast", status=1)
    assert "check its spelling" in shown
    assert "prices set 'acme\ufffd[2J (fast)' --input USD --output USD" in shown


def test_show_tells_an_unknown_mode_from_an_unknown_model():
    assert "'gpt-5' is known, but not its rates for this mode" in prices("show", "gpt-5", "--mode", "warp", status=1)
