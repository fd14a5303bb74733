"""No figure is shown as nothing, as whole or as comparable unless it is."""

import csv
import io
import json
from datetime import timedelta

import pytest

from agentcode_usage import Host, InputError, Request, Session
from tests.history.logs import NOON, Log, claude_answer, claude_prompt, host_with, plugin, request


@pytest.fixture
def host(home):
    (home / "code/shop/.git").mkdir(parents=True)
    (home / "code/shop/src").mkdir()
    (home / "code/new/.git").mkdir(parents=True)
    (home / "notes/2026").mkdir(parents=True)
    host = host_with(
        Session("7f3a-1", [request("1", model="claude-opus-4-8", output=1)], directory=str(home / "code/shop")),
        Session("7f3b-2", [request("2", model="claude-sonnet-4-5", output=2)], directory="/a/api", agent="Pip"),
        Session("c0de-3", [request("3", model="gpt-5.5", output=4)], directory="/b/api"),
        Session("d00d-4", [request("4", model="gpt-5.5", output=8)], directory=str(home / "notes")),
    )
    host.access.agents.add("idle", harness="acme")
    return host


@pytest.mark.parametrize(
    ("selection", "output"),
    [
        ({"model": "opus"}, 1),
        ({"model": "GPT-5.5"}, 12),
        ({"session": "7F3B"}, 2),
        ({"agent": "pip"}, 2),
        ({"agent": "Idle"}, 0),
        ({"harness": "ACME"}, 15),
        ({"project": "Shop"}, 1),
        ({"project": "b/api/"}, 4),
        ({"project": "~/code/shop/src"}, 1),
        ({"project": "~/notes/2026"}, 8),
        ({"since": "9999D", "tz": "europe/berlin"}, 15),
    ],
    ids=str,
)
def test_a_name_that_can_mean_only_one_thing_is_accepted(host, selection, output):
    assert host.report(**selection).totals.output == output


@pytest.mark.parametrize(
    ("selection", "message"),
    [
        ({"model": "claude"}, "more than one model; choose among claude-opus-4-8, claude-sonnet-4-5"),
        ({"model": "gpt-5"}, "no model 'gpt-5'; try one of gpt-5.5, "),
        ({"session": "7f3"}, "choose among 7f3a-1, 7f3b-2"),
        ({"agent": "nobody"}, "no agent 'nobody'; try one of .*Pip"),
        ({"project": "api"}, "choose among /a/api, /b/api"),
        ({"project": "shpo"}, r"try one of \S+/code/shop, "),
        ({"project": "~/code/new"}, "no project"),
        ({"project": "~/notes/typo"}, "no project"),
    ],
    ids=str,
)
def test_any_other_name_is_refused_with_its_near_matches(host, selection, message):
    for ask in (host.report, host.overview):
        with pytest.raises(InputError, match=message):
            ask(**selection)


def test_a_project_can_be_named_from_a_folder_within_it(host, home, monkeypatch):
    monkeypatch.chdir(home / "code/shop/src")
    assert host.report(project=".").totals.output == 1


def test_a_list_of_sessions_takes_short_names_and_may_be_empty(host):
    assert [session.id for session in host.sessions(session="c0")] == ["c0de-3"]
    assert host.sessions(session="not begun yet") == []


def test_a_count_that_no_request_has_is_null_and_an_empty_cell():
    blank = Request("1", NOON, "gateway", None, None, None, None)
    report = host_with(Session("s", [blank, request("2", cache_write=None)])).report("model")
    known, unknown = report.to_dict()["rows"]
    counts = ("input", "output", "cache_read", "cache_write")
    assert [[row[count] for count in counts] for row in (known, unknown)] == [[1000, 100, 0, None], [None] * 4]
    assert [getattr(report.totals, count) for count in counts] == [1000, 100, 0, None]
    assert [row["input"] for row in csv.DictReader(io.StringIO(report.to_csv()))] == ["1000", ""]


@pytest.mark.parametrize("by", ["day", "model", "project", "agent", "machine"])
def test_a_harness_that_cannot_be_read_may_be_missing_from_any_row(by):
    plugins = {"acme": plugin(lambda: Session("s", [request()])), "broken": plugin(lambda: 1 / 0)}
    host = Host(plugins=plugins, entry_points=False)
    assert [row["partial"] for row in csv.DictReader(io.StringIO(host.report(by).to_csv()))] == ["true"]
    assert [row.partial for row in host.overview(by, days=None).by[by]] == [True]
    assert [row.partial for key in ("harness", "session") for row in host.report((by, key)).rows] == [False, False]


def test_a_gap_in_a_session_marks_only_its_own_days_and_rows():
    days = [NOON + timedelta(offset) for offset in range(3)]
    whole = Session("whole", [request(str(at), at, "gpt-5.5") for at in days], directory="/whole")
    torn = Session("torn", [request("t", days[1])], directory="/torn", started_at=days[1], gaps=["a line is torn"])
    host = host_with(whole, torn)
    assert [row.partial for row in host.report("day").rows] == [False, True, False]
    assert {row.project: row.partial for row in host.report("project").rows} == {"/whole": False, "/torn": True}
    assert [row.model for row in host.report("model").rows if row.partial] == ["claude-sonnet-4-5"]
    assert [len(host.report(since=at.date(), until=at.date()).gaps) for at in days] == [0, 1, 0]


def work_daily(home, days_ago):
    folder = Log(home, "claude").path.parent
    for ago in days_ago:
        lines = claude_prompt(session=f"s{ago}") + claude_answer(1000 + ago, session=f"s{ago}", output_tokens=10)
        day = (NOON - timedelta(ago)).date().isoformat()
        (folder / f"s{ago}.jsonl").write_bytes(lines.replace(b"2026-12-15", day.encode()))


def test_a_period_whose_logs_were_deleted_unseen_is_not_compared(home):
    work_daily(home, range(32))
    overview = Host(clock=lambda: NOON).overview()
    assert (overview.before, overview.change) == (None, None)
    assert "claude deletes old logs" in overview.no_comparison
    assert Host(clock=lambda: NOON).overview(days=7).change == 0


def test_a_period_is_compared_where_its_idle_logs_were_kept(home):
    work_daily(home, range(60))
    overview = Host(clock=lambda: NOON).overview()
    assert (overview.change, overview.no_comparison) == (0, None)


def test_a_period_is_compared_where_scans_came_in_time(home):
    work_daily(home, range(35, 45))
    for ago in (35, 15):
        Host(clock=lambda ago=ago: NOON - timedelta(ago)).history.scan()
    work_daily(home, range(5))
    assert Host(clock=lambda: NOON).overview().change == -0.5


def test_the_command_refuses_a_filter_that_names_nothing(home, invoke):
    log = Log(home, "claude")
    log.write(log.answer(1))
    assert "try one of claude-sonnet-4-5" in invoke("report", "--model", "opus", status=2).stderr
    report = json.loads(invoke("report", "--model", "Sonnet", "--project", "shop", "--json").stdout)
    assert (report["totals"]["output"], report["notes"]) == (
        10,
        ["The model 'Sonnet' is taken to be claude-sonnet-4-5."],
    )
