"""What is particular to OpenCode: its places, its two stores, and rows that change in place."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest

from agentcode_usage import Host

FOLDER = ".local/share/opencode"
NOON = 1796126400_000  # after every recording


@pytest.fixture
def db(recording, home):
    """OpenCode's database, without what was recorded but for one session, `s`."""
    recording("opencode/fork")
    with closing(sqlite3.connect(home / FOLDER / "opencode.db", isolation_level=None)) as db:
        db.executescript("DELETE FROM message; DELETE FROM session")
        add_session(db, "s")
        yield db


def add_session(db, id, at=NOON):
    columns = "id, project_id, slug, directory, title, version, time_created, time_updated"
    db.execute(f"INSERT INTO session ({columns}) VALUES (?, 'global', '', '/w', 'New', '1', ?, ?)", [id, at, at])


def answer(number, *, completed=True, **tokens):
    counts = {"input": 100, "output": number, "reasoning": 0, "cache": {"read": 0, "write": 0}} | tokens
    time = {"created": NOON + number} | ({"completed": NOON + number} if completed else {})
    return json.dumps({"role": "assistant", "modelID": "gpt-5", "providerID": "openai", "tokens": counts, "time": time})


def put(db, id, data, session="s"):
    upsert = "ON CONFLICT DO UPDATE SET data = excluded.data, time_updated = time_updated + 1"
    db.execute(f"INSERT INTO message VALUES (?, ?, {NOON}, {NOON}, ?) {upsert}", [id, session, data])


def outputs(host):
    return sorted(request.output for session in host.sessions() for request in session.requests)


@pytest.mark.parametrize(
    ("path", "env", "location"),
    [
        (f"{FOLDER}/opencode-dev.db", {}, None),
        (f"{FOLDER}/opencode (conflicted copy).db", {}, None),
        ("x/opencode/opencode.db", {"XDG_DATA_HOME": "{}/x"}, None),
        (f"{FOLDER}/mine.sqlite", {"OPENCODE_DB": "mine.sqlite"}, None),
        ("mine.sqlite", {"OPENCODE_DB": "{}/mine.sqlite"}, None),
        (f"{FOLDER}/opencode.db", {"OPENCODE_DB": ":memory:"}, None),
        *(("b/opencode/opencode.db", {}, path) for path in ("b", "b/opencode", "b/opencode/opencode.db")),
    ],
)
def test_opencode_is_found_wherever_it_is_set_to_write(recording, home, configure, path, env, location):
    recording("opencode/fork")
    (home / path).parent.mkdir(parents=True, exist_ok=True)
    (home / FOLDER / "opencode.db").rename(home / path)
    if location:
        configure(f'[locations]\nopencode = ["~/{location}"]')
    report = Host(home=home, env={name: value.format(home) for name, value in env.items()}).report()
    assert (report.totals.requests, report.gaps) == (3, [])


def test_a_subagent_counts_into_its_parent_at_the_recorded_cost(recording):
    truth = recording("opencode/subagent-compaction")
    (session,) = Host().sessions()
    assert (session.title, session.directory) == ("Shop notes", "/home/opal/shop")
    assert [subagent.title for subagent in session.subagents] == ["child (@general subagent)"]
    assert float(session.totals.recorded_usd) == pytest.approx(sum(r["recorded_usd"] for r in truth["requests"]))


@pytest.mark.parametrize(("total", "output"), [(110, 10), (114, 14), (None, 14)])
def test_reasoning_is_added_unless_the_total_shows_that_output_holds_it(db, total, output):
    put(db, "m", answer(10, reasoning=4, total=total))
    assert outputs(Host()) == [output]


def test_an_answer_counts_when_it_ends_however_many_rows_came_since(db):
    host = Host()
    put(db, "slow", answer(1, completed=False, input=0, output=0))
    for number in range(2, 30):
        put(db, number, answer(number))
    assert outputs(host) == list(range(2, 30))
    put(db, "slow", answer(1))
    assert outputs(host) == list(range(1, 30))


@pytest.mark.parametrize("deleted", [1, 20, 29])
def test_rows_that_take_the_numbers_of_deleted_ones_are_read(db, deleted):
    host = Host()
    for number in range(1, 30):
        put(db, number, answer(number))
    host.history.scan()
    db.execute("DELETE FROM message WHERE rowid >= ?", [30 - deleted])
    for number in range(30, 60):
        put(db, number, answer(number))
    assert outputs(host) == list(range(1, 60))


def test_a_repeat_reads_only_what_is_new_and_no_table_with_secrets(db, monkeypatch):
    host, tables, connect = Host(), set(), sqlite3.connect
    put(db, "first", answer(1))
    host.history.scan()
    db.execute("UPDATE message SET data = ?", [answer(9)])  # Reading this row again would add a request.
    put(db, "second", answer(2))

    def note_table(action, table, *_):
        if action == sqlite3.SQLITE_READ:
            tables.add(table)
        return sqlite3.SQLITE_OK

    def watched(path, *args, **options):
        connection = connect(path, *args, **options)
        if "opencode.db" in str(path):
            connection.set_authorizer(note_table)
        return connection

    monkeypatch.setattr(sqlite3, "connect", watched)
    assert outputs(host) == [1, 2]
    assert tables >= {"session", "message"}
    assert not tables & {"account", "account_state", "control_account", "credential", "session_share"}


def test_a_new_title_is_noticed(db):
    host = Host()
    put(db, "m", answer(1))
    host.history.scan()
    db.execute("UPDATE session SET title = 'Cart', time_updated = time_updated + 1")
    assert host.sessions()[0].title == "Cart"


def test_what_forks_copied_belongs_to_the_oldest_session_that_holds_it(db):
    for age, id in enumerate(["young", "old"]):
        add_session(db, id, NOON + 100 - age)
        put(db, id, answer(1), id)
    assert {session.id: session.totals.output for session in Host().sessions()} == {"s": 0, "old": 1, "young": 0}


def test_the_json_store_and_its_copy_in_the_database_count_once(db, recording, home):
    truth = recording("opencode/json-storage")
    for path in (home / FOLDER).glob("storage/message/*/*.json"):
        put(db, path.stem, path.read_text(), path.parent.name)
    assert Host().report().totals.output == truth["totals"]["output"]


@pytest.mark.parametrize("fork", ["ses_a", "ses_b", "ses_z"])
def test_a_fork_in_the_json_store_leaves_requests_with_their_source(recording, home, fork):
    recording("opencode/json-storage")
    (source,) = (home / FOLDER).glob("storage/session/*/*.json")
    source.with_stem(fork).write_text(json.dumps({"title": "Fork", "time": {"created": NOON}}))
    messages = home / FOLDER / "storage/message"
    shutil.copytree(messages / source.stem, messages / fork)
    assert {session.title: session.totals.requests for session in Host().sessions()} == {"Shop notes": 3, "Fork": 0}


@pytest.mark.parametrize(
    "data", ['{"role":"assis', '{"role":"assistant"}', answer(1, input="many"), answer(1, output=-9)]
)
def test_a_damaged_message_is_a_gap_in_its_session_alone(db, data):
    add_session(db, "other")
    put(db, "bad", data)
    put(db, "good", answer(2))
    assert {s.id: (s.totals.output, len(s.gaps)) for s in Host().sessions()} == {"s": (2, 1), "other": (0, 0)}


def test_a_damaged_message_file_is_a_gap_in_its_session(recording, home):
    recording("opencode/json-storage")
    next((home / FOLDER).glob("storage/message/*")).joinpath("msg_cut.json").write_text('{"role":')
    (session,) = Host().sessions()
    assert (session.totals.requests, len(session.gaps)) == (3, 1)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ("DROP TABLE message", "no tables of OpenCode"),
        ("INSERT INTO session_message VALUES ('m', 's', 'assistant', 1, 1, 1, '{}')", "session_message"),
    ],
)
def test_a_database_of_unknown_shape_is_a_gap(db, change, reason):
    db.execute(change)
    (gap,) = map(str, Host().report().gaps)
    assert reason in gap


def add_part(db, id, message, **fields):
    db.execute(f"INSERT INTO part VALUES (?, ?, 's', {NOON}, {NOON}, ?)", [id, message, json.dumps(fields)])


def step(output):
    return {"type": "step-finish", "cost": output / 100, "tokens": json.loads(answer(output))["tokens"]}


def test_each_step_of_a_message_is_a_request_however_often_it_is_scanned(db):
    host = Host()
    for number, output in enumerate([5, 5, 7]):
        add_part(db, number, "m", **step(output))
        put(db, "m", answer(1, output=output, completed=number == 2))
        host.history.scan()
    assert (outputs(host), float(host.report().totals.cost_usd)) == ([5, 5, 7], 0.17)


def test_each_step_of_a_message_file_is_a_request(recording, home):
    truth = recording("opencode/json-storage")
    part = next(path for path in (home / FOLDER).glob("storage/part/*/*") if "step-finish" in path.read_text())
    part.with_stem("prt_0").write_text(json.dumps(step(5)))
    assert Host().report().totals.output == truth["totals"]["output"] + 5


@pytest.mark.parametrize(
    ("fields", "has_step", "requests"),
    [
        pytest.param({"finish": "stop"}, False, 1, id="an answer"),
        pytest.param({"finish": "tool-calls"}, True, 1, id="a tool call"),
        pytest.param({"finish": "tool-calls"}, False, 0, id="a subtask that the user started"),
        pytest.param({"error": {"name": "APIError"}}, False, 0, id="a refusal"),
    ],
)
def test_an_answer_with_counts_of_zero_is_a_request_of_unknown_size(db, fields, has_step, requests):
    message = json.loads(answer(1, input=0, output=0)) | fields
    put(db, "m", json.dumps(message))
    if has_step:
        add_part(db, "p", "m", type="step-finish", tokens=message["tokens"])
    totals = Host().report().totals
    assert (totals.requests, totals.incomplete_requests, totals.partial) == (requests, requests, bool(requests))


@pytest.mark.parametrize(
    "change",
    [
        lambda db: put(db, "n", answer(2).replace("assistant", "advisor")),
        lambda db: add_part(db, "p", "m", type="advice", usage={"inputTokens": 5}),
        lambda db: db.execute("CREATE TABLE turn AS SELECT ? AS data", [answer(2)]),
    ],
    ids=["role", "part", "table"],
)
def test_counts_in_an_unknown_place_are_a_gap_that_costs_no_other_request(db, change):
    put(db, "m", answer(1))
    change(db)
    host = Host()
    (gap,) = map(str, host.report().gaps)
    assert ("upgrade" in gap, outputs(host)) == (True, [1])


def test_the_title_is_the_first_prompt_until_a_model_has_named_the_session(db):
    db.execute("UPDATE session SET title = 'New session - 2026-12-01T12:00:00.000Z'")
    put(db, "m", json.dumps({"role": "user"}))
    add_part(db, "p1", "m", type="text", text="Called the Read tool", synthetic=True)
    add_part(db, "p2", "m", type="text", text="Fix the cart")
    assert Host().sessions()[0].title == "Fix the cart"


def test_a_removed_worktree_belongs_to_the_project_that_opencode_names(db):
    db.execute(
        "INSERT INTO project (id, worktree, time_created, time_updated, sandboxes) VALUES ('p', '/shop', 0, 0, '')"
    )
    db.execute("UPDATE session SET project_id = 'p'")
    add_session(db, "outside")
    assert {session.id: session.project for session in Host().sessions()} == {"s": "/shop", "outside": "/w"}


@pytest.mark.parametrize("name", ["opencode/json-storage", "opencode/fork", "opencode-2/v2-fork"])
def test_conflict_copies_add_nothing(recording, home, name):
    recording(name)
    before = Host().report("session")
    for path in [path for path in (home / FOLDER).rglob("*") if path.is_file()]:
        shutil.copy(path, path.with_stem(f"{path.stem}.sync-conflict-20261201-120000-ABCDEFG"))
    after = Host().report("session")
    assert (after.rows, after.gaps) == (before.rows, [])
