import io
import json
import platform
import shutil
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from itertools import permutations
from types import SimpleNamespace

import pytest

from agentcode_usage import Cancelled, Files, Host, InputError, Session, StoreError
from agentcode_usage.fleet import sync as fleet
from tests.history.logs import NOON, Log, plugin, request


def spent(*keys, session="s", **fields):
    return Session(session, [request(key, **fields) for key in keys])


def by_machine(host, **options):
    report = host.report("machine", **options)
    assert (report.gaps, report.notes) == ([], [])
    return {row.machine: row.requests for row in report.rows}


@pytest.fixture
def sent(monkeypatch):
    """How many records each merge into the server was given."""
    sizes, merge = [], fleet.merge
    monkeypatch.setattr(fleet, "merge", lambda db, batch: sizes.append(len(batch.records)) or merge(db, batch))
    return sizes


def send_in_twenties(monkeypatch):
    for module in ("history.ledger.merge", "fleet.sync"):
        monkeypatch.setattr(f"agentcode_usage.{module}.OUTBOX_ENTRY_IDS", 20)


@pytest.mark.parametrize("order", list(permutations("abc")))
def test_a_request_that_several_saw_counts_once_for_the_same_machine(machine, order):
    logged = {"a": [spent("a1", "all"), spent("grew", output=9)], "b": [spent("all"), spent("grew", output=1)]}
    for name in order:
        (host := machine(name, *logged.get(name, [spent("c1")]))).history.scan()
    assert by_machine(host) == {"a": 2, "b": 1, "c": 1}
    assert host.report().totals.output == 309


def test_machine_narrows_reports_and_sessions(machine):
    machine("a", spent("1", "2", session="on a")).history.scan()
    host = machine("b", spent("3", session="on b"))
    assert by_machine(host, machine="a") == {"a": 2}
    assert [session.id for session in host.sessions(machine="a")] == ["on a"]
    with pytest.raises(InputError, match="no machine 'c'; try one of a, b"):
        host.report(machine="c")


def test_without_a_store_the_machine_is_this_one(home, invoke, configure):
    log = Log(home, "claude")
    log.write(log.answer(1))
    assert by_machine(Host()) == {platform.node(): 1}
    configure('machine = "desk"')
    rows = json.loads(invoke("report", "--by", "machine", "--machine", "desk", "--json").stdout)["rows"]
    assert [(row["machine"], row["requests"]) for row in rows] == [("desk", 1)]


def test_old_history_goes_along_and_then_only_what_changed(machine, sent, monkeypatch):
    send_in_twenties(monkeypatch)
    old = spent(*map(str, range(50)))
    machine("a", old, store=None).history.scan()
    machine("a").history.scan()
    assert sent == [20, 20, 10]
    sent.clear()
    machine("a", old).report()
    assert sent == []
    machine("a", old, spent("without a store"), store=None).history.scan()
    machine("a", old, spent("with one")).history.scan()
    assert sent == [2]
    assert by_machine(machine("b")) == {"a": 52}


def test_imports_and_new_titles_go_along(machine):
    (elsewhere := machine("laptop", spent("1", "2"), store=None)).history.scan()
    export = b"".join(elsewhere.history.export())
    (host := machine("a")).history.scan()
    host.history.import_(io.BytesIO(export))
    assert by_machine(machine("b")) == {"laptop": 2}
    machine("a", Session("s", title="Renamed")).history.scan()
    assert [session.title for session in machine("b").sessions()] == ["Renamed"]


@pytest.mark.parametrize("step", ["merge", "after the upload"])
@pytest.mark.parametrize("has_joined", [False, True])
def test_dying_between_the_commits_loses_nothing(machine, monkeypatch, step, has_joined):
    def die(*args):
        if step == "after the upload":
            upload(*args)
        raise KeyboardInterrupt

    upload = fleet.Fleet._upload
    machine("a", spent("1"), **{} if has_joined else {"store": None}).history.scan()
    with monkeypatch.context() as patch:
        patch.setattr(*(fleet, "merge") if step == "merge" else (fleet.Fleet, "_upload"), die)
        with pytest.raises(KeyboardInterrupt):
            machine("a", spent("2")).history.scan()
    assert by_machine(machine("a"), scan=False) == {"a": 2}
    assert by_machine(machine("a", spent("3"))) == {"a": 3}


def test_a_join_that_is_cancelled_goes_on_where_it_stopped(machine, monkeypatch, sent):
    send_in_twenties(monkeypatch)
    with pytest.raises(Cancelled):
        machine("a", spent(*map(str, range(50)))).history.scan(cancel=SimpleNamespace(is_set=lambda: bool(sent)))
    assert sent == [20]
    assert (by_machine(machine("a")), sent) == ({"a": 50}, [20, 20, 10])


def test_a_ledger_that_stopped_keeping_track_sends_everything(machine, monkeypatch, sent):
    monkeypatch.setattr("agentcode_usage.history.ledger.merge.MAX_OUTBOX_ENTRIES", 2)
    machine("a", spent("0")).history.scan()
    for key in "1234":
        machine("a", spent(key), store=None).history.scan()
    assert (by_machine(machine("a")), sent) == ({"a": 5}, [1, 5])


def test_an_emptied_server_is_filled_again_by_a_host_that_stayed_open(machine, server):
    host = machine("a", spent("1", "2"))
    host.report()
    server.empty()
    assert by_machine(host, scan=False) == {"a": 2}


def test_a_fix_withdraws_its_rows_also_from_a_restored_server(machine, server, tmp_path):
    def host(version, *keys, **options):
        source = Files(places=[tmp_path / "log"], parse=lambda path: [spent(*keys)], version=version)
        return machine("a", plugins={"acme": plugin(lambda: source)}, **options)

    (tmp_path / "log").write_text("unchanged")
    assert by_machine(host(1, "right", "wrong", "worse")) == {"a": 3}
    tables = ("records", "record_groups", "rollup", "members")
    server.run(";".join(f"CREATE TABLE saved_{table} AS TABLE {table}" for table in tables))
    host(2, "right", "wrong", store=None).history.scan()
    assert by_machine(host(3, "right", "missed")) == {"a": 2}
    server.run(";".join(f"TRUNCATE {table}; INSERT INTO {table} TABLE saved_{table}" for table in tables))
    assert by_machine(machine("b")) == {"a": 3}
    assert by_machine(machine("a")) == {"a": 2}


def test_a_fix_spares_what_another_machine_read_from_a_longer_copy_of_the_log(machine, tmp_path):
    def host(name, version, *minutes):
        session = Session("s", [request(f"{version}.{n}", NOON + timedelta(minutes=n)) for n in minutes])
        source = Files(places=[tmp_path / "log"], parse=lambda path: [session], version=version)
        return machine(name, plugins={"acme": plugin(lambda: source)})

    (tmp_path / "log").write_text("unchanged")
    host("a", 1, 0, 1).history.scan()
    assert by_machine(host("b", 1, 0, 1, 2, 3)) == {"b": 4}
    assert by_machine(host("a", 2, 0, 1)) == {"a": 2, "b": 2}
    assert by_machine(host("b", 2, 0, 1, 2)) == {"b": 3}


def test_a_fix_on_one_machine_does_not_cost_what_another_still_reads(machine, tmp_path):
    def host(name, version, output):
        session = Session(name, [request("shared", output=output)] if output else [])
        source = Files(places=[tmp_path / name], parse=lambda path: [session], version=version)
        return machine(f"home of {name}", called=name, plugins={"acme": plugin(lambda: source)})

    for name in "ab":
        (tmp_path / name).write_text("unchanged")
    host("a", 1, 200).history.scan()
    host("b", 1, 100).history.scan()
    assert by_machine(host("b", 2, 100)) == {"a": 1}
    host("a", 2, None).history.scan()
    assert by_machine(host("b", 2, 100)) == {"b": 1}


def test_a_gap_is_seen_everywhere_and_cleared_only_by_its_own_machine(machine):
    def broken():
        raise OSError("no disk")

    machine("a", Session("s", [request("1")], gaps=["a line is damaged"]), called="twin").history.scan()
    machine("c", plugins={"other": plugin(broken)}).history.scan()
    namesake = machine("b", spent("2"), called="twin")
    report = namesake.report()
    assert (report.totals.requests, report.totals.partial) == (2, True)
    assert str(report.gaps[0]) == "acme: twin: a line is damaged"
    assert str(report.gaps[1]).startswith("other: c: ")
    assert namesake.report(machine="twin").gaps == report.gaps[:1]
    for name in "ac":
        machine(name, spent("1")).history.scan()
    assert namesake.report().gaps == []


def test_a_gap_that_is_no_unicode_does_not_keep_a_machine_from_contributing(machine):
    def broken():
        raise OSError("no caf\udce9")

    machine("a", plugins={"acme": plugin(lambda: [spent("1")]), "other": plugin(broken)}).history.scan()
    report = machine("b").report()
    assert (report.totals.requests, [str(gap).split(": ")[:2] for gap in report.gaps]) == (1, [["other", "a"]])


def test_copies_of_one_home_each_contribute_and_settle_down(machine, tmp_path, sent):
    with machine("a", spent("shared")) as original:
        original.history.scan()
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    for round in range(3):
        sent.clear()
        for name in "ab":
            machine(name, spent(f"{name}{round}"), called="twin").history.scan()
    assert sent == [1, 1]
    assert by_machine(machine("c")) == {"twin": 7}


def test_machines_and_their_processes_contribute_at_once(machine):
    hosts = [machine(f"m{n % 3}", spent("all", f"{n}", session=f"s{n % 3}")) for n in range(9)]
    with ThreadPoolExecutor(9) as pool:
        assert not any(report.gaps for report in pool.map(Host.report, hosts))
    assert hosts[0].report().totals.requests == 10


def test_while_the_server_is_away_a_report_is_local_says_so_and_catches_up(machine, server):
    machine("b", spent("b1")).history.scan()
    host = machine("a", logged := spent("a1"), plugins={"acme": plugin(lambda: [logged]), "off": plugin(lambda: 1 / 0)})
    machine("b", plugins={"off": plugin(lambda: 1 / 0)}).plugins.switch("off", False)
    assert by_machine(host) == {"a": 1, "b": 1}
    server.stop()
    logged.requests.append(request("a2"))
    for report in (host.report("machine,agent", harness=["acme", "only elsewhere"]), machine("a").report("machine")):
        assert [(row.machine, row.requests, row.partial) for row in report.rows] == [("a", 2, True)]
        assert "local only" in report.notes[0]
        assert list(map(str, report.gaps)) == ["store: the server is away"]
    assert [session.to_dict()["gaps"] for session in host.sessions()] == [["store: the server is away"]]
    assert host.report(agent="nobody").totals.partial
    assert [
        (each.name, each.enabled) for each in machine("a", plugins={"off": plugin(lambda: None)}).plugins.describe()
    ] == [("off", False)]
    with pytest.raises(StoreError):
        host.plugins.switch("off", True)
    server.start()
    assert by_machine(host, scan=False) == by_machine(machine("b")) == {"a": 2, "b": 1}


def test_a_plugin_switched_off_before_joining_sends_nothing_until_it_is_switched_on(machine):
    machine("a", store=None).plugins.switch("acme", False)
    host = machine("a", spent("private"))
    assert by_machine(host) == {}
    host.plugins.switch("acme", True)
    assert by_machine(host) == {"a": 1}


def test_an_emptied_server_gets_its_switches_back_and_nothing_that_was_switched_off(machine, server):
    host = machine("a", spent("private"))
    host.plugins.switch("acme", False)
    server.empty()
    assert [by_machine(machine(name, spent("private"))) for name in "ab"] == [{}, {}]


def test_a_session_is_explained_from_the_fleet_and_a_watch_follows_its_own_machine(machine):
    here, there = machine("a"), machine("b", spent("b1"))
    with here.watch() as watch:
        there.history.scan()
        here.record(here.access.agents.add("bot", harness="acme", in_process=True).caller, request("a1", output=5))
        assert [(each.agent, each.output) for each in watch.poll(10)] == [("bot", 5)]
    assert here.session("s").totals.output == 100
