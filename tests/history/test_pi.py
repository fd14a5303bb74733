"""What is particular to Pi: where it is found, what its sessions carry, and its two durable storages."""

import io
import json
import os
import shutil
import sqlite3
from contextlib import closing

import pytest

from agentcode_usage import Host, from_ms
from tests.history.logs import compact, pi_answer, pi_head, stamp
from tests.history.recordings import scenarios

START = 1797336000000
SESSIONS = ".pi/agent/sessions/--srv-shop--"
BUZZ = ".local/share/buzz/pi/agents/a.sqlite"
SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = OFF;
CREATE TABLE durable_schema (version);
INSERT INTO durable_schema VALUES (2);
CREATE TABLE conversations (id INTEGER PRIMARY KEY, record);
CREATE TABLE entries (id INTEGER PRIMARY KEY, conversation_id, commit_seq, record);
CREATE TABLE documents (id INTEGER PRIMARY KEY, kind, owner_id, retired_at);
CREATE TABLE document_revisions (document_id, seq, kind, content);
"""


def write(path, *parts):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"".join(parts))
    return path


def sql(path, statement, *values):
    with closing(sqlite3.connect(path)) as db, db:
        return db.execute(statement, values).fetchall()


def usage(output):
    return {"input": 10 * output, "output": output, "cacheRead": 0, "cacheWrite": 0, "cost": {"total": output / 1000}}


def line(id, parent, kind, **fields):
    return compact({"type": kind, "id": id, "parentId": parent, "timestamp": stamp(1), **fields})


def outputs():
    return sorted(request.output for session in Host().sessions() for request in session.requests)


class Durable:
    """A storage of either kind. Each method is one commit."""

    def __init__(self, path, start=START):
        path.parent.mkdir(parents=True, exist_ok=True)
        self.path, self.start, self.seq, self.totals, self.documents = path, start, 0, {}, {}
        self.db = None if path.name == "main.jsonl" else sqlite3.connect(path, isolation_level=None)
        if self.db:
            self.db.executescript(SCHEMA)

    def open(self, id, **links):
        self.seq += 1
        self.totals[id] = {}
        if self.db:
            self.db.execute("INSERT INTO conversations VALUES (?, ?)", (id, json.dumps({"id": id, **links})))
        self._mark({"type": "conversation", "value": {"id": id, **links}})

    def prompt(self, id, text="Fix the cart", kind="pi.user"):
        self.seq += 1
        self._mark(self._entry(id, kind, role="user", content=text))

    def answer(self, id, output, entry_id=None):
        self.seq += 1
        message = {"role": "assistant", "provider": "hub", "model": "acme/large", "usage": usage(output)}
        self._mark(self._spend(id, output), self._entry(id, "pi.assistant", entry_id, **message))

    def compact(self, id, output, placed=True):
        self.seq += 1
        self._mark(self._spend(id, output), *([self._entry(id, "pi.compaction", role="user")] if placed else []))

    def places(self, kind, content):
        self.seq += 1
        self._mark(self._revise("buzz.places", 0, kind, content))

    def _spend(self, id, output):
        self.totals[id] = usage(self.totals[id].get("output", 0) + output)
        return self._revise("pi.usage", id, "base", {"models": {"hub/acme/large": self.totals[id]}, "tools": {}})

    def _entry(self, conversation, kind, id=None, **message):
        message["timestamp"] = self.start + self.seq
        record = {"id": id or 10 * self.seq, "conversationId": conversation, "kind": kind, "model": [message]}
        if self.db:
            row = (record["id"], conversation, self.seq, json.dumps(record))
            self.db.execute("INSERT INTO entries VALUES (?, ?, ?, ?)", row)
        return {"type": "entry", "value": record}

    def _revise(self, name, owner, kind, content):
        is_new = (name, owner) not in self.documents
        id = self.documents.setdefault((name, owner), len(self.documents) + 1)
        if self.db:
            self.db.execute("INSERT OR IGNORE INTO documents VALUES (?, ?, ?, NULL)", (id, f'"{name}"', owner))
            self.db.execute(
                "INSERT INTO document_revisions VALUES (?, ?, ?, ?)", (id, self.seq, kind, json.dumps(content))
            )
        else:
            payload = {"content": {"kind": kind, "value" if kind == "base" else "ops": content}}
            with self.path.with_name(f"doc-{id}.jsonl").open("wb" if kind == "base" else "ab") as file:
                file.write(compact({"format": 1, "type": "record", "seq": self.seq, "payload": payload}))
        record = {"id": id, "kind": name, "scope": {"conversationId": owner}}
        return {"type": "document.create", "record": record} if is_new else {"type": "document.change", "id": id}

    def _mark(self, *writes):
        if not self.db:
            with self.path.open("ab") as file:
                file.write(compact({"format": 1, "type": "commit", "seq": self.seq, "writes": writes}))


@pytest.fixture
def durable(home):
    """Makes storages with one conversation, which has a prompt."""
    made = []

    def durable(path, text="Fix the cart", **options):
        made.append(Durable(home / path, **options))
        made[-1].open(1)
        made[-1].prompt(1, text)
        return made[-1]

    yield durable
    for each in made:
        if each.db:
            each.db.close()


@pytest.fixture(params=["bots/a.sqlite", "bots/a/main.jsonl"])
def storage(request, durable, configure):
    configure('[locations]\npi = ["~/bots"]\n')
    return durable(request.param)


@pytest.mark.parametrize("name", [name for name in scenarios() if name.startswith("pi/")])
def test_costs_and_sessions_are_as_recorded(recording, name):
    truth = recording(name)
    sessions = Host().sessions()
    found = {(r.input, r.output): r for session in sessions for r in session.requests}
    for served in truth["requests"]:
        request = found[served["input"], served["output"]]
        recorded = float(request.cost_usd) if request.cost_source == "recorded" else None
        assert recorded == pytest.approx(served["recorded_usd"], abs=1e-9)
        assert (request.model, request.cache_write_1h) == (served["model"], served["cache_write_1h"])
        assert request.is_sum == (served["source"] == "ledger")
    if "sessions" in truth:
        assert {s.title: (s.channel, s.thread, s.totals.output) for s in sessions} == {
            s["title"]: (s["channel"], s["thread"], s["totals"]["output"]) for s in truth["sessions"]
        }
    assert all(session.title and session.directory.startswith("/home/pat/") for session in sessions)
    assert all(bool(session.agent) == name.startswith("pi/buzz") for session in sessions)


def test_buzz_sessions_name_their_agent_and_hold_their_subagents(recording):
    recording("pi/buzz-subagent-fork")
    assert {s.title: (s.agent, [each.title for each in s.subagents]) for s in Host().sessions()} == {
        "Find the flaky test": ("Pip", ["Search the logs", "Read one log"]),
        "Try the other theory": ("Pip", []),
        "Check the nightly job": ("Pip", []),
    }


def test_a_copied_request_belongs_to_the_oldest_session(recording):
    recording("pi/cli-fork-clone")
    sessions = sorted(Host().sessions(), key=lambda session: session.id)
    assert [(s.directory, s.totals.requests) for s in sessions] == [
        ("/home/pat/shop", 3),
        ("/home/pat/shop", 1),
        ("/home/pat/shop", 1),
        ("/home/pat/blog", 1),
    ]


def test_every_standard_place_is_read(home, durable):
    variables = {"PI_CODING_AGENT_DIR": "~/agent", "PI_CODING_AGENT_SESSION_DIR": "~/flat"}
    variables |= {"XDG_DATA_HOME": str(home / "data"), "LOCALAPPDATA": str(home / "local")}
    write(home / "agent/settings.json", b'\xef\xbb\xbf{"sessionDir": "~/set"}\r\n')
    for n, folder in enumerate([SESSIONS, ".pi/agent", "agent/sessions/p", "flat", "set"], 1):
        write(home / folder / "2026_s.jsonl", pi_head(), pi_answer(n))
    for n, folder in enumerate(["data/buzz/pi", "Library/Application Support/Buzz/pi", "local/Buzz/pi/protected-v1/f"]):
        durable(f"{folder}/agents/k@a%3A1.sqlite", start=START + 100 * n).answer(1, n + 1)
    durable("data/buzz/pi/deps/agents/sample.sqlite").answer(1, 999)
    report = Host(home=home, env=variables).report()
    assert (report.totals.requests, report.totals.output, report.gaps) == (8, 156, [])


@pytest.mark.parametrize(
    ("location", "expected"),
    [
        ("all/flat", [10]),
        ("all/flat/a.jsonl", [10]),
        ("all/bot", [1]),
        ("all/bot/main.jsonl", [1]),
        ("all/deep/app.db", [2]),
        ("all", [1, 2, 10]),
        ("odd/state", [3]),
        ("agent", [20, 30]),
    ],
)
def test_a_location_may_name_any_kind_of_store(home, durable, configure, location, expected):
    write(home / "all/flat/a.jsonl", pi_head(), pi_answer(1))
    for output, path in enumerate(["all/bot/main.jsonl", "all/deep/app.db", "odd/state"], 1):
        durable(path).answer(1, output)
    sql(home / "all/another-program.db", "CREATE TABLE notes (text)")
    write(home / "agent/settings.json", b'{"sessionDir": "~/set"}')
    for n, folder in enumerate(["agent/sessions/p", "set", "agent/git/extension/samples"], 2):
        write(home / folder / "a.jsonl", pi_head(), pi_answer(n))
    configure(f'[locations]\npi = ["~/{location}"]\n')
    assert (outputs(), Host().report().gaps) == (expected, [])


def test_the_files_with_keys_are_never_opened(home, configure, mocker):
    write(home / SESSIONS / "a.jsonl", pi_head(), pi_answer(1))
    for name in ("auth.json", "models.json", "settings.json"):
        write(home / ".pi/agent" / name, b"{}")
    configure('[locations]\npi = ["~/.pi", "~/.pi/agent"]\n')
    opened = mocker.spy(io, "open")
    assert outputs() == [10]
    names = {os.path.basename(str(call.args[0])) for call in opened.call_args_list}
    assert names & {"auth.json", "models.json", "settings.json"} == {"settings.json"}


@pytest.mark.parametrize(("settings", "reason"), [(b"{", "cannot be read"), (b'{"sessionDir":".pi/s"}', "[locations]")])
def test_settings_that_hide_the_sessions_are_a_gap(home, settings, reason):
    write(home / ".pi/agent/settings.json", settings)
    write(home / SESSIONS / "a.jsonl", pi_head(), pi_answer(1))
    (gap,) = map(str, Host().report().gaps)
    assert reason in gap
    assert outputs() == [10]


def test_the_title_is_the_latest_name_or_else_the_first_prompt(home):
    lines = [pi_head(), *(line("u", None, "message", message={"role": "user", "content": t}) for t in ("A\nB", "C"))]
    for name, title in [("Cart", "Cart"), ("Basket", "Basket"), ("", "A")]:
        lines.append(line("n", None, "session_info", name=name))
        write(home / SESSIONS / "a.jsonl", *lines)
        assert [session.title for session in Host().sessions()] == [title]


@pytest.mark.parametrize("scan_each_line", [False, True])
def test_a_summary_has_the_model_of_its_own_branch(home, scan_each_line):
    lines = [
        pi_head(),
        line("a", None, "model_change", modelId="first"),
        line("b", "a", "message", message={"role": "toolResult"}),
        line("c", "b", "compaction", usage=usage(1)),
        line("d", "c", "model_change", modelId="second"),
        line("e", "b", "branch_summary", fromId="d", usage=usage(2)),
        line("f", "e", "message", message={"role": "user", "content": "Again"}),
        line("g", "f", "compaction", usage=usage(3)),
        line("h", "d", "compaction", usage=usage(4)),
    ]
    for count in range(1 if scan_each_line else len(lines), len(lines) + 1):
        write(home / SESSIONS / "a.jsonl", *lines[:count])
        (session,) = Host().sessions()
    assert {r.output: r.model for r in session.requests} == {1: "first", 2: "second", 3: "first", 4: "second"}


def test_a_count_that_is_missing_is_unknown(home):
    write(home / SESSIONS / "a.jsonl", pi_head(), line("a", None, "usage", usage={"input": 5, "output": None}))
    (session,) = Host().sessions()
    assert [(r.input, r.output, r.cache_read) for r in session.requests] == [(5, None, None)]
    assert session.totals.partial


@pytest.mark.parametrize(
    "lines",
    [
        [b'{"type":"sess\n'],
        [pi_head().replace(b'"version":3', b'"version":4')],
        [pi_head(), line("a", None, "message", message={"role": "assistant"})],
        [pi_head(), line("a", None, "novelty", usage=usage(1))],
        [pi_head(), line("a", None, "message", message={"role": "advisor", "tokens": usage(1)})],
    ],
)
def test_a_line_that_is_not_understood_is_a_gap_and_costs_only_itself(home, lines):
    write(home / SESSIONS / "a.jsonl", *lines, pi_answer(1))
    (session,) = Host().sessions()
    assert (session.totals.output, len(session.gaps)) == (10, 1)


@pytest.mark.parametrize(
    ("prompt", "title"),
    [
        ('<buzz-event type="@mention">\nFrom: x\nContent:  fix it \nRequest: "no"\nTags: []\n</buzz-event>', "fix it"),
        ('<buzz-event>\n{"content":"no"}\nRequest: "\\n\\u003cb\\u003e fix\\nit"\n</buzz-event>', "<b> fix"),
        ("<buzz-event>\nContent: \nTags: []\n</buzz-event>", None),
        (
            "<thread-context>\n<buzz-event>\nContent: old\n</buzz-event>\n</thread-context>\n"
            "<buzz-event>\nContent: new\nTags: []\n</buzz-event>",
            "new",
        ),
        ('<{0}>\nRequest: "also"\n</{0}>'.format("new-message-arrived-while-you-were-working"), "also"),
        ("<context>\nContent: no\n</context>\nA timer fired", None),
        ("<unclosed>\nContent: no", "<unclosed>"),
        ("Explain\n<code>\nx\n</code>", "Explain"),
    ],
)
def test_the_title_is_what_the_person_wrote(durable, prompt, title):
    durable(BUZZ, prompt)
    assert [session.title for session in Host().sessions()] == [title]


def test_a_scan_after_every_commit_gives_the_result_of_one_scan(storage):
    steps = [
        lambda: storage.answer(1, 1),
        lambda: storage.compact(1, 20),
        lambda: storage.open(2),
        lambda: storage.places("base", {"general/root": {"conversation": 2}}),
        lambda: storage.open(3, owner={"conversationId": 2}),
        lambda: storage.answer(3, 3),
        lambda: storage.prompt(2, "Named after its subagent"),
        lambda: storage.compact(1, 30),
        lambda: storage.answer(1, 4, entry_id=95),
    ]
    host = Host()
    for step in steps:
        step()
        sessions = host.sessions()
    assert [(s.channel, s.thread, s.totals.output) for s in sessions] == [(None, None, 55), ("general", "root", 3)]
    assert [(r.model, r.output, r.at) for r in sessions[0].requests if r.is_sum] == [
        ("acme/large", 50, from_ms(START + 10))
    ]
    host.close()
    shutil.rmtree(host.environment.data_folder)
    assert Host().sessions() == sessions


def test_a_summary_that_is_placed_later_still_dates_its_sum(storage):
    storage.compact(1, 20, placed=False)
    Host().report()
    storage.prompt(1, "Summary", kind="pi.compaction")
    assert [r.at for session in Host().sessions() for r in session.requests] == [from_ms(START + 4)]


def test_places_are_replayed_from_every_kind_of_change(storage):
    storage.places("base", {})
    storage.places("delta", [["r", {"old": {"conversation": 1}, "new": {"conversation": 9, "a": "x", "b": [1]}}]])
    storage.places("delta", [["a", ["new", "a"], "😀y"], ["t", ["new", "a"], 3], ["p", ["new", "b"], 0, 1, [2, 3]]])
    storage.places("delta", [["m", ["new", "b"], [1, 0]], ["d", ["new", "b", 1]], ["d", ["old"]]])
    storage.places("delta", [["s", ["new", "conversation"], 1]])
    assert [(session.channel, session.gaps) for session in Host().sessions()] == [("new", [])]


def test_a_moved_storage_counts_once_and_its_successor_adds_to_it(storage, durable, home):
    storage.answer(1, 1)
    storage.compact(1, 20)
    assert outputs() == [1, 20]
    (home / "bots").rename(home / "moved")
    successor = durable(storage.path, start=START + 1000)
    for output in (2, 3, 4):
        successor.answer(1, output)
    (home / "moved").rename(home / "bots/moved")
    assert outputs() == [1, 2, 3, 4, 20]
    assert len(Host().sessions()) == 2


def test_agents_woken_in_the_same_millisecond_stay_apart(durable):
    for name in "ab":
        durable(BUZZ.replace("a.sqlite", f"{name}.sqlite"), f"<context>\nAgent: {name}\n</context>")
    assert len(Host().sessions()) == 2


def test_a_live_database_is_read_from_its_log_and_left_unchanged(recording, home):
    truth = recording("pi/buzz-live-wal")
    files = {path: path.read_bytes() for pattern in ("*.sqlite", "*.sqlite-wal") for path in home.rglob(pattern)}
    assert Host().report().totals.output == truth["totals"]["output"]
    assert {path: path.read_bytes() for path in files} == files


def test_entries_that_were_read_are_not_read_again(durable):
    storage = durable(BUZZ)
    storage.answer(1, 1)
    storage.answer(1, 2)
    assert outputs() == [1, 2]
    sql(storage.path, "UPDATE entries SET record = 'unreadable' WHERE id = 30")
    storage.answer(1, 3)
    assert (outputs(), Host().report().gaps) == ([1, 2, 3], [])


def test_a_damaged_entry_is_a_gap_and_counts_once_when_it_is_repaired(storage):
    def replace(old, new):
        if storage.db:
            sql(storage.path, "UPDATE entries SET record = replace(record, ?, ?)", old, new)
        else:
            storage.path.write_text(storage.path.read_text().replace(old, new))

    storage.open(2)
    storage.prompt(2)
    storage.compact(2, 50)
    storage.answer(1, 7)
    storage.answer(1, 2)
    replace("0.007", "0.0x7")
    assert outputs() == [2, 50]
    assert Host().report().totals.partial
    replace("0.0x7", "0.007")
    assert (outputs(), Host().report().gaps) == ([2, 7, 50], [])


@pytest.mark.parametrize(
    ("change", "reason", "expected"),
    [
        ("UPDATE durable_schema SET version = 3", "schema 3", []),
        ("DROP TABLE durable_schema", "not a storage", []),
        ("DROP TABLE documents", "no such table", [1]),
        ("UPDATE document_revisions SET content = '[]'", "pi.usage", [1]),
        ("UPDATE conversations SET record = '{'", "conversation 1", [1]),
        ("UPDATE entries SET record = '{'", "entry 20", []),
    ],
)
def test_a_database_that_is_not_understood_is_a_gap(durable, change, reason, expected):
    storage = durable(BUZZ)
    storage.answer(1, 1)
    sql(storage.path, change)
    (gap,) = map(str, Host().report().gaps)
    assert reason in gap
    assert outputs() == expected


def test_totals_and_commits_may_arrive_in_either_order(durable, configure):
    configure('[locations]\npi = ["~/bot"]\n')
    storage = durable("bot/main.jsonl")
    storage.answer(1, 1)
    document = storage.path.with_name("doc-1.jsonl")
    early = {path: path.read_bytes() for path in (storage.path, document)}
    storage.answer(1, 2)
    storage.compact(1, 30)
    late = {path: path.read_bytes() for path in early}
    write(storage.path, early[storage.path])
    assert (outputs(), Host().report().gaps) == ([1], [])
    write(document, early[document])
    write(storage.path, late[storage.path])
    assert outputs() == [1, 2]
    assert "doc-1.jsonl" in str(Host().report().gaps[0])
    write(document, late[document])
    assert (outputs(), Host().report().gaps) == ([1, 2, 30], [])


NAME = "2026-12-15T12-00-00-000Z_s1"
ZEROS = usage(0)


@pytest.mark.parametrize(
    "folder", [".omp/agent/sessions", ".local/share/omp/sessions", ".omp/profiles/a/agent/sessions"]
)
def test_oh_my_pi_is_read_with_its_titles_side_requests_and_subagents(home, folder):
    side_request = line("b", "a", "model_usage", purpose="title", provider="openai", model="gpt-5", usage=usage(3))
    title = compact({"type": "title", "v": 1, "title": "Cart"})
    write(home / folder / "-shop" / f"{NAME}.jsonl", title, pi_head(), pi_answer(1), side_request)
    write(home / folder / "-shop" / NAME / "Helper.jsonl", pi_head().replace(b"s1", b"s2"), pi_answer(2))
    (session,) = Host().sessions()
    assert (session.title, session.gaps, len(session.subagents)) == ("Cart", [], 1)
    assert {r.output: r.model for r in session.requests} == {
        10: "claude-sonnet-4-5",
        20: "claude-sonnet-4-5",
        3: "gpt-5",
    }


@pytest.mark.parametrize(
    ("kind", "fields", "requests"),
    [
        ("message", {"message": {"role": "assistant", "stopReason": "stop", "usage": ZEROS}}, 1),
        ("message", {"message": {"role": "assistant", "stopReason": "error", "usage": ZEROS}}, 0),
        ("message", {"message": {"role": "toolResult", "usage": ZEROS}}, 0),
        ("compaction", {"usage": ZEROS}, 1),
        ("model_usage", {"stopReason": "stop", "usage": ZEROS}, 1),
        ("model_usage", {"stopReason": "error", "usage": ZEROS}, 0),
    ],
)
def test_an_answer_with_counts_of_zero_is_a_request_of_unknown_size(home, kind, fields, requests):
    write(home / SESSIONS / "a.jsonl", pi_head(), line("a", None, kind, **fields))
    report = Host().report()
    assert (report.totals.requests, report.totals.incomplete_requests, report.gaps) == (requests, requests, [])


def test_a_stored_answer_with_counts_of_zero_is_a_request_of_unknown_size(storage):
    storage.answer(1, 0)
    assert Host().report().totals.incomplete_requests == 1


@pytest.mark.parametrize("head", [pi_head(), b""], ids=["after a header", "without one"])
def test_counts_in_a_line_of_an_unknown_type_are_a_gap_that_says_to_upgrade(home, head):
    path = write(home / SESSIONS / f"{NAME}.jsonl", head, line("a", None, "novelty", text="Hello"))
    assert Host().report().gaps == []
    write(path, path.read_bytes(), line("b", "a", "turn", result={"tokens": {"input": 5}}))
    (gap,) = map(str, Host().report().gaps)
    assert "upgrade" in gap


def test_counts_in_an_entry_of_an_unknown_kind_are_a_gap(durable):
    storage = durable(BUZZ)
    record = json.dumps({"id": 90, "kind": "pi.turn", "data": {"usage": usage(5)}})
    sql(storage.path, "INSERT INTO entries VALUES (90, 1, 9, ?)", record)
    (gap,) = map(str, Host().report().gaps)
    assert "upgrade" in gap


@pytest.mark.parametrize(
    ("prompt", "title"),
    [
        ('<skill name="review" location="/s">\nRules\n</skill>\n\nthe cart', "the cart"),
        ('<file name="a">\nx\n</file>\n<file name="b">\ny\n</file>\nCompare', "Compare"),
        ('<skill name="review" location="/s">\nRules\n</skill>', "review"),
    ],
)
def test_the_title_leaves_out_what_pi_put_before_the_prompt(home, prompt, title):
    write(
        home / SESSIONS / "a.jsonl", pi_head(), line("u", None, "message", message={"role": "user", "content": prompt})
    )
    assert [session.title for session in Host().sessions()] == [title]
