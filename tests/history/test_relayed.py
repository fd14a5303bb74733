"""Spending that two programs both log counts once, and still counts where only one of the logs is there."""

import io
import sqlite3
from contextlib import closing

import pytest

from agentcode_usage import Host
from tests.history.logs import NOON, Log, compact, pi_answer, pi_head, stamp
from tests.history.recordings import unpack

SECOND = int(NOON.timestamp())


@pytest.fixture
def goose(home):
    """Adds a turn to a goose session. By default it is the total of a log's answers 1 and 2."""
    unpack("goose/plain", home)
    with closing(sqlite3.connect(home / ".local/share/goose/sessions/sessions.db", isolation_level=None)) as db:
        db.executescript("DELETE FROM sessions; DELETE FROM messages; DELETE FROM usage_ledger")

        def turn(provider="claude-code", directory="/srv/shop", counts=(200, 30), second=3):
            session = "sessions (id, working_dir, created_at, provider_name) VALUES ('g', ?, '2026-12-15 12:00:00', ?)"
            db.execute(f"INSERT OR REPLACE INTO {session}", [directory, provider])
            request = "usage_ledger (session_id, created_timestamp, input_tokens, output_tokens) VALUES ('g', ?, ?, ?)"
            db.execute(f"INSERT INTO {request}", [SECOND + second, *counts])
            usage = {"inputTokens": counts[0], "outputTokens": counts[1]}
            metadata = compact({"inference": {"provider": provider}, "usage": usage}).decode()
            columns = "session_id, role, content_json, created_timestamp, metadata_json"
            db.execute(f"INSERT INTO messages ({columns}) VALUES ('g', 'assistant', '[]', ?, ?)", [SECOND, metadata])

        yield turn


def by_harness(host):
    return {row["harness"]: row["output"] for row in host.report("harness").to_dict()["rows"]}


@pytest.mark.parametrize("goose_first", [True, False])
@pytest.mark.parametrize(
    ("harness", "turn"),
    [
        pytest.param("claude", {}, id="the same counts and directory"),
        pytest.param("claude", {"directory": "/elsewhere"}, id="only the same counts"),
        pytest.param("claude", {"provider": "claude-acp", "counts": (None, None)}, id="only the same directory"),
        pytest.param("codex", {"provider": "codex"}, id="codex"),
    ],
)
def test_a_turn_that_goose_handed_to_another_program_counts_once(home, goose, harness, turn, goose_first):
    host, log = Host(), Log(home, harness)
    steps = [lambda: goose(**turn), lambda: log.write(log.answers(1, 2))]
    for step in steps if goose_first else reversed(steps):
        step()
        host.history.scan()
    assert by_harness(host) == {harness: 30}
    log.path.unlink()
    assert (by_harness(host), host.report().totals.partial) == ({harness: 30}, False)


@pytest.mark.parametrize(
    "turn",
    [
        pytest.param({"provider": "anthropic"}, id="a provider that is no program"),
        pytest.param({"provider": "cursor-agent"}, id="a program that no plugin reads"),
        pytest.param({"provider": "codex"}, id="another program"),
        pytest.param({"second": 7200}, id="another time"),
        pytest.param({"directory": "/elsewhere", "counts": (201, 30)}, id="other counts in another directory"),
    ],
)
def test_a_turn_that_no_other_log_holds_counts_for_goose(goose, claude, turn):
    claude.write(claude.answers(1, 2))
    goose(**turn)
    assert by_harness(Host()) == {"claude": 30, "goose": 30}


def test_a_turn_over_acp_lacks_its_cache_counts_and_is_matched_without_them(goose, claude):
    goose(provider="claude-acp", directory="/elsewhere")
    host = Host()
    assert (by_harness(host), host.report().totals.partial) == ({"goose": 30}, True)
    claude.write(*(claude.answer(number, cache_read_input_tokens=500) for number in (1, 2)))
    assert (by_harness(host), host.report().totals.partial) == ({"claude": 30}, False)


@pytest.mark.parametrize("direct_first", [True, False])
def test_each_turn_has_its_own_provider(goose, claude, direct_first):
    claude.write(claude.answers(1, 2))
    turns = [{"provider": "anthropic", "counts": (50, 7)}, {}]
    for turn in turns if direct_first else reversed(turns):
        goose(**turn)
    assert by_harness(Host()) == {"claude": 30, "goose": 7}


def test_an_export_from_before_the_other_log_was_read_adds_nothing(goose, claude, tmp_path):
    goose()
    host, elsewhere = Host(), Host(home=tmp_path / "elsewhere")
    assert by_harness(host) == {"goose": 30}
    early = b"".join(host.history.export())
    claude.write(claude.answers(1, 2))
    host.history.scan()
    for export in (early, b"".join(host.history.export())):
        elsewhere.history.import_(io.BytesIO(export))
    assert by_harness(elsewhere) == {"claude": 30}


@pytest.mark.parametrize("as_tool_result", [True, False])
@pytest.mark.parametrize(
    ("children", "counts", "output"),
    [([[1, 2]], (200, 30), 30), ([[1], [2, 3]], (300, 60), 60), ([[1, 2]], (200, 31), 61), ([], (200, 30), 30)],
)
def test_a_pi_subagent_counts_once_whether_or_not_it_kept_a_session(home, children, counts, output, as_tool_result):
    log = Log(home, "pi")
    fields = {"usage": {"input": counts[0], "output": counts[1], "cacheRead": 0, "cacheWrite": 0}}
    fields = {"type": "message", "message": {"role": "toolResult"} | fields} if as_tool_result else fields
    log.write(compact({"type": "usage", "timestamp": stamp(9)} | fields))
    for index, answers in enumerate(children):
        head = pi_head().replace(b"s1", b"child%d" % index)
        log.path.with_stem(f"child{index}").write_bytes(head + b"".join(map(pi_answer, answers)))
    assert by_harness(Host()) == {"pi": output}
