"""OpenCode 2: its tables, its totals, undo, and a database that version 1 wrote first."""

import json
import sqlite3
from contextlib import closing

import pytest

from agentcode_usage import Host

NOON = 1796126400_000  # after every recording


class Store:
    """Writes as OpenCode 2 does. Answer `seq` has 100 tokens of input and `seq` of output."""

    def __init__(self, db):
        self.db = db

    def create(self, id, at=NOON, source=None, title="Cart"):
        columns = "id, project_id, slug, directory, title, version, time_created, time_updated, fork_session_id"
        values = [id, title, at, at, source]
        self.db.execute(f"INSERT INTO session_v2 ({columns}) VALUES (?, 'global', '', '/w', ?, '2', ?, ?, ?)", values)

    def fork(self, id, source, at):
        self.create(id, at, source)
        self.db.execute(
            """INSERT INTO session_message SELECT 'msg_' || :id || '_' || seq, :id, type, seq, time_created,
            time_updated, data FROM session_message WHERE session_id = :source""",
            {"id": id, "source": source},
        )

    def spend(self, output, session="s"):
        totals = "tokens_input = tokens_input + 100, tokens_output = tokens_output + ?"
        self.db.execute(f"UPDATE session_v2 SET {totals} WHERE id = ?", [output, session])

    def put(self, seq, type="assistant", session="s", **fields):
        data = json.dumps({"time": {"created": NOON + seq, "completed": NOON + seq}} | fields)
        row = [f"msg_{session}{seq}", session, type, seq, NOON + seq, NOON + seq, data]
        upsert = "ON CONFLICT (id) DO UPDATE SET data = excluded.data"
        self.db.execute(f"INSERT INTO session_message VALUES (?, ?, ?, ?, ?, ?, ?) {upsert}", row)

    def answer(self, seq, session="s"):
        self.put(seq, session=session, model={"id": "gpt-5", "providerID": "openai"}, tokens=tokens(seq), finish="stop")
        self.spend(seq, session)

    def undo(self, seq, session="s"):
        self.db.execute("DELETE FROM session_message WHERE session_id = ? AND seq >= ?", [session, seq])


def tokens(output, input=100):
    return {"input": input, "output": output, "reasoning": 0, "cache": {"read": 0, "write": 0}}


@pytest.fixture
def db(home):
    path = home / ".local/share/opencode/opencode.db"
    path.parent.mkdir(parents=True)
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        yield db


@pytest.fixture
def store(db, recording):
    """A database without what was recorded, but with one session, `s`."""
    recording("opencode-2/v2-fresh")
    db.executescript("DELETE FROM session_message; DELETE FROM session_v2")
    store = Store(db)
    store.create("s")
    return store


def outputs(host):
    """Those of the requests, and those of the sums."""
    found = [request for session in host.sessions() for request in session.requests]
    return tuple(sorted(request.output for request in found if request.is_sum == is_sum) for is_sum in (False, True))


def test_the_request_for_a_title_is_a_sum_at_the_recorded_cost(recording):
    recording("opencode-2/v2-fresh")
    (session,) = Host().sessions()
    assert [(r.model, r.input, r.output) for r in session.requests if r.is_sum] == [(None, 6782, 562)]
    assert float(session.totals.recorded_usd) == pytest.approx(0.1354846)


def test_subagents_count_into_their_parent_and_forks_keep_only_their_own_requests(recording):
    recording("opencode-2/v2-subagent-compaction")
    host = Host()
    assert [(each.title, each.totals.requests) for each in host.sessions()[0].subagents] == [("child", 2)]
    recording("opencode-2/v2-fork")
    assert sorted(session.totals.requests for session in host.sessions()) == [1, 1, 2, 7]


@pytest.mark.parametrize("has_gap", [False, True])
@pytest.mark.parametrize(("scanned", "expected"), [(True, ([1, 2, 4], [50])), (False, ([1, 4], [52]))])
def test_an_undone_turn_counts_once(store, scanned, expected, has_gap):
    host = Host()
    if has_gap:  # A gap makes every scan read the database from its start.
        store.create("damaged")
        store.put(9, session="damaged", tokens="many")
    store.spend(50)
    store.answer(1)
    store.answer(2)
    if scanned:
        host.history.scan()
    store.undo(2)
    store.answer(4)
    assert outputs(host) == expected


def test_an_undone_turn_that_only_forks_still_hold_is_a_request_and_no_sum(store):
    store.answer(1)
    store.answer(2)
    store.fork("f", "s", NOON + 3)
    store.answer(4, "f")
    store.fork("g", "f", NOON + 5)
    store.undo(2)
    store.undo(2, "f")
    assert outputs(Host()) == ([1, 2, 4], [])


def test_rows_that_change_in_place_count_once(store):
    host = Host()
    store.put(1, time={"created": NOON})
    store.put(2, "compaction", status="running", tokens=tokens(20))
    store.spend(20)
    store.answer(3)
    assert outputs(host) == ([3, 20], [])
    store.put(1, tokens=tokens(1))
    store.put(2, "compaction", status="failed", tokens=tokens(45, input=200))
    store.spend(1)
    store.spend(25)
    assert outputs(host) == ([1, 3, 45], [])


def test_a_damaged_row_holds_back_the_sum_until_it_is_repaired(store):
    host = Host()
    store.spend(50)
    store.answer(1)
    store.put(1, tokens="many")
    assert (outputs(host), len(host.report().gaps)) == (([], []), 1)
    store.put(1, tokens=tokens(1))
    assert (outputs(host), host.report().gaps) == (([1], [50]), [])


def test_an_answer_with_counts_of_zero_is_a_request_of_unknown_size(store):
    store.put(1, tokens=tokens(0, input=0), finish="stop")
    store.put(2, tokens=tokens(0, input=0), finish="error", error={"type": "provider"})
    report = Host().report()
    assert (report.totals.requests, report.totals.incomplete_requests, report.gaps) == (1, 1, [])


@pytest.mark.parametrize(
    ("type", "fields"),
    [
        ("assistant", {"finish": "stop", "usage": tokens(5)}),
        ("assistant", {"tokens": {"prompt": 100, "completion": 5}}),
        ("review", {"tokens": tokens(5)}),
        ("system", {"tokens": tokens(5)}),
    ],
)
def test_counts_in_an_unknown_place_are_a_gap(store, type, fields):
    store.put(1, type, **fields)
    (gap,) = map(str, Host().report().gaps)
    assert "upgrade" in gap


def test_a_session_without_an_answer_has_no_gap_and_its_prompt_as_title(store):
    store.create("new", title="New session - 2026-12-01T12:00:00.000Z")
    store.put(1, "user", "new", text='Why is {"tokens": 5} wrong?')
    store.put(2, "novelty", "new", text="Hello")
    host = Host()
    assert {session.id: session.title for session in host.sessions()}["new"] == 'Why is {"tokens": 5} wrong?'
    assert host.report().gaps == []


def test_a_new_fork_of_an_upgraded_session_does_not_add_its_reasoning_again(db, recording):
    truth = recording("opencode-2/v2-upgraded")
    # Make the answer that reasoned one of version 1.2, whose `output` and `total` held the reasoning.
    db.execute(
        """UPDATE message SET data = json_set(data, '$.tokens.total', json_extract(data, '$.tokens.total') - 167)
        WHERE json_extract(data, '$.tokens.reasoning')"""
    )
    (source,) = db.execute("SELECT id FROM session_v2 WHERE title LIKE '%fork%'").fetchone()
    Store(db).fork("f", source, NOON)
    assert Host().report().totals.output == truth["totals"]["output"] - 167


def test_version_1_may_go_on_writing_after_the_upgrade(db, recording):
    truth = recording("opencode-2/v2-upgraded")
    (session,) = db.execute("SELECT id FROM session_v2 WHERE title = 'Shop notes'").fetchone()
    answer = {"role": "assistant", "time": {"created": NOON, "completed": NOON}, "tokens": tokens(7)}
    db.execute("INSERT INTO message VALUES ('late', ?, ?, ?, ?)", [session, NOON, NOON, json.dumps(answer)])
    Store(db).spend(50, session)
    assert Host().report().totals.output == truth["totals"]["output"] + 57
