from agentcode_usage import Session
from tests.history.logs import host_with, request


def test_a_count_that_is_known_to_be_zero_is_no_dash(run):
    host_with(Session("s", [request("a", input=7, output=None, cache_read=0, cache_write=0)])).history.scan()
    (total,) = [line for line in run("report").stdout.splitlines() if line.startswith("Total")]
    assert total.split()[2:6] == ["7", "—", "0", "0"]
