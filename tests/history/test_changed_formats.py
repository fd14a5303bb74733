"""Usage in a form that no parser reads is a gap that says to upgrade. Whatever else is new is no gap."""

import gzip
import json
import sqlite3
import sys
from contextlib import closing
from pathlib import PureWindowsPath
from urllib.parse import unquote, urlsplit

import pytest

from agentcode_usage import DatabaseParser, Host, Session, Sqlite
from agentcode_usage.history.sources.sqlite import database_uri
from tests.history.logs import (
    FORMATS,
    THREAD,
    Log,
    claude_answer,
    codex_answer,
    codex_head,
    codex_line,
    compact,
    plugin,
    request,
)
from tests.history.test_gemini import HEADER, answer as gemini_answer
from tests.history.test_locations import put

CHAT = ".gemini/tmp/shop/chats/session-1.jsonl"
LOGS = {
    "claude": (FORMATS["claude"][0], claude_answer(1)),
    "codex": (FORMATS["codex"][0], codex_head() + codex_answer(1)),
    "gemini": (CHAT, compact(HEADER) + compact(gemini_answer(10))),
}
COUNTS = {"inputTokens": 5, "outputTokens": 7}
TURN = THREAD.replace("01a2", "02a2")


def upgrade_gaps(host=None):
    gaps = (host or Host()).report().gaps
    assert all("upgrade agentcode-usage" in str(gap) and gap.requests is None for gap in gaps), gaps
    return [gap.path for gap in gaps]


@pytest.mark.parametrize(
    ("harness", "line"),
    [
        ("claude", compact({"type": "model-turn", "spent": COUNTS})),
        ("claude", compact({"type": "model-turn", "message": {"role": "assistant", "content": "Done."}})),
        ("claude", compact({"kind": "answer", "usage": {"in": 5}})),
        ("claude", claude_answer(2).replace(b'"usage"', b'"metrics"')),
        ("claude", claude_answer(2).replace(b"input_tokens", b"prompt_tokens")),
        ("claude", claude_answer(2, cached_prompt_tokens=900)),
        ("codex", codex_line(2, "usage_report", spent=COUNTS)),
        ("codex", codex_line(2, "event_msg", type="agent_usage", spent=COUNTS)),
        ("codex", codex_answer(2).replace(b'"info"', b'"details"')),
        ("codex", codex_answer(2).replace(b'"cached_input_tokens":0', b'"cache_hits":50')),
        ("codex", codex_answer(2).replace(b'"payload"', b'"data"')),
        (
            "codex",
            codex_line(2, "turn_context", turn_id=TURN)
            + codex_line(2, "event_msg", type="task_complete", turn_id=TURN, last_agent_message="Done."),
        ),
        ("gemini", compact(gemini_answer(2) | {"type": "model"})),
        ("gemini", compact(gemini_answer(2)).replace(b'"tokens"', b'"usage"')),
        ("gemini", compact(gemini_answer(2)).replace(b'"input"', b'"prompt"')),
        ("gemini", compact({"$append": [gemini_answer(2)]})),
        ("gemini", compact({"$patch": {"updates": [{"id": "m2", "tokens": {"input": 5}}]}})),
        ("gemini", compact({"$set": {"messages": [gemini_answer(2) | {"type": "model"}]}})),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_usage_in_an_unknown_type_or_field_is_a_gap(home, harness, line):
    path, known = LOGS[harness]
    put(home, path, known + line)
    assert upgrade_gaps() == [str(home / path)]
    assert Host().report().totals.output >= 10


@pytest.mark.parametrize("harness", LOGS)
def test_a_new_type_of_line_without_usage_is_no_gap(home, harness):
    path, known = LOGS[harness]
    fields = {"max_output_tokens": 9, "usage": {"input_tokens": 0}, "text": json.dumps(COUNTS)}
    put(home, path, known + codex_line(2, "new", details=fields))
    assert upgrade_gaps() == []


def test_a_renamed_cache_count_is_a_gap_and_is_not_priced_as_input(home):
    codex, pi = Log(home, "codex"), Log(home, "pi")
    codex.write(codex.answer(1).replace(b'"cached_input_tokens":0', b'"cache_hits":50'))
    pi.write(pi.answer(1).replace(b'"cacheRead":0', b'"cacheHit":50'))
    assert len(upgrade_gaps()) == 2
    assert [(row.input, row.cache_read) for row in Host().report("model").rows if row.model == "gpt-5.5"] == [
        (None, None)
    ]


def test_the_advice_also_shows_after_other_damage(claude):
    claude.write(b"torn\n", compact({"type": "model-turn", "spent": COUNTS}))
    assert len(upgrade_gaps()) == 1


@pytest.mark.parametrize(
    ("harness", "path"),
    [
        ("claude", ".claude/projects/shop/s2.ndjson"),
        ("claude", ".claude/projects/shop/s2.jsonl.gz"),
        ("claude", ".claude/conversations/2027/s2.jsonl"),
        ("codex", ".codex/sessions/2027/01/01/rollout.events"),
        ("codex", ".codex/threads/2027/01/01/rollout.jsonl"),
        ("gemini", ".gemini/tmp/shop/chats/session-2.ndjson"),
        ("gemini", ".gemini/tmp/shop/sessions/session-2.jsonl"),
        ("gemini", ".gemini/sessions/session-2.jsonl"),
    ],
)
def test_a_file_of_a_new_name_or_folder_is_a_gap_while_it_is_there_and_holds_usage(home, harness, path):
    put(home, *LOGS[harness])
    pack = gzip.compress if path.endswith(".gz") else bytes
    put(home, path, pack(compact({"type": "user", "text": "No answer yet"})))
    assert upgrade_gaps() == []
    put(home, path, pack(LOGS[harness][1]))
    assert upgrade_gaps() == upgrade_gaps() == [str(home / path)]
    (home / path).unlink()
    assert upgrade_gaps() == []


def test_such_a_file_is_read_once_it_is_named_as_a_location(home, configure):
    put(home, ".claude/archive/s1.jsonl", claude_answer(1))
    assert len(upgrade_gaps()) == 1
    configure('[locations]\nclaude = ["~/.claude/archive"]')
    assert (upgrade_gaps(), Host().report().totals.output) == ([], 10)


def test_the_known_neighbours_of_logs_are_no_gaps(home):
    for path in ("projects/shop/s1.jsonl.bak", "projects/shop/s1/tool-results/a.json", "backups/s1.jsonl"):
        put(home, f".claude/{path}", claude_answer(1))
    put(home, ".codex/worktrees/ab12/shop/fixture.jsonl", LOGS["codex"][1])
    put(home, ".claude/metrics/costs.jsonl", compact(COUNTS))  # another program's tally
    assert upgrade_gaps() == []


def execute(path, script):
    path.parent.mkdir(exist_ok=True)
    with closing(sqlite3.connect(path)) as db:
        db.executescript(script)


def test_a_new_database_beside_the_logs_is_a_gap(home):
    path = home / ".codex/requests_1.sqlite"
    execute(path, "CREATE TABLE calls (output_tokens); INSERT INTO calls VALUES (5)")
    assert upgrade_gaps() == [str(path)]


class Calls(DatabaseParser):
    last: int = 0

    def parse(self, db, path):
        for id, output in db.execute("SELECT rowid, output_tokens FROM calls WHERE rowid > ?", (self.last,)):
            self.last = id
            yield Session("s", [request(f"r{id}", output=output)])


@pytest.fixture
def database(home):
    execute(home / "acme.db", "CREATE TABLE calls (output_tokens); INSERT INTO calls VALUES (5)")
    return home / "acme.db"


def host_of(path):
    source = Sqlite(places=[path], parser=Calls, tables=["calls"])
    return Host(plugins={"acme": plugin(lambda: [source])}, entry_points=False)


@pytest.mark.parametrize(
    ("table", "row", "is_gap"),
    [
        ("(tokens_input)", "(5)", True),
        ("(id PRIMARY KEY, data) WITHOUT ROWID", """(1, '{"tokens":{"input":5}}')""", True),
        ("(role)", "('assistant')", True),
        ("(role, tokens_input, max_tokens, token)", "('user', 0, 9, 'secret')", False),
    ],
)
def test_an_unknown_table_is_a_gap_while_it_holds_usage(database, table, row, is_gap):
    host = host_of(database)
    execute(database, f"CREATE TABLE new {table}")
    assert upgrade_gaps(host) == []
    execute(database, f"INSERT INTO new VALUES {row}")
    assert (len(upgrade_gaps(host)), host.report().totals.output) == (is_gap, 5)
    execute(database, "DROP TABLE new")
    assert upgrade_gaps(host) == []


def test_more_unread_usage_is_a_new_gap_after_the_first_was_accepted(home, database, claude):
    unknown = compact({"type": "model-turn", "spent": COUNTS})
    execute(database, "CREATE TABLE new (output_tokens)")
    hosts = (Host(), host_of(database))
    for count in (1, 2):
        claude.append(unknown)
        put(home, ".claude/projects/shop/s2.ndjson", compact({"image": "x" * 600_000}) + unknown * count)
        execute(database, "INSERT INTO new VALUES (5)")
        for host, gaps in zip(hosts, (2, 1), strict=True):
            assert len(upgrade_gaps(host)) == gaps
            for gap in host.history.gaps():
                host.history.accept_gap(gap.id)
            assert upgrade_gaps(host) == []


def test_a_renamed_column_says_to_upgrade(database):
    execute(database, "ALTER TABLE calls RENAME output_tokens TO reply")
    assert upgrade_gaps(host_of(database)) == [str(database)]


@pytest.mark.skipif(sys.platform == "win32", reason="a path with two leading slashes stands in for a share")
def test_a_database_on_a_share_is_read_without_locks_and_with_its_log(database):
    with closing(sqlite3.connect(database)) as writer:
        writer.executescript("PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL; INSERT INTO calls VALUES (7)")
        report = host_of(type(database)(f"/{database}")).report()
    assert (report.totals.output, report.gaps) == (12, [])


@pytest.mark.parametrize(
    ("path", "expected"),
    [(r"\\wsl.localhost\Ubuntu\José #1.db", "//wsl.localhost/Ubuntu/José #1.db"), (r"C:\a?.db", "/C:/a?.db")],
)
def test_the_address_of_a_windows_database_names_no_host(path, expected):
    """No public call can be given a Windows path on another system."""
    address = urlsplit(database_uri(PureWindowsPath(path)))
    assert (address.netloc, unquote(address.path)) == ("", expected)
