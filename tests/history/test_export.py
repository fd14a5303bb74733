"""The export is a whole backup, in named fields."""

from datetime import UTC, datetime, timedelta
from typing import get_args

from agentcode_usage import Files, Host, Session
from agentcode_usage.history.transfer.reading import LINE_TYPES
from tests.history.ledgers import exported, import_into, lines_of
from tests.history.logs import NOON, host_with, plugin, request
from tests.manual.pages import rows


def test_a_session_has_named_fields_and_a_copy_is_a_duplicate(configure):
    configure('machine = "desk"')
    original = Session("s", [request("1")], "Fix it", directory="/srv/shop", channel="dev", started_at=NOON)
    export = exported(host_with(original, Session("fork", [request("2", is_copy=True)])))
    noon = "2026-12-15T12:00:00Z"
    named = {"title": "Fix it", "directory": "/srv/shop", "project": "/srv/shop", "channel": "dev"}
    session = {"type": "session", "harness": "acme", "id": "s", "started_at": noon, "last_request_at": noon} | named
    assert session in lines_of(export, "session")
    assert [(line["format"], line["machines"]) for line in lines_of(export, "export")] == [(2, ["desk"])]
    assert [(line["session"], line["machine"]) for line in lines_of(export, "duplicate")] == [("fork", "desk")]


def test_an_import_keeps_each_machine_and_exports_the_same_again(claude, configure, tmp_path):
    configure('machine = "desk"')
    claude.write(claude.answer(1), b"torn\n", claude.answer(2))
    later = NOON + timedelta(days=1)
    parts = [
        Session("s", [request("1", input=None, cost_usd=0.5)], "First", 1, "/a", started_at=NOON, last_at=later),
        Session("s", [request("2", later, is_sum=True)], "Renamed", 2, started_at=later, last_at=later),
    ]
    host_with(*parts).history.scan()
    export, there = exported(Host()), Host(home=tmp_path / "there", entry_points=False)
    assert import_into(there, export) == 4
    assert exported(there) == export
    assert [(row.machine, row.requests) for row in there.report("machine").rows] == [("desk", 3)]
    assert [gap.machine for gap in there.history.gaps()] == ["desk"]


def test_the_spans_that_a_harness_deleted_between_scans_are_recorded(home):
    def unseen(day):
        source = Files(places=[home / "log"], parse=lambda path: [], retention=timedelta(days=30))
        now = datetime(2026, 1, 31, tzinfo=UTC) + timedelta(days=day)
        host = Host(plugins={"acme": plugin(lambda: source)}, entry_points=False, clock=lambda: now)
        return [(span["since"][:10], span["until"][:10]) for span in lines_of(exported(host), "export")[0]["unseen"]]

    (home / "log").write_text("a log")
    assert unseen(0) == unseen(29) == [("1970-01-01", "2026-01-01")]
    assert unseen(69) == [("1970-01-01", "2026-01-01"), ("2026-03-01", "2026-03-11")]


def test_the_manual_lists_every_line_with_its_fields():
    table = {kind: set(fields) for (kind,), _, fields in rows("docs/ledger.md", "The export")}
    for kind in ("sum", "duplicate"):
        table[kind] |= table["request"]
    assert table == {each.__struct_config__.tag: set(each.__struct_fields__) for each in get_args(LINE_TYPES[2])}
