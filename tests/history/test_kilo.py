"""What sets Kilo apart from OpenCode: its places, its costs, and its old editor extension."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest

from agentcode_usage import Host
from tests.history.arrivals import write

DATABASE = ".local/share/kilo/kilo.db"
TASK = "User/globalStorage/kilocode.kilo-code/tasks/t-1/ui_messages.json"


def test_a_subagent_is_paid_once_and_a_forks_copies_keep_their_cost(recording):
    truth = recording("kilo/fork")
    host = Host()
    costs = {r.output: float(r.cost_usd) for session in host.sessions() for r in session.requests}
    assert costs == pytest.approx({r["output"]: r["recorded_usd"] for r in truth["requests"]})
    assert sorted(session.totals.requests for session in host.sessions()) == [1, 4]
    assert {row.to_dict()["subagent"]: row.output for row in host.report("subagent").rows} == {
        None: 624,
        "general": 401,
    }


def test_a_table_that_kilo_adds_for_usage_is_a_gap(recording, home):
    recording("kilo/fork")
    with closing(sqlite3.connect(home / DATABASE, isolation_level=None)) as db:
        db.execute("CREATE TABLE kilo_usage AS SELECT 5 AS output_tokens")
    assert "kilo_usage" in str(Host().report().gaps)


@pytest.mark.parametrize(
    ("platform", "path", "env"),
    [
        ("darwin", ".local/share/kilo/kilo-beta.db", {}),
        ("win32", ".local/share/kilo/opencode-beta.db", {}),
        ("linux", "data/kilo/kilo.db", {"XDG_DATA_HOME": "{home}/data"}),
        ("linux", ".local/share/kilo/mine.db", {"KILO_DB": "mine.db"}),
        ("linux", "mine.db", {"KILO_DB": "{home}/mine.db"}),
    ],
)
def test_the_database_is_found(recording, home, platform, path, env):
    truth = recording("kilo/fork")
    (home / path).parent.mkdir(parents=True, exist_ok=True)
    shutil.move(home / DATABASE, home / path)
    env = {name: value.format(home=home) for name, value in env.items()}
    report = Host(home=home, env=env, platform=platform).report("harness")
    assert ([(row.harness, row.output) for row in report.rows], report.gaps) == (
        [("kilo", truth["totals"]["output"])],
        [],
    )


def started(ts, **usage):
    return {"ts": ts, "type": "say", "say": "api_req_started", "text": json.dumps(usage)}


@pytest.mark.parametrize(
    ("platform", "editor"),
    [("linux", ".config/Code"), ("darwin", "Library/Application Support/Cursor"), ("win32", "AppData/Roaming/Code")],
)
def test_the_old_extensions_tasks_are_read(home, platform, editor):
    events = [
        {"ts": 1796115600000, "type": "say", "say": "text", "text": "Fix the cart"},
        started(1796115601000, tokensIn=5100, tokensOut=20, cacheReads=4000, cacheWrites=1000, cost=0.25),
        started(1796115602000, tokensIn=7, tokensOut=30, cacheReads=5000, cost=0.5),
        started(1796115603000, request="still under way"),
    ]
    write(home / editor / TASK, events)
    host = Host(home=home, env={}, platform=platform)
    (session,) = host.sessions()
    assert (session.title, float(session.totals.cost_usd)) == ("Fix the cart", 0.75)
    assert [(r.input, r.output, r.cache_read) for r in session.requests] == [(100, 20, 4000), (7, 30, 5000)]

    write(home / editor / TASK, [*events, started(1796115604000, inputTokens=5)])
    assert "upgrade agentcode-usage" in str(host.report().gaps)
