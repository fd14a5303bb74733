"""Slips and odd data in the commands that answer questions about spending."""

from datetime import timedelta

import pytest
from click import unstyle
from click.testing import CliRunner

from agentcode_usage import Host, InputError, Session
from agentcode_usage.cli import cli, watch_view
from agentcode_usage.cli.terminal import columns
from tests.history.logs import NOON, claude_answer, host_with, request

FIRST, SECOND = "9032a8b1-49c8-4f37-a534-40053ba98778", "9032a8b1-77aa-4f37-a534-40053ba98778"


def command(*words, status=0, **variables):
    done = CliRunner().invoke(cli, words, env=variables)
    assert done.exit_code == status, done.output
    return done.output


def test_forget_takes_an_id_as_tables_show_it_and_no_less():
    sessions = [Session(FIRST, [request("a")]), Session(f"{FIRST}/agent-1", [request("b")], parent=FIRST)]
    host = host_with(*sessions, Session(SECOND, [request("c")]), Session("7f3a0000-aaaa-bbbb", [request("d")]))
    for start in ("9032a8b1", "7f3a", ""):
        with pytest.raises(InputError, match="there is no session"):
            host.history.forget(start)
    short = host.short_ids([FIRST])[FIRST]
    assert (short, host.history.forget(short), host.history.forget(short)) == ("9032a8b1-4", 2, 0)
    assert host.history.forget("7f3a0000-aa") == 1
    assert [row.session for row in host.report("session").rows] == [SECOND]


def test_a_misspelt_key_fails_before_any_log_is_read(claude):
    claude.write(claude.answers(1))
    assert "did you mean 'branch'?" in command("report", "--by", "day,brnch", status=2)
    with Host() as host:
        with pytest.raises(InputError, match="cannot filter by 'task'"):
            host.report(where={"task": "checkout"})
        assert host.report(scan=False).rows == []
        host.access.agents.add("worker", harness="claude", session="s1", labels={"task": "checkout"})
        assert [row.task for row in host.report("task").rows] == ["checkout"]


def test_an_option_named_after_a_key_leads_to_where():
    assert "--where account=VALUE" in command("report", "--account", "work", status=2)


@pytest.mark.parametrize("words", [("session", "s1"), ("watch",)])
def test_a_list_of_folders_is_refused(home, words):
    assert "takes one folder" in command(*words, status=2, CLAUDE_CONFIG_DIR=f"{home}/a,{home}/b")


def test_a_session_marks_each_cost_that_may_be_higher(claude):
    claude.write(claude_answer(1, input_tokens=100_000, output_tokens=None))
    shown = command("session", "s1")
    assert "$0.30+" in shown.partition("Costliest")[2]
    assert "The context was 100.0K tokens." in shown


def test_a_session_without_a_price_says_so(claude):
    claude.write(claude_answer(1, model="mystery"))
    assert "An unknown cost for 1 request" in command("session", "s1")


def test_long_names_that_differ_at_their_ends_stay_apart():
    names = [f"feature/a-long-name-part-{n}" for n in (1, 2)] + ["Fix the cart and the till"]
    lines = columns(["Name", "N"], [[name, "1"] for name in names], 1, 19)
    assert lines[1:] == ["feature…e-part-1  1", "feature…e-part-2  1", "Fix the cart an…  1"]


def headline(view):
    return [unstyle(line).split()[0] for line in view.lines(80, 24)[:2]]


def test_watch_leaves_out_a_request_with_a_date_in_the_future():
    requests = [request("now", cost_usd=1), request("wrong", NOON + timedelta(days=400), cost_usd=50)]
    host = host_with(Session("s", requests), clock=lambda: NOON)
    host.history.scan()
    assert headline(watch_view.View(host, with_quota=False)) == ["$6.00", "$1.00"]


def test_watch_is_partial_just_while_a_total_may_hold_recent_spending(monkeypatch):
    monkeypatch.setattr(watch_view, "REFRESH_SECONDS", 0)
    now = NOON
    requests = [request("total", NOON - timedelta(hours=3), is_sum=True), request("now", cost_usd=1)]
    host = host_with(Session("s", requests), clock=lambda: now)
    host.history.scan()
    view = watch_view.View(host, with_quota=False)
    assert headline(view) == ["$6.00+", "$1.00+"]
    now += timedelta(minutes=11)
    assert headline(view) == ["$0.00", "$1.00+"]
    now += timedelta(hours=1)
    assert headline(view) == ["$0.00", "$0.00"]
