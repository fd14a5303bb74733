"""What is particular to Grok Build: sums by turn, and subagents that their parent's turn takes in."""

import shutil
from datetime import timedelta
from itertools import permutations

import pytest

from agentcode_usage import Environment, Host
from agentcode_usage.plugins import grok
from tests.history.arrivals import record_outputs, write

SESSIONS = ".grok/sessions/%2Fshop"
MS = 1796115600000


def event(session, kind, after=0, meta=(), **update):
    meta = {"eventId": f"{session}-1", "agentTimestampMs": MS + after, "totalTokens": 900, **dict(meta)}
    return {"timestamp": MS // 1000, "params": {"update": {"sessionUpdate": kind, **update}, "_meta": meta}}


def turn(session, prompt, output, after=0, **counts):
    usage = {"inputTokens": 100, "outputTokens": output, **counts}
    return event(session, "turn_completed", after, prompt_id=prompt, usage=usage | {"modelUsage": {"grok-4.5": usage}})


SPAWNED = event("p", "subagent_spawned", child_session_id="c", parent_prompt_id="1", subagent_type="explore")
FINISHED = event("p", "subagent_finished", 2, child_session_id="c")


@pytest.mark.parametrize("order", list(permutations("pc")))
@pytest.mark.parametrize(
    ("parent", "counted"),
    [
        ([SPAWNED, FINISHED, turn("p", "1", 50, 3)], [7, 50]),
        ([SPAWNED, turn("p", "1", 30, 1), FINISHED, turn("p", "2", 4, 3)], [4, 7, 20, 30]),
        ([SPAWNED, FINISHED, event("p", "turn_completed", 3, prompt_id="1", stop_reason="interrupted")], [7, 20]),
    ],
    ids=["folded", "in the background", "parent killed"],
)
def test_a_subagent_counts_once_whichever_log_is_read_first(home, order, parent, counted):
    logs = {"p": parent, "c": [turn("c", "a", 20, 1), turn("c", "resumed later", 7, 60_000)]}
    for session in order:
        write(home / SESSIONS / session / "updates.jsonl", *logs[session])
        Host().history.scan()
    assert record_outputs() == counted
    assert [(session.id, session.project) for session in Host().sessions()] == [("p", "/shop")]


def test_a_forks_copies_stay_with_their_session_when_that_is_deleted(recording, home):
    recording("grok/fork")
    (source,) = home.glob(".grok/sessions/*/0799b87e-*")
    shutil.rmtree(source)
    found = {session.id == source.name: (session.totals.output, session.project) for session in Host().sessions()}
    assert found == {True: (401, "/home/dev/shop"), False: (229, "/home/dev/shop")}


def test_a_turn_is_of_unknown_size_until_it_ends(home):
    answer = event("p", "agent_message_chunk", meta={"promptId": "1", "streamStartMs": MS})
    write(home / SESSIONS / "p/updates.jsonl", answer)
    assert (Host().report().totals.output, Host().report().totals.partial) == (None, True)
    write(
        home / SESSIONS / "p/updates.jsonl", answer, turn("p", "1", 9, 5, cachedReadTokens=60, costUsdTicks=5 * 10**8)
    )
    totals = Host().report().totals
    assert (totals.input, totals.cache_read, float(totals.cost_usd), totals.partial) == (40, 60, 0.05, False)


def test_labels_come_from_the_summary_and_the_parents_log(home):
    write(home / SESSIONS / "p/updates.jsonl", SPAWNED, turn("p", "1", 30))
    write(home / SESSIONS / "c/updates.jsonl", turn("c", "a", 20))
    write(home / SESSIONS / "p/summary.json", {"head_branch": "fix", "session_kind": "headless", "agent_name": "plan"})
    rows = [row.to_dict() for row in Host().report(["branch", "entry", "subagent"]).rows]
    found = {(row["branch"], row["entry"], row["subagent"], row["output"]) for row in rows}
    assert found == {("fix", "headless", None, 30), ("fix", "headless", "explore", 20)}


@pytest.mark.parametrize(
    ("file", "line", "is_gap"),
    [
        ("updates.jsonl", event("p", "plan"), False),
        ("updates.jsonl", event("p", "call_completed", spent={"outputTokens": 5}), True),
        ("updates.jsonl", event("p", "turn_completed", prompt_id="1", tokenUsage={"output": 5}), True),
        ("updates.jsonl", event("p", "turn_completed", prompt_id="1", usage={"in": 9, "out": 5}), True),
        ("turns.jsonl", turn("p", "1", 5), True),
        ("usage.json", turn("p", "1", 5), False),
    ],
)
def test_a_changed_format_is_a_gap(home, file, line, is_gap):
    write(home / SESSIONS / "p" / file, line)
    assert ("upgrade agentcode-usage" in str(Host().report().gaps)) == is_gap


@pytest.mark.parametrize(
    ("platform", "root", "env", "location"),
    [
        *((platform, ".grok", {}, None) for platform in ("darwin", "win32")),
        ("linux", "b", {"GROK_HOME": "~/b"}, None),
        *(("linux", "b/.grok", {}, f"b/{path}") for path in ("", ".grok", ".grok/sessions")),
    ],
)
def test_sessions_are_found(home, configure, platform, root, env, location):
    write(home / root / "sessions/C%3A%5Cshop/p/updates.jsonl", turn("p", "1", 5))
    if location:
        configure(f'[locations]\ngrok = ["~/{location}"]')
    report = Host(home=home, env=env, platform=platform).report()
    assert (report.totals.output, report.gaps) == (5, [])


@pytest.mark.parametrize(
    ("settings", "days"), [("[storage]\ncleanup_ttl_days = 30", 30), ("# cleanup_ttl_days = 3", 0)]
)
def test_retention_follows_the_settings(home, settings, days):
    (home / ".grok").mkdir()
    (home / ".grok/config.toml").write_text(settings)
    retentions = {source.retention for source in grok.usage(Environment(home, {}), [])} - {None}
    assert retentions == ({timedelta(days=days)} if days else set())
