"""Acceptances, forgettings, backups and upgrades in a fleet."""

from datetime import timedelta

import pytest

from agentcode_usage import Session, StoreError
from tests.history.ledgers import exported, import_into, lines_of, store_plugin, stored_bytes
from tests.history.logs import NOON, plugin, request


def by_machine(host):
    return {row.machine: row.requests for row in host.report("machine").rows}


def test_any_machine_can_accept_a_gap_and_an_emptied_server_learns_it_again(machine, server):
    damaged = Session("s", [request()], gaps=["a line is damaged"])
    machine("a", damaged).history.scan()
    (gap,) = machine("b").history.gaps()
    assert (gap.machine, gap.sessions, gap.remedy[:5]) == ("a", ("s",), "On a:")
    assert "`agentcode-usage retire a`" in gap.remedy
    machine("b").history.accept_gap(gap.id)
    assert machine("a", damaged).history.gaps() == machine("a", damaged, store=None).history.gaps() == []
    server.empty()
    machine("a", damaged).history.scan()
    assert machine("c").history.gaps() == []


def test_accepting_one_machines_failing_plugin_leaves_anothers(machine):
    hosts = [machine(name, plugins={"acme": plugin(lambda: 1 / 0)}) for name in "ab"]
    hosts[0].history.accept_gap(hosts[0].history.gaps()[0].id)
    assert [gap.machine for gap in hosts[1].history.gaps()] == ["b"]


def test_a_forgetting_reaches_the_server_and_the_machine_that_has_the_log(machine, server):
    private = Session("s", [request("1")], "My salary review")
    machine("a", private, Session("kept", [request("2")])).history.scan()
    assert machine("b").history.forget("s") == 1
    assert (by_machine(machine("c")), server.run("SELECT id FROM sessions WHERE body LIKE '%salary%'")) == (
        {"a": 1},
        [],
    )
    private.requests.append(request("3", NOON + timedelta(minutes=1)))
    owner = machine("a", private)
    assert (by_machine(owner), b"salary" in stored_bytes(owner)) == ({"a": 2}, False)
    assert by_machine(machine("a", private, store=None)) == {"a": 2}


def test_a_forgetting_from_before_joining_reaches_the_fleet(machine):
    shared = Session("s", [request()], "Private")
    machine("a", shared, store=None).history.forget("s")
    machine("b", shared).history.scan()
    assert by_machine(machine("a", shared)) == by_machine(machine("b", shared)) == {}


def test_the_export_has_the_whole_fleet_or_fails(machine, server, monkeypatch):
    monkeypatch.setattr("agentcode_usage.history.transfer.writing._PAGE_ROWS", 2)
    machine("a", Session("on a", [request(key) for key in "123"], gaps=["a line is damaged"])).history.scan()
    host, restored = machine("b", Session("on b", [request(key) for key in "45"])), machine("c", store=None)
    assert import_into(restored, exported(host)) == 5
    assert (by_machine(restored), [gap.machine for gap in restored.history.gaps()]) == ({"a": 3, "b": 2}, ["a"])
    server.stop()
    with pytest.raises(StoreError, match="the server is away; `export --local`"):
        exported(host)
    assert len(lines_of(exported(host, local=True), "request")) == 2
    assert ["doctor" in gap.remedy for gap in host.history.gaps()] == [True]


@pytest.mark.parametrize("order", [1, -1])
def test_a_log_that_two_versions_read_counts_as_the_newer_one_read_it(machine, tmp_path, order):
    def host(name, version, *minutes):
        made = [request(f"{version} {n}", NOON + timedelta(minutes=n), output=version) for n in minutes]
        return machine(
            name, plugins=store_plugin(tmp_path / f"{name}.log", version, Session("s", made, started_at=NOON))
        )

    for each in [host("old", 1, 0, 1, 2, 3), host("new", 2, 0, 2)][::order]:
        each.history.scan()
    assert by_machine(machine("c")) == {"new": 2, "old": 1}
    assert host("old", 2, 0, 2, 3).report().totals.output == 6
