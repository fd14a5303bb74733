"""Labels of any plugin or host: how they are stored, asked for and removed."""

import json
from datetime import timedelta

import pytest

from agentcode_usage import REPORT_KEYS, ConfigError, Host, InputError, OverviewRow, Session
from agentcode_usage.testing import check_usage
from tests.history.ledgers import exported, import_into, store_host, stored_bytes
from tests.history.logs import NOON, Log, claude_answer, claude_prompt, host_with, plugin, request

SHOP = Session(
    "s",
    [
        request("a", output=1, labels={"ticket": "T-1"}),
        request("b", output=2),
        request("c", output=4, labels={"x": "y"}),
    ],
    labels={"ticket": "T-2"},
    channel="ops",
)
OTHER = Session("other", [request("d", output=8)], directory="/srv/other")


def outputs(host, key, **selection):
    return {getattr(row, key): row.output for row in host.report(key, **selection).rows}


def test_a_row_has_the_keys_name_in_python_json_and_csv():
    report = host_with(SHOP, OTHER).report("ticket,channel")
    expected = [("T-2", "ops"), (None, None), ("T-1", "ops")]
    assert [(row.ticket, row.channel) for row in report.rows] == expected
    assert [(row["ticket"], row["channel"]) for row in report.to_dict()["rows"]] == expected
    assert report.rows[0].to_dict()["ticket"] == "T-2"
    assert [line.split(",")[:3] for line in report.to_csv().splitlines()[::2]] == [
        ["ticket", "channel", "requests"],
        ["", "", "1"],
    ]
    assert report.rows[0].branch is None
    assert not hasattr(report.rows[0], "x")


def test_where_selects_in_reports_overviews_and_sessions():
    host = host_with(SHOP, OTHER)
    assert host.report(where={"ticket": "t-2"}).totals.output == 6
    assert host.report(where={"ticket": ["T-1", None]}).totals.output == 9
    assert host.report(where={"ticket": "T-2", "x": None, "model": "sonnet"}).totals.output == 2
    overview = host.overview("ticket", days=None, where={"channel": "ops"})
    assert [(row["ticket"], row["output"]) for row in overview.to_dict()["by"]["ticket"]] == [("T-2", 6), ("T-1", 1)]
    (session,) = host.sessions(where={"x": "y"})
    assert {each.output: each.labels.get("ticket") for each in session.requests} == {1: "T-1", 2: "T-2", 4: "T-2"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"by": "tickte"}, "cannot group by 'tickte'; did you mean 'ticket'?"),
        ({"by": "cost_usd"}, "cannot group by 'cost_usd'"),
        ({"where": {"brnach": "main"}}, "cannot filter by 'brnach'; did you mean 'branch'?"),
        ({"where": {"ticket": "T-3"}}, "there is no ticket 'T-3'; try one of T-1, T-2"),
        ({"where": {"day": "2026-12-15"}}, "select a time with since and until"),
        ({"where": {"ticket": 7}}, "must be text"),
        ({"where": "ticket=T-1"}, "must be a mapping"),
    ],
)
def test_a_wrong_key_or_value_is_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        host_with(SHOP).report(**arguments)


def test_the_command_groups_and_filters(invoke):
    host_with(SHOP, OTHER).history.scan()
    rows = json.loads(
        invoke("report", "--by", "ticket", "--where", "ticket=", "--where", "ticket=T-1", "--json").stdout
    )
    assert [(row["ticket"], row["output"]) for row in rows["rows"]] == [(None, 8), ("T-1", 1)]
    assert "is not KEY=VALUE" in invoke("report", "--where", "ticket", status=2).stderr


def test_no_label_can_take_the_name_of_a_rows_field():
    names = {name for name in dir(OverviewRow) if not name.startswith("_")} | {"subtree_cost_usd", "log_folder"}
    host = host_with(Session("s", [request(name, labels={name: "x"}) for name in names], labels={"model": "x"}))
    assert (host.report().totals.requests, host.labels()) == (len(names), [])
    assert set(REPORT_KEYS) > {"hour", "account", "branch", "subagent", "skill", "effort", "entry", "pr"}


def test_labels_past_the_limits_cost_no_request_and_secrets_are_masked():
    key = "sk-ant-api03-Zk3mQ9xLp2Rt7Vw4Yb8Nc1Hd"
    many = {f"k{n:02}": "v" for n in range(30)}
    odd = {"long": "x" * 10**6, "secret": f"use {key}", "lines": "a\nb\ud800", "list": [1], "A b": "c", 7: "d", "n": 3}
    host = host_with(Session("s", [request("a", output=1, labels=many), request("b", output=2, labels=odd)]))
    assert {each.output: each.labels for each in host.sessions()[0].requests} == {
        1: dict(list(many.items())[:16]),
        2: {"long": "x" * 199 + "…", "secret": "use [secret]", "lines": "a b\ufffd", "n": "3"},
    }
    assert key.encode() not in stored_bytes(host)


def test_the_kit_names_a_label_that_would_be_left_out():
    with pytest.raises(AssertionError, match="The label 'model' would be left out"):
        check_usage({"acme": plugin(lambda: [Session("s", [request(labels={"model": "x"})])])})


def test_labels_travel_in_an_export(tmp_path):
    export, there = exported(host_with(SHOP, OTHER)), host_with(home=tmp_path / "there")
    import_into(there, export)
    assert outputs(there, "ticket") == {"T-1": 1, "T-2": 6, None: 8}
    assert exported(there) == export


def test_a_new_version_of_a_source_labels_old_rows(home):
    store_host(home, 1, Session("s", [request("a", labels={"ticket": "wrong", "old": "x"})])).history.scan()
    host = store_host(home, 2, Session("s", [request("a", labels={"ticket": "T-1"})]))
    assert (outputs(host, "ticket"), host.labels()) == ({"T-1": 100}, ["log_folder", "ticket"])


@pytest.mark.parametrize("order", [1, -1])
def test_of_two_equal_copies_the_one_with_more_labels_counts_also_once_it_is_forgotten(order):
    copy, original = Session("a", [request()]), Session("b", [request(labels={"branch": "main"})])
    for session in [copy, original][::order]:
        host_with(session).history.scan()
    assert outputs(host_with(), "branch") == {"main": 100}
    host_with().history.forget("b")
    assert host_with(copy).report().totals.requests == 0


def test_forgetting_removes_labels_for_good_and_no_filter_knows_its_names():
    private = Session("private", [request("p", labels={"branch": "salaries"})], directory="/srv/hr")
    private.labels = {"client": "Globex"}
    host = host_with(private, OTHER)
    backup = exported(host)
    host.history.forget("private")
    import_into(host, backup)
    host.history.scan()
    assert b"salaries" not in stored_bytes(host) + exported(host)
    assert b"Globex" not in stored_bytes(host) + exported(host)
    for selection in ({"session": "private"}, {"project": "hr"}, {"where": {"branch": "salaries"}}, {"by": "client"}):
        with pytest.raises(InputError) as refusal:
            host.report(**selection)
        assert "/srv/hr" not in str(refusal.value)
    later = Session("private", [request("q", NOON + timedelta(1), labels={"branch": "main"})])
    assert outputs(host_with(later), "branch", session="private") == {"main": 100}


def test_a_gap_marks_only_the_rows_of_its_sessions_labels():
    damaged = Session("s", [request("a", labels={"branch": "main"})], gaps=["a row is damaged"])
    rows = host_with(damaged, Session("t", [request("b", labels={"branch": "fix"})])).report("branch").rows
    assert {row.branch: row.partial for row in rows} == {"main": True, "fix": False}


def test_an_agents_labels_go_to_what_it_and_its_descendants_spend():
    host = host_with(SHOP, OTHER)
    agents = host.access.agents
    lead = agents.add("lead", harness="acme", in_process=True, labels={"task": "checkout", "ticket": "T-9"})
    agents.add("worker", harness="acme", parent="lead", session="s")
    host.record(lead.caller, request("own", output=16, labels={"task": "review"}))
    assert outputs(host, "task") == {"checkout": 7, "review": 16, None: 8}
    assert outputs(host, "ticket", where={"task": ["checkout", "review"]}) == {"T-1": 1, "T-2": 6, "T-9": 16}


def test_a_session_that_changes_hands_is_split_between_its_agents_labels():
    later = request("b", NOON + timedelta(minutes=2), output=2, labels={"branch": "main"})
    host = host_with(Session("s", [request("a", output=1), later]), clock=lambda: NOON + timedelta(minutes=1))
    host.access.agents.add("worker", harness="acme", labels={"task": "checkout"})
    host.access.agents.claim("worker", "s")
    assert {(row.task, row.branch): row.output for row in host.report("task,branch").rows} == {
        (None, None): 1,
        ("checkout", "main"): 2,
    }


@pytest.mark.parametrize("labels", [{"model": "x"}, {"Task": "x"}, {"task": "x" * 201}, {"task": 7}, ["task"]])
def test_a_hosts_wrong_label_is_refused(labels):
    host = host_with()
    with pytest.raises(InputError, match="label"):
        host.access.agents.add("a", harness="acme", labels=labels)
    with pytest.raises(InputError, match="label"):
        host.record(host.access.agents.add("a", harness="acme", in_process=True).caller, request(labels=labels))


@pytest.fixture
def logins(home):
    """Answer 1 is the usual login's, and answer 2 is in `~/.claude-work`, whose log is returned."""
    Log(home, "claude").write(claude_answer(1))
    log = home / ".claude-work/projects/shop/s2.jsonl"
    log.parent.mkdir(parents=True)
    log.write_bytes(claude_prompt(session="s2") + claude_answer(2, session="s2"))
    return log


WORK = '[accounts.work]\nharness = "claude"\npath = "~/.claude-work"\n'


def test_an_accounts_logs_are_read_and_the_overview_sets_its_plan_beside_them(logins, configure):
    configure(WORK + 'monthly_usd = 200\n[accounts.unused]\nharness = "codex"\npath = "~/.claude"')
    host = Host(clock=lambda: NOON)
    assert outputs(host, "account") == {None: 10, "work": 20}
    assert host.report(where={"account": "unused"}).totals.requests == 0
    (plan,) = host.overview().plans
    assert (plan.account, plan.monthly_usd, str(plan.totals.cost_usd)) == ("work", 200, "0.0006")


@pytest.mark.parametrize("way", ["variable", "link", "wider location"])
def test_naming_an_account_labels_what_was_read_from_logs_that_are_gone(logins, home, configure, way):
    (home / "link").symlink_to(home / ".claude-work")
    configure('locations.claude = "~"' if way == "wider location" else "")
    variables = {"variable": "~/.claude-work", "link": "~/link"}
    Host(home=home, env={"CLAUDE_CONFIG_DIR": variables.get(way, "")}).history.scan()
    logins.unlink()
    configure(WORK)
    assert outputs(Host(), "account") == {None: 10, "work": 20}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (WORK.replace('"claude"', '"cluade"'), "`accounts.work.harness` names no installed plugin; did you mean"),
        (WORK + WORK.replace("[accounts.work]", "[accounts.job]"), "has the folder of another account"),
        (WORK + "monthly_usd = -1", "accounts.work.monthly_usd"),
        (WORK + "monthly = 20", r"unknown field `monthly` in \[accounts.work\]; did you mean"),
        ('[accounts.work]\nharness = "claude"', "accounts.work.*path"),
    ],
)
def test_a_wrong_account_is_refused(configure, text, message):
    configure(text)
    with pytest.raises(ConfigError, match=message):
        Host()


def test_a_month_is_a_range_and_a_relative_range_ends_now():
    days = (-15, -14, 0, 16, 17)  # 30 November, 1 December, today, 31 December and 1 January
    host = host_with(Session("s", [request(f"{n}", NOON + timedelta(n)) for n in days]), clock=lambda: NOON)
    assert host.report(since="2026-12", until="2026-12", tz="UTC").totals.requests == 3
    assert [host.report(since=since).totals.requests for since in ("today", "7d", timedelta(1))] == [1, 1, 1]
    assert host.report(since="today", until="2027-01").totals.requests == 3
