"""Several processes share the first read of a large database, and store what one process would."""

import os
import sqlite3
from contextlib import closing

import pytest

from agentcode_usage import Host
from agentcode_usage.demo.histories import GooseSession, History, PiDurableSession, Shape
from tests.history.test_long_scans import needs_workers

pytestmark = needs_workers

DAMAGE = {
    GooseSession: "UPDATE usage_ledger SET output_tokens = -1 WHERE id = 9",
    PiDurableSession: """UPDATE entries SET record = '{"id": "x"}' WHERE id = (SELECT max(id) FROM entries)""",
}


@pytest.fixture(params=DAMAGE, ids=["goose", "pi"])
def history(request, home):
    history = History(home)
    for _ in range(8):
        history.add(Shape(writers={request.param: 1}, requests=4, subagents=1, forks=1, tool_output=20))
    return history


def scan_small_then_large(databases, tmp_path):
    """Returns a host that read the databases whole, and one that read them in parts."""
    whole, shared, steps = Host(data_folder=tmp_path / "whole"), Host(), set()
    whole.history.scan()
    for path in databases:
        os.truncate(path, 64 << 20)  # SQLite goes by the size in its header
    shared.history.scan(lambda done, total: steps.add(done))
    assert len(steps - {0}) > len(databases)
    return whole, shared


def test_the_parts_add_up_to_the_whole_and_the_next_scan_goes_on_from_there(history, tmp_path):
    whole, shared = scan_small_then_large({session.path for session in history.sessions}, tmp_path)
    assert list(shared.history.export()) == list(whole.history.export())
    for session in history.sessions[::3]:
        session.append(2)
    report = shared.report()
    assert (report.totals.requests, report.totals.output) == (history.totals.requests, history.totals.output)
    assert (report.gaps, shared.sessions()) == ([], whole.sessions())


def test_damage_in_one_part_is_the_same_gap_as_in_the_whole(history, tmp_path):
    with closing(sqlite3.connect(history.sessions[0].path)) as db, db:
        db.execute(DAMAGE[type(history.sessions[0])])
    whole, shared = scan_small_then_large({session.path for session in history.sessions}, tmp_path)
    assert (
        [gap.id for gap in shared.history.gaps(scan=False)] == [gap.id for gap in whole.history.gaps(scan=False)] != []
    )
    assert shared.sessions(scan=False) == whole.sessions(scan=False)
