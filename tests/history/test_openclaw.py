"""What is particular to OpenClaw: the many places and forms in which one transcript can lie."""

import json
import sqlite3
from contextlib import closing

import pytest

from agentcode_usage import Host
from agentcode_usage.plugins.openclaw.database import zstd
from tests.history.arrivals import record_outputs, write

AGENT = ".openclaw/agents/main"
DATABASE = "agent/openclaw-agent.sqlite"
MS = 1796115600000
SCHEMA = """
CREATE TABLE IF NOT EXISTS transcript_events (session_id, seq, event_json, created_at, PRIMARY KEY (session_id, seq));
CREATE TABLE IF NOT EXISTS session_transcript_cold_archives (session_id, generation, archive_blob);
CREATE TABLE IF NOT EXISTS session_windows (session_id, session_key, created_at, spawned_by, display_name);
CREATE TABLE IF NOT EXISTS session_nodes (current_session_id, label);
CREATE TABLE IF NOT EXISTS auth_profile_store AS SELECT 5 AS input_tokens;
"""


def header(id="s", hour=9, **fields):
    return {"type": "session", "version": 4, "id": id, "timestamp": f"2026-12-01T{hour:02}:00:00Z", **fields}


def answer(output, **fields):
    usage = {"input": output and 9, "output": output, "cacheRead": 0, "cacheWrite": 0}
    message = {"role": "assistant", "model": "gpt-5.4", "usage": usage, "timestamp": MS + output, **fields}
    return {"type": "message", "timestamp": "2026-12-01T09:00:01Z", "message": message}


def cold(*lines):
    wrapped = [
        {"kind": "header", "version": 1},
        {"kind": "fts", "row": {"role": "assistant"}},
        *({"kind": "event", "row": {"event_json": json.dumps(n)}} for n in lines),
    ]
    return zstd.compress("".join(f"{json.dumps(line)}\n" for line in wrapped).encode())


def insert(path, table, *rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        db.executescript(f"PRAGMA synchronous = OFF; {SCHEMA}")
        db.executemany(f"REPLACE INTO {table} VALUES ({', '.join('?' * len(rows[0]))})", rows)


def store(path, *lines, session="s", written=MS):
    insert(path, "transcript_events", *((session, seq, json.dumps(line), written) for seq, line in enumerate(lines)))


def test_a_forked_subagent_counts_into_its_parent_without_its_copies(recording):
    recording("openclaw/jsonl-subagent-reset")
    found = {s.totals.output: (s.agent, [each.totals.output for each in s.subagents]) for s in Host().sessions()}
    assert found == {928: ("main", [483]), 263: ("main", [])}


def test_a_transcript_counts_once_as_it_moves_from_store_to_store(home):
    lines, agent = [header(), answer(1)], home / AGENT
    write(agent / "sessions/s.jsonl", *lines)
    assert record_outputs() == [1]
    write(agent / "session-sqlite-import-archive/agent_main_main.s.jsonl.imported-1", *lines)
    store(agent / DATABASE, *lines, answer(2))
    assert record_outputs() == [1, 2]
    store(agent / DATABASE, header(), answer(3), answer(2), written=MS + 1)  # a rewrite, with as many rows
    assert record_outputs() == [1, 2, 3]
    insert(agent / DATABASE, "session_transcript_cold_archives", ("s", "1", cold(*lines, answer(4))))
    (agent / "sessions/cold").mkdir()
    (agent / "sessions/cold/1.jsonl.zst").write_bytes(cold(*lines, answer(5)))
    assert (record_outputs(), Host().report().gaps) == ([1, 2, 3, 4, 5], [])
    assert [session.id for session in Host().sessions()] == ["s"]


def test_a_subagents_parent_is_the_session_that_its_key_stood_for_then(home):
    path, main = home / AGENT / DATABASE, "agent:main:main"
    for output, id in enumerate(("before", "child", "after"), 1):
        store(path, header(id), answer(output), session=id)
    windows = [("before", main, 1, None, None), ("after", main, 3, None, "Later")]
    insert(path, "session_windows", *windows, ("child", "agent:main:subagent:1", 2, main, None))
    Host().history.scan()
    insert(path, "session_nodes", ("before", "Named afterwards"))
    assert {session.title: session.totals.output for session in Host().sessions()} == {
        "Named afterwards": 3,
        "Later": 3,
    }
    assert {row.to_dict()["subagent"]: row.output for row in Host().report("subagent").rows} == {None: 4, "main": 2}


@pytest.mark.parametrize(("hour", "totals"), [(8, [3]), (10, [1, 2])])
def test_the_index_names_a_parent_only_if_that_began_first(home, hour, totals):
    write(home / AGENT / "sessions/p.jsonl", header("p", hour), answer(1))
    write(home / AGENT / "sessions/c.jsonl", header("c"), answer(2))
    child = {"sessionId": "c", "spawnedBy": "agent:main:main", "sessionStartedAt": MS, "outputTokens": 50}
    write(
        home / AGENT / "sessions/sessions.json", {"agent:main:main": {"sessionId": "p"}, "agent:main:subagent:1": child}
    )
    assert sorted(session.totals.output for session in Host().sessions()) == totals


def test_only_a_models_answers_count_and_the_title_is_what_was_typed(home):
    typed = 'Sender (untrusted metadata):\n```json\n{"id": 1}\n```\n\n[Tue 2026-12-01 09:00 UTC] Fix the cart'
    prompt = {"type": "message", "message": {"role": "user", "content": typed}}
    lines = [header(), prompt, answer(1), answer(0, provider="openclaw", model="delivery-mirror")]
    write(home / AGENT / "sessions/s.jsonl", *lines, answer(0, stopReason="error"))
    (session,) = Host().sessions()
    assert (session.title, session.totals.requests, session.totals.partial) == ("Fix the cart", 1, False)
    write(home / AGENT / "sessions/t.jsonl", header("t"), answer(0, stopReason="stop"))
    assert Host().report().totals.partial


@pytest.mark.parametrize(
    "line",
    [header(version=5), {"type": "model_call", "usage": {"output": 5}}, answer(5, usage={"outputTokens": 5})],
)
def test_a_changed_format_is_a_gap_in_a_file_and_in_the_database(home, line):
    write(home / AGENT / "sessions/s.jsonl", header(), line)
    store(home / AGENT / DATABASE, header(), line)
    assert ["upgrade agentcode-usage" in str(gap) for gap in Host().report().gaps] == [True, True]


def test_a_damaged_row_or_archive_is_a_gap_and_costs_no_other(home):
    path = home / AGENT / DATABASE
    store(path, header(), answer(1), answer(2))
    insert(path, "transcript_events", ("s", 1, '{"type":"mess', MS))
    insert(path, "session_transcript_cold_archives", ("t", "1", cold(header("t"), answer(3))[:-9]))
    (gap,) = Host().report().gaps
    assert record_outputs() == [2]
    assert "event 1 of session s" in str(gap)
    assert "compressed data is damaged" in str(gap)


@pytest.mark.parametrize(
    ("platform", "root", "env", "location"),
    [
        ("darwin", ".openclaw-work", {}, None),
        ("win32", ".openclaw", {}, None),
        ("linux", ".clawdbot", {}, None),
        ("linux", "b", {"OPENCLAW_STATE_DIR": "~/b"}, None),
        ("linux", "b/.openclaw", {"OPENCLAW_HOME": "~/b"}, None),
        *(("linux", "b/.openclaw", {}, f"b/{path}") for path in ("", ".openclaw/agents", ".openclaw/agents/ops")),
    ],
)
def test_transcripts_are_found_and_traces_left_alone(home, configure, platform, root, env, location):
    agent = home / root / "agents/ops"
    store(agent / DATABASE, header(), answer(1))
    write(agent / "sessions/t.jsonl.reset.2026-12-02", header("t"), answer(20))
    for name in ("sessions/t.trajectory.jsonl", "sessions/t.jsonl.lock", "agent/auth-profiles.json"):
        write(agent / name, answer(300))
    if location:
        configure(f'[locations]\nopenclaw = ["~/{location}"]')
    report = Host(home=home, env=env, platform=platform).report()
    assert (report.totals.output, report.gaps) == (21, [])


def test_the_settings_may_move_an_agent_and_the_store(home):
    store(home / "ops/openclaw-agent.sqlite", header(), answer(1))
    store(home / "store/main/openclaw-agent.sqlite", header("t"), answer(20), session="t")
    write(home / "store/main/u.jsonl", header("u"), answer(300))
    store(home / "old/openclaw-agent.sqlite", header("v"), answer(4000), session="v")
    (home / ".openclaw").mkdir()
    (home / ".openclaw/openclaw.json").write_text(
        """{
          // agentDir: "~/old",
          agents: { entries: { ops: { "agentDir": '~/ops' } } },
          cron: { store: "~/old/jobs.json" },
          session: { reset: { mode: "daily" }, store: "~/store/{agentId}/sessions.json" },
        }"""
    )
    assert record_outputs() == [1, 20, 300]
