from itertools import permutations

import pytest

from agentcode_usage import Retraction, Session
from tests.history.logs import NOON, request


@pytest.mark.parametrize("order", list(permutations("ab")))
def test_one_machine_takes_back_what_another_sends(machine, order):
    logged = {
        "a": [Session("child", [request("1", output=5)]), Session("s", [request("2", output=7)])],
        "b": [Session("child", retractions=[Retraction(until=NOON)])],
    }
    for name in order:
        (host := machine(name, *logged[name])).history.scan()
    assert host.report().totals.output == 7
    # The session's entry does not change, so the server is sent the record alone.
    assert machine("a", Session("child", [request("3", output=1)])).report().totals.output == 7
