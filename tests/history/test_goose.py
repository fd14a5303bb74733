"""What is particular to goose: its places, its sums, and a database that changes between scans."""

import json
import shutil
import sqlite3
from contextlib import closing
from datetime import UTC, datetime
from decimal import Decimal

import pytest

from agentcode_usage import Host

FOLDER = ".local/share/goose/sessions"
NOON = 1796126400  # 2026-12-01 12:00:00, after every recording
ID = "20261201_1"


@pytest.fixture
def sql(home):
    def sql(*statements):
        """Run statements on goose's database, in one transaction."""
        with closing(sqlite3.connect(home / FOLDER / "sessions.db")) as db:
            db.executescript(f"BEGIN; {';'.join(statements)}; COMMIT")

    return sql


def stamp(second):
    return f"datetime({NOON + second}, 'unixepoch')"


def create(second):
    row = f"'{ID}', '/w', {stamp(second)}, {stamp(second)}"
    return f"INSERT INTO sessions (id, working_dir, created_at, updated_at) VALUES ({row})"


def update(second, changes):
    return f"UPDATE sessions SET {changes}, updated_at = {stamp(second)} WHERE id = '{ID}'"


def add_to_sums(second, output):
    sums = {"accumulated_input_tokens": 100, "accumulated_output_tokens": output}
    return update(second, ", ".join(f"{name} = coalesce({name}, 0) + {amount}" for name, amount in sums.items()))


def request(second, output):
    row = f"'{ID}', {NOON + second}, 'gpt-5', 100, {output}"
    columns = "session_id, created_timestamp, model, input_tokens, output_tokens"
    return f"{add_to_sums(second, output)}; INSERT INTO usage_ledger ({columns}) VALUES ({row})"


def message(second, role, text="Hello", scale=1, **metadata):
    content = json.dumps([{"type": "text", "text": text}])
    row = f"'{ID}', '{role}', '{content}', {(NOON + second) * scale}, '{json.dumps(metadata)}'"
    return f"INSERT INTO messages (session_id, role, content_json, created_timestamp, metadata_json) VALUES ({row})"


def delete(id=ID):
    tables = {"messages": "session_id", "usage_ledger": "session_id", "sessions": "id"}
    return ";".join(f"DELETE FROM {table} WHERE {column} = '{id}'" for table, column in tables.items())


def added(host):
    return [session for session in host.sessions() if session.id.startswith(ID)]


def outputs(host):
    return sorted(request.output for session in added(host) for request in session.requests)


@pytest.mark.parametrize(
    ("folder", "env", "location"),
    [
        ("x/goose/sessions", {"XDG_DATA_HOME": "{}/x"}, None),
        ("root/data/sessions", {"GOOSE_PATH_ROOT": "{}/root", "XDG_DATA_HOME": "{}/x"}, None),
        (FOLDER, {"GOOSE_PATH_ROOT": "relative"}, None),
        ("Library/Application Support/Block/goose/sessions", {}, None),
        ("Library/Application Support/Block/goose/data/sessions", {}, None),
        (".local/share/Block/goose/sessions", {}, None),
        ("AppData/Roaming/Block/goose/data/sessions", {}, None),
        ("r/Block/goose/data/sessions", {"APPDATA": "{}/r"}, None),
        *(("b/data/sessions", {}, path) for path in ("b", "b/data", "b/data/sessions", "b/data/sessions/sessions.db")),
    ],
)
def test_goose_is_found_on_every_system(recording, home, configure, folder, env, location):
    recording("goose/plain")
    (home / folder).parent.mkdir(parents=True, exist_ok=True)
    (home / FOLDER).rename(home / folder)
    if location:
        configure(f'[locations]\ngoose = ["~/{location}"]')
    report = Host(home=home, env={name: value.format(home) for name, value in env.items()}).report()
    assert (report.totals.requests, report.gaps) == (3, [])


@pytest.mark.parametrize("name", ["cache-providers", "fork-original-removed", "resume-model-switch"])
def test_requests_have_the_cost_and_time_that_goose_stored(recording, name):
    truth = recording(f"goose/{name}")
    found = {request.output: request for session in Host().sessions() for request in session.requests}
    for served in truth["requests"]:
        request = found[served["output"]]
        recorded = float(request.cost_usd) if request.cost_source == "recorded" else None
        assert recorded == pytest.approx(served["recorded_usd"])
        assert abs(request.at - datetime.fromisoformat(served["at"])).total_seconds() <= 2


def test_a_subagent_counts_into_its_parent(recording):
    recording("goose/subagent")
    (session,) = Host().sessions()
    assert (session.id, session.title, session.directory) == ("20261103_1@1793700002", "Shop notes", "/home/gus/shop")
    assert [(each.title, each.totals.output) for each in session.subagents] == [("Delegated task", 616)]


def test_a_sum_from_before_the_ledger_keeps_its_day_and_cost_and_has_no_cache_counts(recording):
    recording("goose/upgraded")
    total = next(r for r in Host().sessions()[0].requests if r.is_sum)
    assert (total.at, total.model) == (datetime(2026, 11, 3, 10, 0, 1, tzinfo=UTC), "claude-sonnet-4-5")
    assert (total.input, total.cache_read, total.cost_usd) == (10176, None, Decimal("0.043473"))


def test_a_cost_that_covers_only_part_of_a_sum_is_not_used(recording, sql):
    recording("goose/old-schema")
    sql("UPDATE schema_version SET applied_at = '2026-11-03 10:00:02'")
    sources = {session.id[:10]: session.requests[0].cost_source for session in Host().sessions()}
    assert (sources["20261103_1"], sources["20261103_2"]) == ("estimated", "recorded")


IMPORT = [create(10), add_to_sums(10, 7), f"{message(1, 'user')}; {message(2, 'assistant')}"]
UPGRADE = f"""INSERT INTO schema_version VALUES (15, {stamp(50)});
    CREATE TABLE usage_ledger (id INTEGER PRIMARY KEY AUTOINCREMENT, session_id, created_timestamp, model,
        input_tokens, output_tokens, cache_read_tokens, cache_write_tokens, cost, cost_source)"""
USED = [
    create(0),
    update(0, "provider_name = 'openai'"),
    message(1, "user"),
    add_to_sums(2, 7),
    message(2, "assistant"),
]
CLEAR = f"DELETE FROM messages WHERE session_id = '{ID}'; {message(20, 'assistant', 'Conversation cleared')}"
RESUMED = [message(60, "user"), request(61, 5), message(61, "assistant", usage={"inputTokens": 100})]


@pytest.mark.parametrize(
    ("name", "commits", "expected"),
    [
        pytest.param("plain", [create(0), request(1, 5), request(1, 5), request(2, 5)], [5, 5, 5], id="equal requests"),
        pytest.param("plain", [create(100), request(101, 5), request(3, 6)], [5, 6], id="clock set back"),
        pytest.param("plain", IMPORT + RESUMED, [5], id="import"),
        pytest.param("plain", USED + RESUMED, [5, 7], id="older goose in a newer database"),
        pytest.param("plain", [*IMPORT, CLEAR, *RESUMED], [5], id="import that was cleared"),
        pytest.param("old-schema", IMPORT, [], id="import without a ledger"),
        pytest.param("old-schema", [*IMPORT, UPGRADE, *RESUMED], [5], id="import resumed after an upgrade"),
        pytest.param("old-schema", [*USED, UPGRADE, *RESUMED], [5, 7], id="upgrade"),
        pytest.param("old-schema", [*USED, "DELETE FROM messages WHERE session_id LIKE '202612%'"], [7], id="cleared"),
        pytest.param("old-schema", [*IMPORT[:2], message(1, "user", scale=1000)], [], id="milliseconds"),
        pytest.param(
            "old-schema",
            [*USED, message(40, "user"), add_to_sums(41, 3), message(41, "assistant")],
            [10],
            id="sums written before their answer",
        ),
    ],
)
def test_scanning_after_every_commit_equals_one_scan(recording, sql, name, commits, expected):
    recording(f"goose/{name}")
    with Host() as host:
        for commit in commits:
            sql(commit)
            host.history.scan()
        assert outputs(host) == expected
        piecemeal = [session.requests for session in host.sessions()]
    shutil.rmtree(host.environment.data_folder)
    assert [session.requests for session in Host().sessions()] == piecemeal


def test_an_id_that_returns_after_a_deletion_is_another_session(recording, sql):
    recording("goose/plain")
    host = Host()
    sql(create(0), request(1, 5))
    host.history.scan()
    sql(delete(), create(9), request(9, 5))
    assert [(s.id, s.totals.output) for s in added(host)] == [(f"{ID}@{NOON + 9}", 5), (f"{ID}@{NOON}", 5)]


def test_a_forks_copies_do_not_count_again_once_their_source_is_deleted(recording, sql):
    recording("goose/fork")
    host = Host()
    before = host.report("session")
    sql(delete("20261103_1"))
    assert host.report("session") == before


def test_a_replaced_database_is_read_from_its_start(recording):
    first = recording("goose/resume-model-switch")
    host = Host()
    host.history.scan()
    second = recording("goose/compaction-clear")
    assert host.report().totals.output == first["totals"]["output"] + second["totals"]["output"]


def test_a_repeat_reads_only_what_is_new(recording, sql):
    truth = recording("goose/plain")
    host = Host()
    sql(create(0), request(1, 5), request(2, 6))
    host.history.scan()
    # Reading any of these older rows again would add a request, because its counts are part of its key.
    sql("UPDATE usage_ledger SET output_tokens = output_tokens + 1000 WHERE id < 5", request(3, 7))
    assert (outputs(host), host.report().totals.output) == ([5, 6, 7], truth["totals"]["output"] + 18)


def test_the_title_is_the_first_prompt_until_the_session_is_named(recording, sql):
    recording("goose/plain")
    host = Host()
    sql(create(0), message(0, "user", "context", userVisible=False), message(1, "user", "Fix the cart"))
    assert added(host)[0].title == "Fix the cart"
    sql(update(5, "name = 'Cart'"))
    assert added(host)[0].title == "Cart"


def test_a_request_without_usage_has_unknown_counts(recording, sql):
    recording("goose/plain")
    sql(create(0), f"INSERT INTO usage_ledger (session_id, created_timestamp) VALUES ('{ID}', {NOON})")
    (found,) = added(Host())[0].requests
    assert (found.input, found.output, found.cache_read, found.cache_write) == (None,) * 4


@pytest.mark.parametrize("damage", ["output_tokens = 'many'", "output_tokens = -5", "created_timestamp = 'noon'"])
def test_a_damaged_row_is_a_gap_in_its_session_until_it_is_repaired(recording, sql, damage):
    recording("goose/plain")
    host = Host()
    sql(create(0), request(1, 5), request(2, 6), f"UPDATE usage_ledger SET {damage} WHERE output_tokens = 5")
    assert outputs(host) == [6]
    assert [bool(session.gaps) for session in host.sessions()] == [True, False, False, False]
    sql(f"UPDATE usage_ledger SET output_tokens = 5, created_timestamp = {NOON + 1} WHERE id = 4")
    assert (outputs(host), host.report().gaps) == ([5, 6], [])


@pytest.mark.parametrize(
    "damage", ["created_at = 'then'", "accumulated_input_tokens = 'many'", "accumulated_output_tokens = -1"]
)
def test_a_damaged_session_keeps_its_requests(recording, sql, damage):
    recording("goose/plain")
    sql(create(0), request(1, 5), update(2, damage))
    (session,) = added(Host())
    assert (session.totals.output, len(session.gaps)) == (5, 1)


@pytest.mark.parametrize("change", ["DROP TABLE sessions", "ALTER TABLE usage_ledger RENAME input_tokens TO prompt"])
def test_a_database_of_unknown_shape_is_a_gap(recording, sql, change):
    recording("goose/plain")
    sql(change)
    (gap,) = map(str, Host().report().gaps)
    assert "sessions.db" in gap
    assert "has no" in gap


def test_a_legacy_file_and_the_row_made_of_it_count_once(recording, sql):
    legacy = recording("goose/legacy-jsonl")["totals"]["output"]
    listed = recording("goose/plain")["totals"]["output"]
    sql(
        """INSERT INTO sessions (id, working_dir, created_at, accumulated_input_tokens, accumulated_output_tokens)
        VALUES ('20250612_093000', '/w', '2026-11-03T09:00:00.123456789+00:00', 18801, 1573)""",
        """INSERT INTO messages (session_id, role, content_json, created_timestamp)
        VALUES ('20250612_093000', 'assistant', '[]', 1749720621)""",
    )
    host = Host()
    assert host.report().totals.output == legacy + listed
    (total,) = next(session.requests for session in host.sessions() if session.id == "20250612_093000")
    assert (total.at, total.model) == (datetime(2025, 6, 12, 9, 30, 21, tzinfo=UTC), None)


def test_a_legacy_file_without_sums_spent_an_unknown_amount(home):
    (home / FOLDER).mkdir(parents=True)
    lines = [{"description": "Old", "output_tokens": 9}, {"role": "assistant", "created": NOON}]
    (home / FOLDER / "old.jsonl").write_text("".join(f"{json.dumps(line)}\n" for line in lines))
    (session,) = Host().sessions()
    assert (session.title, session.requests[0].output, session.totals.partial) == ("Old", None, True)


def test_a_legacy_file_that_was_cut_after_its_sums_is_a_gap(recording, home):
    recording("goose/legacy-jsonl")
    path = home / FOLDER / "20250613_140000.jsonl"
    path.write_bytes(path.read_bytes().splitlines(keepends=True)[0])
    (gap,) = map(str, Host().report().gaps)
    assert "ends before its first message" in gap


@pytest.mark.parametrize(
    ("platform", "harness", "source", "target"),
    [
        ("win32", "goose/plain", FOLDER, "AppData/Roaming/Block/goose/data/sessions"),
        ("darwin", "goose/plain", FOLDER, "Library/Application Support/Block/goose/sessions"),
        ("win32", "opencode/fork", ".local/share/opencode", ".local/share/opencode"),
        ("darwin", "opencode/fork", ".local/share/opencode", ".local/share/opencode"),
        ("win32", "pi/buzz-basic", ".local/share/buzz/pi", "AppData/Local/Buzz/pi"),
        ("darwin", "pi/buzz-basic", ".local/share/buzz/pi", "Library/Application Support/Buzz/pi"),
    ],
)
def test_the_databases_are_found_on_windows_and_macos(recording, home, platform, harness, source, target):
    truth = recording(harness)
    (home / target).parent.mkdir(parents=True, exist_ok=True)
    (home / source).rename(home / target)
    report = Host(home=home, env={}, platform=platform).report()
    assert (report.totals.output, report.gaps) == (truth["totals"]["output"], [])


@pytest.mark.parametrize("name", ["20250612_093000", "shop-notes"])
@pytest.mark.parametrize(
    "suffix",
    [".sync-conflict-20261201-120000-ABCDEFG", " (Pat's conflicted copy 2026-12-01)", " 2", " (1)", "-DESKTOP-4F2"],
)
def test_a_conflict_copy_of_a_legacy_file_adds_nothing(recording, home, name, suffix):
    recording("goose/legacy-jsonl")
    path = (home / FOLDER / "20250612_093000.jsonl").rename(home / FOLDER / f"{name}.jsonl")
    host = Host()
    before = host.report("session")
    shutil.copy(path, path.with_stem(name + suffix))
    assert host.report("session") == before


def test_legacy_sessions_with_similar_names_stay_apart(recording, home):
    truth = recording("goose/legacy-jsonl")
    for path, name in zip(sorted((home / FOLDER).iterdir()), ["shop", "shop-2", "shop-Notes", "shop-x"], strict=False):
        path.rename(path.with_stem(name))
    assert Host().report().totals.output == truth["totals"]["output"]


def test_a_conflict_copy_of_the_database_adds_only_what_the_original_lacks(recording, home, sql):
    truth = recording("goose/upgraded")
    sql(create(0), request(1, 5))
    shutil.copy(home / FOLDER / "sessions.db", home / FOLDER / "sessions (conflicted copy).db")
    sql(delete())
    report = Host().report()
    assert (report.totals.output, report.gaps) == (truth["totals"]["output"] + 5, [])


ZERO_ROW = f"""INSERT INTO usage_ledger (session_id, created_timestamp, input_tokens, output_tokens)
    VALUES ('{ID}', {NOON}, 0, 0)"""


@pytest.mark.parametrize(
    ("name", "change", "is_partial"),
    [
        ("plain", ZERO_ROW, True),
        ("old-schema", message(2, "assistant"), True),
        ("old-schema", message(2, "assistant", "Ran into this error: refused"), False),
        ("old-schema", message(2, "user"), False),
    ],
    ids=["zeros", "an answer without sums", "a refusal", "no answer yet"],
)
def test_an_answer_without_counts_spent_an_unknown_amount(recording, sql, name, change, is_partial):
    recording(f"goose/{name}")
    sql(create(0), change)
    (session,) = added(Host())
    assert ([request.input for request in session.requests], session.gaps) == ([None] * is_partial, [])


@pytest.mark.parametrize(
    "change",
    ["CREATE TABLE turns AS SELECT 5 AS output_tokens", message(2, "assistant", usage={"inputTokens": 100})],
    ids=["table", "message"],
)
def test_counts_in_an_unknown_place_are_a_gap(recording, sql, change):
    recording("goose/plain")
    sql(create(0), change)
    (gap,) = map(str, Host().report().gaps)
    assert "upgrade" in gap


@pytest.mark.parametrize(("is_named_by_user", "title"), [(0, "Fix the cart"), (1, "CLI Session")])
def test_a_placeholder_is_no_title(recording, sql, is_named_by_user, title):
    recording("goose/plain")
    naming = update(2, f"name = 'CLI Session', user_set_name = {is_named_by_user}")
    sql(create(0), message(0, "user", "/clear", agentVisible=False), message(1, "user", "Fix the cart"), naming)
    assert added(Host())[0].title == title
