"""Labels on both databases."""

from hypothesis import HealthCheck, given, settings

from agentcode_usage import Session
from tests.history.labelled import HISTORIES, check_groupings
from tests.history.logs import request


@settings(max_examples=8, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(history=HISTORIES)
def test_every_grouping_gives_each_request_its_value_and_the_same_totals(request, tmp_path_factory, store, history):
    if store:
        request.getfixturevalue("server").empty()
    check_groupings(tmp_path_factory.mktemp("home"), store, **history)


def test_labels_reach_the_other_machines_and_leave_the_server_when_forgotten(machine, server):
    private = Session("p", [request("a", labels={"branch": "salaries"})], labels={"ticket": "HR-1"})
    laptop, desktop = machine("laptop", private), machine("desktop", Session("d", [request("b")]))
    laptop.history.scan()
    rows = desktop.report("machine,branch,ticket").rows
    assert {(row.machine, row.branch, row.ticket) for row in rows} == {
        ("laptop", "salaries", "HR-1"),
        ("desktop", None, None),
    }
    desktop.history.forget("p")
    assert laptop.labels() == []
    assert server.run("SELECT body FROM label_sets") == []
