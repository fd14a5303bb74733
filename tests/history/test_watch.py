"""`host.watch`, `host.awatch` and the command `watch`."""

import asyncio
import io
import shutil
import sqlite3
import subprocess
import threading
import time
from contextlib import closing
from datetime import timedelta
from pathlib import Path

import pytest

from agentcode_usage import DatabaseParser, Host, Session, Sqlite, StoreError
from agentcode_usage.history.live import watch as timing
from conftest import COMMAND
from tests.history.logs import NOON, Log, claude_answer, host_with, plugin, request
from tests.history.recordings import scenarios

PATIENCE = 10
"""Shorter than the time after which a watch scans without having been woken."""


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(timing, "PAUSE_SECONDS", 0.02)
    monkeypatch.setattr(timing, "POLL_SECONDS", 0.02)


def settled(watch):
    """The watch after its last look, so that only a change can wake it."""
    assert watch.poll(0.2) == []
    return watch


def outputs(watch):
    return [each.output for each in watch.poll(PATIENCE)]


def test_only_new_requests_come_and_each_once(log):
    log.write(log.answers(1))
    with Host() as host, host.watch() as watch:
        settled(watch)
        log.append(log.answers(2))
        first = next(watch)
        assert (first.harness, first.output, first.project) == (log.harness, 20, "/srv/shop")
        assert first.cost_usd == host.sessions(scan=False)[0].requests[1].cost_usd > 0
        log.write(log.answers(1, 2, 3))
        assert outputs(watch) == [30]


def test_a_request_that_another_host_read_first_comes_with_its_agent_and_labels(claude):
    claude.write()
    with Host() as host, host.watch() as watch, Host() as other:
        worker = other.access.agents.add("worker", harness="claude", session="s1")
        claude.append(claude_answer(1).replace(b'"cwd"', b'"gitBranch":"fix","cwd"'))
        other.history.scan()
        (seen,) = watch.poll(PATIENCE)
        assert (seen.agent, seen.session, seen.labels["branch"]) == ("worker", "s1", "fix")
        settled(watch)
        for _ in range(2):
            other.record(worker.caller, request())
        assert [(each.agent, each.output) for each in watch.poll(PATIENCE)] == [("worker", 100)]
        settled(watch)


def test_a_folder_that_appears_later_or_is_made_anew_or_linked(home, tmp_path):
    with Host() as host, host.watch() as watch:
        for n in (1, 2):
            shutil.rmtree(home / ".claude", ignore_errors=True)
            settled(watch)
            log = Log(home, "claude")
            log.write(log.answers(n))
            assert outputs(watch) == [10 * n]
        (tmp_path / "elsewhere").mkdir()
        (home / ".claude/projects/linked").symlink_to(tmp_path / "elsewhere")
        settled(watch)
        (tmp_path / "elsewhere/s2.jsonl").write_bytes(claude_answer(3, session="s2"))
        assert outputs(watch) == [30]


def test_a_place_that_the_plugin_finds_later(home, recording):
    (home / ".gemini/tmp").mkdir(parents=True)
    with Host() as host, host.watch() as watch:
        settled(watch)
        truth = recording(next(name for name in scenarios() if name.startswith("gemini/")))
        assert sum(outputs(watch)) == truth["totals"]["output"]


@pytest.mark.parametrize(("growth", "gained"), [(False, []), (True, [(True, 0, 498)])])
def test_a_request_whose_counts_grow_is_not_repeated(claude, growth, gained):
    claude.write()
    with Host() as host, host.watch(growth=growth) as watch:
        claude.append(claude_answer(1, stop=None, output_tokens=2))
        first = next(watch)
        assert (first.output, first.is_lower_bound) == (2, True)
        claude.append(claude_answer(1, output_tokens=500), claude_answer(2))
        *more, last = watch.poll(PATIENCE)
        assert ([(each.is_sum, each.input, each.output) for each in more], last.output) == (gained, 20)
        assert (sum(each.cost_usd for each in (first, *more, last)) == host.report().totals.cost_usd) == growth


class Totals(DatabaseParser):
    def parse(self, db, path):
        for (output,) in db.execute("SELECT output FROM totals"):
            yield Session("s", [request(input=0, output=output, is_sum=True)])


def test_a_database_gives_a_sums_growth_and_reading_it_wakes_nothing(home):
    calls = []

    def usage():
        calls.append(None)
        return [Sqlite(places=[Path(home, "acme.db")], parser=Totals)]

    def execute(script):
        with closing(sqlite3.connect(home / "acme.db")) as db:
            db.executescript(script)

    execute("PRAGMA journal_mode = WAL; CREATE TABLE totals (output); INSERT INTO totals VALUES (100)")
    with Host(plugins={"acme": plugin(usage)}, entry_points=False) as host, host.watch() as watch:
        execute("UPDATE totals SET output = 130")
        assert outputs(watch) == [30]
        with closing(sqlite3.connect(home / "acme.db")) as held_open:
            held_open.executescript("UPDATE totals SET output = 135")
            assert outputs(watch) == [5]
        while (before := len(calls)) and (settled(watch) and len(calls) > before):
            assert len(calls) < 100


def test_a_plugin_without_files_is_asked_again_and_copies_and_imports_are_nothing_new(tmp_path):
    other = host_with(Session("old", [request("old", output=7)]), data_folder=tmp_path / "other")
    other.history.scan()
    requests = []
    with host_with(Session("s", requests)) as host, host.watch() as watch:
        host.history.import_(io.BytesIO(b"".join(other.history.export())))
        requests.append(request("copy", is_copy=True))
        assert outputs(watch) == [100]
        requests += [request("original"), request("new", output=5)]
        assert outputs(watch) == [5]


def test_a_request_made_during_the_first_scan_is_not_lost():
    times = iter([NOON])
    made = [request("before", NOON - timedelta(seconds=1)), request("during", NOON + timedelta(seconds=1), output=5)]
    host = host_with(Session("s", made), clock=lambda: next(times, NOON + timedelta(seconds=2)))
    with host, host.watch() as watch:
        assert outputs(watch) == [5]


def test_a_watch_that_has_fallen_behind_says_so(monkeypatch):
    monkeypatch.setattr("agentcode_usage.history.ledger.feed.MAX_ENTRIES", 1)
    with Host() as host, host.watch() as watch:
        worker = host.access.agents.add("worker", harness="claude", in_process=True)
        for key in "abc":
            host.record(worker.caller, request(key))
        with pytest.raises(StoreError, match="start a new one"):
            next(watch)


def test_closing_the_host_ends_a_waiting_loop_and_its_threads():
    before = set(threading.enumerate())
    host = Host()
    watch = host.watch()
    threading.Timer(0.1, host.close).start()
    assert list(watch) == []
    deadline = time.monotonic() + PATIENCE
    while left := [each for each in set(threading.enumerate()) - before if "Emitter" in repr(each)]:
        assert time.monotonic() < deadline, left
        time.sleep(0.01)


def test_a_cancelled_wait_loses_nothing(claude):
    async def follow(host):
        async with host.awatch() as watch:
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(anext(watch), 0.05)
            claude.write(claude.answers(1, 2))
            seen = [(await asyncio.wait_for(anext(watch), PATIENCE)).output for _ in range(2)]
        return seen, [each async for each in watch]

    with Host() as host:
        assert asyncio.run(follow(host)) == ([10, 20], [])


def test_the_command_prints_a_line_for_each_request_in_a_pipe(claude):
    with subprocess.Popen([COMMAND, "watch"], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as watching:
        try:
            assert watching.stderr.readline().startswith("Watching")
            claude.write(claude.answers(1))
            line = watching.stdout.readline()
        finally:
            watching.terminate()
    assert line.split() == [
        "2026-12-15T12:00:01Z",
        "claude",
        "s1",
        "-",
        "claude-sonnet-4-5",
        "100",
        "10",
        "0",
        "0",
        "0.00045",
    ]
