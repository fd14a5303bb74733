"""What the command says about figures that it lacks."""

import json

from agentcode_usage import Session
from tests.history.logs import host_with, request


def test_when_nothing_could_be_read_the_gap_comes_first_and_the_cost_is_unknown(claude, invoke):
    claude.write(b'{"type":"assistant",}\n')
    first, _, gap, *_ = invoke().stdout.splitlines()
    assert (first, gap[:12]) == ("Usage could not be read, so what was spent is unknown.", "+ Not read: ")
    assert json.loads(invoke("report", "--json").stdout)["totals"]["cost_usd"] is None


def test_sums_are_not_called_requests_and_an_unpriced_model_gets_its_lines(invoke):
    requests = [request("a", output=None), request("b", model=None, cache_read=None, is_sum=True)]
    host_with(Session("s", requests)).history.scan()
    words = " ".join(invoke("report").stdout.split())
    assert "The logs lack final counts for 1 request and 1 session total." in words
    assert "agentcode-usage prices set 'unknown model' --input USD --output USD" in words
    assert "prices update" not in words
