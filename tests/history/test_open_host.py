"""An open host learns of changes from the system, and still sees every request that was logged before it looks."""

import errno
import os
import random
import shutil
import sqlite3
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import count
from pathlib import Path

import pytest

from agentcode_usage import Cancelled, Host, RefusedError
from agentcode_usage.demo.histories import GooseSession, Plan
from tests.history.logs import NOON, claude_answer, claude_prompt

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="elsewhere each scan looks at every file")

OLD_LOGS = 60


class Logs:
    """A history that is large enough to be watched. Each request costs $0.30."""

    def __init__(self, home):
        self.folder, self.numbers, self.written = home / ".claude/projects", count(1), 0
        for number in range(OLD_LOGS):
            self.add(f"old{number % 3}/{number}.jsonl")

    def add(self, name):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        head = b"" if path.exists() else claude_prompt(session=path.stem)
        with path.open("ab") as file:
            file.write(
                head + claude_answer(next(self.numbers), session=path.stem, input_tokens=0, output_tokens=20_000)
            )
        self.written += 1
        return path


@pytest.fixture
def logs(home):
    return Logs(home)


@pytest.fixture
def host(logs):
    with Host() as host:
        settle(host)
        yield host


def settle(host):
    for _ in range(4):
        host.history.scan()


def requests(host):
    return host.report().totals.requests


def logs_asked(mocker, host):
    """How many of the old logs one scan asks for their state."""
    spy = mocker.spy(os, "stat")
    host.history.scan()
    mocker.stop(spy)
    return len({str(call.args[0]) for call in spy.call_args_list if "/projects/old" in str(call.args[0])})


def test_only_what_changed_is_asked(host, logs, mocker):
    assert logs_asked(mocker, host) == 0
    logs.add("old0/0.jsonl")
    logs.add("old1/new.jsonl")
    logs.add("fresh/deep/er/new.jsonl")
    assert logs_asked(mocker, host) == 2
    assert requests(host) == logs.written == sum(place.files for place in host.history.places) + 1
    assert logs_asked(mocker, host) == 0


def test_a_command_that_scans_twice_watches_nothing(logs, mocker):
    started = mocker.patch("agentcode_usage.history.scan.notifications.INotify")
    with Host() as host:
        assert requests(host) == requests(host) == OLD_LOGS
    assert not started.called


def test_a_turn_is_refused_as_soon_as_its_budget_is_logged_as_spent(logs):
    with Host(clock=lambda: NOON) as host:
        worker = host.access.agents.add("worker", harness="claude", budget_usd="0.5", session="task")
        for _ in range(2):
            settle(host)
            with host.access.gate.enter(worker.caller, "turn"):
                logs.add("new/task.jsonl")
        with pytest.raises(RefusedError) as refusal, host.access.gate.enter(worker.caller, "turn"):
            pass
    assert refusal.value.reason == "budget_spent"


def test_threads_that_log_and_look_at_once_each_see_all_that_came_before(host, logs):
    writing = threading.Lock()

    def work(worker):
        for step in range(12):
            with writing:
                logs.add(f"race{worker}/{step // 4}/{worker}-{step // 2}.jsonl")
                before = logs.written
            assert requests(host) >= before

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert requests(host) == logs.written


@pytest.mark.parametrize("seed", range(2))
def test_any_changes_give_what_a_look_at_every_file_gives(host, logs, home, tmp_path, seed):
    dice, names = random.Random(seed), map(str, count())

    def any_log():
        return dice.choice(sorted(logs.folder.glob("**/*.jsonl")) or [logs.add("again/again.jsonl")])

    def outside():
        return logs.add(tmp_path / f"outside{next(names)}" / f"out{next(names)}.jsonl")

    def link(make, to_folder=False):
        """The file is written by its other name, after the host has seen the link."""
        path = outside()
        logs.folder.mkdir(exist_ok=True)
        make(path.parent if to_folder else path, logs.folder / (next(names) + ("" if to_folder else ".jsonl")))
        settle(host)
        logs.add(path)

    def rename_folder():
        folder = logs.add(f"{next(names)}/first{next(names)}.jsonl").parent
        settle(host)
        logs.add(folder.rename(logs.folder / next(names)) / f"second{next(names)}.jsonl")

    def replace_folder():
        shutil.rmtree(logs.folder)
        logs.add(f"old0/{next(names)}.jsonl")

    steps = [
        lambda: logs.add(any_log()),
        lambda: logs.add(f"a{dice.randrange(3)}/b{dice.randrange(3)}/new{next(names)}.jsonl"),
        lambda: any_log().unlink(),
        lambda: outside().rename(any_log().with_name(f"moved{next(names)}.jsonl")),
        lambda: outside().parent.rename(any_log().with_name(f"moved{next(names)}")),
        rename_folder,
        lambda: link(os.link),
        lambda: link(os.symlink),
        lambda: link(os.symlink, to_folder=True),
        lambda: (home / ".claude").rename(tmp_path / next(names)) and logs.add(f"old0/{next(names)}.jsonl"),
        lambda: logs.add(home / ".claude" / f"unknown{next(names)}" / "store.jsonl"),
        lambda: logs.add(home / ".config/claude/projects/other" / f"xdg{next(names)}.jsonl"),
        replace_folder,
    ]
    for step in dice.sample(steps, len(steps)):
        with Host(data_folder=tmp_path / "plain") as plain:
            plain.history.scan()
        step()
        with Host(data_folder=tmp_path / "plain") as plain:
            seen, truth = host.report(), plain.report()
            assert (seen.totals, host.history.places) == (truth.totals, plain.history.places)
            assert [gap.path for gap in seen.gaps] == [gap.path for gap in truth.gaps]
        host.history.scan()


def test_a_broken_link_is_a_gap_until_its_file_appears(host, logs, tmp_path, mocker):
    (logs.folder / "link.jsonl").symlink_to(tmp_path / "later.jsonl")
    settle(host)
    assert (len(host.history.gaps()), logs_asked(mocker, host)) == (1, 0)
    logs.add(tmp_path / "later.jsonl")
    assert (requests(host), host.history.gaps()) == (logs.written, [])


def test_a_commit_that_reaches_only_the_write_ahead_log_is_seen(host, home, mocker):
    session = GooseSession(home, Plan(), seed=1, start=1_797_336_000_000)
    with closing(sqlite3.connect(session.path)) as other:  # while it is open, the log is not moved into the file
        other.execute("PRAGMA journal_mode = WAL")
        other.execute("SELECT * FROM sessions").fetchall()
        session.append(2)
        mocker.patch("time.time", return_value=time.time() + 60)  # the database counts as settled
        settle(host)
        unchanged = session.path.stat().st_mtime_ns
        session.append(3)
        assert (requests(host), session.path.stat().st_mtime_ns) == (OLD_LOGS + 5, unchanged)


def test_nothing_is_lost_when_the_queue_overflows(host, logs):
    limit = int(Path("/proc/sys/fs/inotify/max_queued_events").read_text())
    if limit > 100_000:
        pytest.skip("this system's queue is too long to fill")
    for number in range(limit + 1):
        os.utime(f"{logs.folder}/old0/{number % 2 * 3}.jsonl")  # equal changes in a row would be joined
    logs.add("old1/1.jsonl")
    assert requests(host) == logs.written


def test_a_cancelled_scan_leaves_its_files_for_the_next(host, logs):
    logs.add("old0/0.jsonl")
    (cancel := threading.Event()).set()
    with pytest.raises(Cancelled):
        host.history.scan(cancel=cancel)
    assert requests(host) == logs.written


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_takes_no_change_from_its_parent(host, logs):
    logs.add("old0/0.jsonl")
    if not (child := os.fork()):
        try:
            (cancel := threading.Event()).set()
            host.history.scan(cancel=cancel)
        finally:
            os._exit(0)
    os.waitpid(child, 0)
    assert requests(host) == logs.written


def test_a_ledger_that_was_restored_from_a_backup_is_filled_again(host, logs):
    with closing(sqlite3.connect(host.environment.data_folder / "ledger.db")) as ledger:
        ledger.backup(backup := sqlite3.connect(":memory:"))
        logs.add("old0/0.jsonl")
        settle(host)
        backup.backup(ledger)
        backup.close()
    assert requests(host) == logs.written


@pytest.mark.parametrize("fault", ["network", "no watches", "no queue"])
def test_where_watching_fails_every_file_is_asked(logs, mocker, tmp_path, fault):
    module = "agentcode_usage.history.scan.notifications"
    if fault == "network":
        (mounts := tmp_path / "mounts").write_text(f"a / ext4 rw 0 0\nb:/ {logs.folder.resolve()} nfs4 rw 0 0\n")
        mocker.patch(f"{module}._MOUNTS", mounts)
    else:
        method, number = ("add_watch", errno.ENOSPC) if fault == "no watches" else ("__init__", errno.EMFILE)
        mocker.patch(f"{module}.INotify.{method}", side_effect=OSError(number, "refused"))
    with Host() as host:
        settle(host)
        assert logs_asked(mocker, host) == OLD_LOGS
        logs.add("old0/0.jsonl")
        assert requests(host) == logs.written


def test_a_change_that_nothing_reports_is_found_by_the_next_full_look(host, logs, tmp_path, mocker):
    os.link(logs.folder / "old0/0.jsonl", tmp_path / "0.jsonl")
    logs.add(tmp_path / "0.jsonl")
    mocker.patch("agentcode_usage.history.scan.tracker.FULL_LOOK_SECONDS", 0)
    assert requests(host) == logs.written
