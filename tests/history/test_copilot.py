"""What is particular to Copilot CLI: three records of one request, and totals that change their meaning."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from agentcode_usage import Host
from tests.history.arrivals import outputs, outputs_by, scan_without, write

LOG = ".copilot/session-state/s/events.jsonl"


def event(second, type, **data):
    return {"type": type, "data": data, "id": f"e{second}", "timestamp": f"2026-12-01T12:00:{second:02}.000Z"}


def record(second, output, **usage):
    return event(
        second, "session.usage_record", usage={"model": "gpt-4.1", "inputTokens": 9, "outputTokens": output} | usage
    )


def shutdown(second, requests, output, **data):
    totals = {"requests": {"count": requests}, "usage": {"inputTokens": 9 * requests, "outputTokens": output}}
    return event(second, "session.shutdown", modelMetrics={"gpt-4.1": totals}, **data)


START = event(0, "session.start", sessionId="s", startTime="2026-12-01T12:00:00.000Z", context={"branch": "main"})


def change_store(home, sql):
    with closing(sqlite3.connect(home / ".copilot/session-store.db")) as db:
        db.executescript(sql)


@pytest.mark.parametrize(
    ("platform", "root", "env", "location"),
    [
        *((platform, ".copilot", {}, None) for platform in ("darwin", "win32")),
        ("linux", "b", {"COPILOT_HOME": "~/b"}, None),
        *(("linux", "b/.copilot", {}, f"b/{path}") for path in ("", ".copilot", ".copilot/session-state")),
    ],
)
def test_logs_are_found_and_the_agents_own_files_left_alone(home, configure, platform, root, env, location):
    write(home / root / "session-state/s/events.jsonl", START, record(1, 5))
    write(home / root / "session-state/s/files/events.jsonl", START, record(2, 70))
    if location:
        configure(f'[locations]\ncopilot = ["~/{location}"]')
    report = Host(home=home, env=env, platform=platform).report()
    assert (report.totals.output, report.gaps) == (5, [])


@pytest.mark.parametrize("late", ["session-store.db", "events.jsonl"])
@pytest.mark.parametrize("name", ["upgraded", "fork-rewind"])
def test_the_store_and_the_logs_may_arrive_in_either_order(recording, home, name, late):
    truth = recording(f"copilot/{name}")
    scan_without(home, late)
    assert Host().report().totals.output == truth["totals"]["output"]


def test_totals_that_had_rows_do_not_count_once_the_store_is_deleted(recording, home):
    truth = recording("copilot/upgraded")
    Host().history.scan()
    (home / ".copilot/session-store.db").unlink()
    (log,) = home.rglob("events.jsonl")
    log.write_bytes(b"\n" + log.read_bytes())
    assert Host().report().totals.output == truth["totals"]["output"]


@pytest.mark.parametrize(
    ("name", "expected"), [("old-sums", {"9b82": 3759, "d4ff": 669}), ("fork-rewind", {"8154": 2006, "505a": 496})]
)
def test_what_a_fork_copied_stays_with_its_source(recording, name, expected):
    recording(f"copilot/{name}")
    assert outputs() == expected
    assert [each.title.endswith(" (fork)") for each in sorted(Host().sessions(), key=lambda s: s.started_at)] == [0, 1]


@pytest.mark.parametrize("deleted", [None, "session-state", "session-store.db"])
def test_a_subagent_counts_into_its_parent(recording, home, deleted):
    recording("copilot/subagent-compaction")
    if deleted:
        shutil.move(home / ".copilot" / deleted, home / "deleted")
    (session,) = Host().sessions()
    assert (session.title, session.directory, session.totals.requests) == ("Task: SPAWN CACHE", "/home/dev/shop", 8)
    assert [each.totals.output for each in session.subagents] == [748]


@pytest.mark.parametrize(
    ("second", "output"),
    [
        (shutdown(6, 3, 80), 30 + 80),
        (shutdown(6, 1, 50, eventsFileSizeBytes=1), 30 + 50),
        (shutdown(6, 3, 80, eventsFileSizeBytes=1), 80),
    ],
)
def test_running_totals_are_told_from_those_of_one_run(home, second, output):
    first = [START, event(1, "assistant.message"), event(2, "assistant.message"), shutdown(3, 2, 30)]
    write(home / LOG, *first, event(4, "session.resume"), event(5, "assistant.message"), second)
    assert Host().report().totals.output == output


def test_an_old_run_is_a_gap_until_it_writes_its_totals_and_for_good_if_it_was_killed(home):
    lines = [START, event(1, "assistant.message", outputTokens=30)]
    write(home / LOG, *lines)
    assert "has no totals" in str(Host().report().gaps)
    lines.append(shutdown(2, 1, 30))
    write(home / LOG, *lines)
    assert Host().report().gaps == []
    for second in (10, 20):
        lines += [event(second, "session.resume"), event(second + 1, "assistant.message")]
    write(home / LOG, *lines, shutdown(22, 1, 7))
    report = Host().report()
    assert (report.totals.output, [len(gap.reasons) for gap in report.gaps]) == (37, [1])
    assert "12:00:10" in str(report.gaps)


def test_a_run_that_a_fork_copied_before_its_end_is_no_gap(home):
    answer = event(1, "assistant.message", outputTokens=30)
    write(home / LOG, START, answer, shutdown(5, 1, 30))
    start = event(3, "session.start", sessionId="f", startTime="2026-12-01T12:00:03.000Z")
    write(home / LOG.replace("/s/", "/f/"), start, answer, event(4, "session.resume"))
    report = Host().report()
    assert (report.totals.output, report.gaps) == (30, [])


def test_a_compaction_of_several_requests_is_not_added_to_their_rows(recording, home):
    truth = recording("copilot/subagent-compaction")
    (log,) = home.rglob("events.jsonl")
    text = log.read_text().replace('"requestCount":1', '"requestCount":2')
    log.write_text(text.replace('"outputTokens":401', '"outputTokens":800'))
    assert Host().report().totals.output == truth["totals"]["output"]


def test_credits_are_cents_and_a_bad_row_costs_no_other(recording, home):
    recording("copilot/fork-rewind")
    shutil.rmtree(home / ".copilot/session-state")
    change_store(
        home,
        "UPDATE assistant_usage_events SET total_nano_aiu = 3e9, created_at = datetime(created_at);"
        "UPDATE assistant_usage_events SET output_tokens = -1 WHERE id = 2",
    )
    report = Host().report()
    assert (report.totals.requests, float(report.totals.cost_usd)) == (4, 0.12)
    assert "row 2" in str(report.gaps)


def test_an_answer_without_counts_is_a_request_of_unknown_size(home):
    write(home / LOG, START, record(1, 0, inputTokens=0))
    totals = Host().report().totals
    assert (totals.requests, totals.output, totals.partial) == (1, None, True)


@pytest.mark.parametrize(
    "line",
    [
        record(2, 7) | {"type": "session.usage_v2"},
        event(2, "session.usage_record", tokens={"input": 7}),
        event(2, "session.usage_record", usage={"model": "gpt-4.1", "promptTokens": 7}),
        event(2, "session.compaction_complete", compactionTokensUsed={"input": 7, "output": 1}),
    ],
)
def test_a_changed_format_is_noticed(home, line):
    write(home / LOG, START, record(1, 5), line)
    report = Host().report()
    assert report.totals.output == 5
    assert "upgrade" in str(report.gaps)


@pytest.mark.parametrize(
    ("yaml", "title"),
    [
        ("Plain", "Plain"),
        ("'It''s: so'", "It's: so"),
        ('"a\\"b\\nc"', 'a"b'),
        ("|-\n  One\n  Two", "One"),
        ("", "Typed"),
    ],
)
def test_the_title_is_the_sessions_name_or_else_what_was_typed(home, yaml, title):
    prompts = event(1, "user.message", content="<skill>", source="skill-x"), event(2, "user.message", content="Typed")
    write(home / LOG, START, *prompts, record(3, 5))
    (home / LOG).with_name("workspace.yaml").write_text(f"client_name: cli\nname: {yaml}\nuser_named: false\n")
    assert [each.title for each in Host().sessions()] == [title]


def test_the_labels_are_those_of_the_logs(recording):
    recording("copilot/subagent-compaction")
    assert outputs_by("branch", "entry", "subagent") == {
        ("main", "github/cli", None): 2424,
        ("main", "github/cli", "general-purpose"): 748,
    }
