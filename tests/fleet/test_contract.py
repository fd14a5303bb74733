"""What both databases must do alike."""

import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from agentcode_usage import Host, Session, StoreError
from agentcode_usage.access import schema, sql_store
from agentcode_usage.base.database import Schema
from agentcode_usage.fleet.schema import FLEET_LEDGER
from agentcode_usage.history.ledger.schema import LEDGER
from agentcode_usage.testing import check_sink, check_store
from tests.history.logs import NOON, host_with, request
from tests.history.recordings import unpack

TABLE = "CREATE TABLE things (position INTEGER PRIMARY KEY AUTOINCREMENT, n INTEGER, label TEXT, data BLOB)"
SCHEMA = Schema("things", [TABLE])
ADD = "INSERT INTO things (n) VALUES (?)"


@pytest.fixture
def database(store):
    """Each call opens the store as another process would."""
    hosts = []

    def database(schema=SCHEMA):
        hosts.append(Host(store=store, entry_points=False))
        return hosts[-1]._stores.open(schema)

    yield database
    for host in hosts:
        host.close()


def test_values_come_back_as_they_went_in(database):
    rows, things = [(-(2**63), "100% 'sûr'? $1 😀", b"\0\xff"), (2**63 - 1, None, b"")], database()
    with things.write() as db:
        db.executemany("INSERT INTO things (n, label, data) VALUES (?, ?, ?)", rows)
        assert db.execute("UPDATE things SET n = n WHERE label LIKE '100%' AND n < ?", (0,)).rowcount == 1
    assert things.fetch("SELECT n, label, data FROM things ORDER BY position") == rows


@pytest.mark.parametrize(
    ("fail", "error"), [(lambda db: 1 / 0, ZeroDivisionError), (lambda db: db.execute("?"), StoreError)]
)
def test_a_write_is_all_or_nothing(database, fail, error):
    def write():
        with things.write() as db:
            db.execute(ADD, (1,))
            fail(db)

    things = database()
    with pytest.raises(error):
        write()
    assert things.fetch("SELECT n FROM things") == []


def test_a_read_is_a_snapshot_that_blocks_no_writer(database):
    things = database()
    with things.read() as view:
        assert view.execute("SELECT n FROM things").fetchall() == []
        with things.write() as db:
            db.execute(ADD, (1,))
        assert view.execute("SELECT n FROM things").fetchall() == []
    assert things.fetch("SELECT n FROM things") == [(1,)]


def test_many_create_a_store_at_once_and_then_write_one_at_a_time(database):
    def count_on(things):
        start.wait()
        for _ in range(5):
            with things.write() as db:
                db.execute(ADD, db.execute("SELECT COUNT(*) FROM things").fetchone())

    start = threading.Barrier(8)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(count_on, [database() for _ in range(8)]))
    assert database().fetch("SELECT n FROM things ORDER BY position") == [(n,) for n in range(40)]


def test_the_wait_for_another_writer_ends(database):
    with database().write(), pytest.raises(StoreError), database(Schema("things", [TABLE], lock_seconds=0.1)).write():
        pytest.fail("two wrote at once")


def test_a_store_is_migrated_with_its_rows_and_then_refused_to_an_older_release(database):
    with database().write() as db:
        db.execute(ADD, (1,))
    newer = Schema("things", [TABLE, "ALTER TABLE things ADD COLUMN more INTEGER"])
    assert database(newer).fetch("SELECT n, more FROM things") == [(1, None)]
    with pytest.raises(StoreError, match=r"version 2.*upgrade"):
        database().fetch("SELECT n FROM things")


def test_the_access_store_and_the_trail_keep_their_contracts(store):
    with Host(store=store, entry_points=False) as host:
        check_sink(host.access.trail, host.access.trail.events)
        check_store(sql_store.SqlStore(host._stores.open(schema.SCHEMA), host._stores.now))


def test_a_switch_reaches_every_host(store):
    with host_with(Session("s", [request()]), store=store) as one, host_with(store=store) as other:
        assert [each.enabled for each in other.plugins.describe()] == [True]
        one.plugins.switch("acme", False)
        assert [each.enabled for each in other.plugins.describe()] == [False]
        assert one.report().totals.requests == 0


@pytest.mark.parametrize("scenario", ["claude/fork", "codex/fork", "goose/fork"])
def test_recordings_give_the_same_answers_from_a_server(server, home, scenario):
    unpack(scenario, home)
    with Host() as alone, Host(store=server.address) as joined:
        assert alone.report().totals.requests
        for by in ("day,model,machine", "session", "month,project,agent"):
            assert joined.report(by) == alone.report(by)
        assert joined.sessions() == alone.sessions()


@pytest.mark.parametrize("scenario", ["claude/fork", "codex/fork"])
def test_a_fork_and_its_original_on_different_machines_count_as_on_one(server, home, tmp_path, scenario):
    unpack(scenario, home)
    with Host() as alone:
        expected = alone.report("session")
    logs = sorted(home.rglob("*.jsonl"), reverse=True)
    assert len(logs) > 1
    for number, log in enumerate(logs):
        moved = tmp_path / f"{number}" / log.relative_to(home)
        moved.parent.mkdir(parents=True)
        log.rename(moved)
        with Host(home=tmp_path / f"{number}", env={"TZ": "UTC"}, store=server.address) as host:
            report = host.report("session")
    assert report == expected


def test_ranges_are_exact_to_the_millisecond_and_sums_pass_32_bits(store):
    requests = [request(f"{n}", NOON + timedelta(minutes=7 * n), input=2**39) for n in range(9)]
    with host_with(Session("s", requests), store=store) as host:
        totals = host.report(since=requests[1].at, until=requests[7].at + timedelta(milliseconds=1)).totals
    assert (totals.requests, totals.input) == (7, 7 * 2**39)


def test_a_copy_counts_only_until_its_original_comes(store):
    with host_with(Session("fork", [request("copy", is_copy=True)]), store=store) as host:
        assert [(row.session, row.requests) for row in host.report("session").rows] == [("fork", 1)]
    with host_with(Session("first", [request("original")]), store=store) as host:
        assert [(row.session, row.requests) for row in host.report("session").rows] == [("first", 1)]


def test_a_price_tier_that_the_rollup_lacks_is_added(store):
    with host_with(Session("s", [request("a", input=300_000), request("b")]), store=store) as host:
        before = host.report()
        with host._stores.open(FLEET_LEDGER if store else LEDGER).write() as db:
            db.execute("DELETE FROM thresholds")
            db.execute("DELETE FROM rollup")
        assert host.report() == before
        assert before.totals.requests == 2
