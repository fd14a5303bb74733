"""Scans that use workers and commit many times give the same result as any other."""

import os
import select
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from agentcode_usage import Cancelled, Host
from tests.history.logs import compact

needs_workers = pytest.mark.skipif(
    sys.platform != "linux" or len(os.sched_getaffinity(0)) < 2, reason="needs Linux and a spare core"
)


@pytest.fixture
def large_home(claude):
    """Large enough for worker processes and for several commits."""
    padding = compact({"parentUuid": "p", "type": "user", "text": "x" * 3_400_000})
    for file in range(24):
        answers = b"".join(claude.answer(1000 * file + n, session=f"s{file}") for n in range(1, 1001))
        claude.path.with_name(f"s{file}.jsonl").write_bytes(padding + answers)
    return 24_000, 10 * sum(range(24_001))


def counted(report):
    return report.totals.requests, report.totals.output


def test_a_script_without_a_main_guard_runs_once_and_is_not_forked(large_home, tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        f"import os, sys\n{NO_FORK}print('start')\n"
        "import agentcode_usage\nprint(agentcode_usage.Host().report().totals.requests)"
    )
    assert subprocess.run([sys.executable, script], capture_output=True, text=True).stdout == "start\n24000\n"


def test_eight_scans_at_once_lose_and_double_nothing(large_home, run):
    with ThreadPoolExecutor(8) as pool:
        host = Host()
        processes = [pool.submit(run, "report", "--by", "harness", "--csv") for _ in range(5)]
        threads = [pool.submit(host.report) for _ in range(3)]
    assert {process.result().stdout.splitlines()[1].split(",")[1] for process in processes} == {"24000"}
    assert {counted(thread.result()) for thread in threads} == {large_home}


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
def test_a_scan_that_is_killed_again_and_again_ends_exact(large_home):
    # Each is killed at another statement, most of them in the middle of a transaction.
    script = (
        "import itertools, os, sqlite3, sys; connect, statements = sqlite3.connect, itertools.count()\n"
        "def doomed(*args, **options):\n"
        "    db = connect(*args, **options)\n"
        "    db.set_trace_callback(lambda _: next(statements) == int(sys.argv[1]) and os.kill(os.getpid(), 9))\n"
        "    return db\n"
        "sqlite3.connect = doomed\n"
        "import agentcode_usage; agentcode_usage.Host().report()"
    )
    for statement in (8, 150, 255, 40):
        assert subprocess.run([sys.executable, "-c", script, str(statement)]).returncode == -signal.SIGKILL
    assert counted(Host().report()) == large_home


def test_a_cancelled_scan_stops_and_the_next_is_exact(large_home):
    cancel, host = threading.Event(), Host()
    threads = threading.active_count()
    with pytest.raises(Cancelled):
        host.history.scan(lambda done, total: cancel.set(), cancel)
    assert threading.active_count() <= threads
    assert host.report(scan=False).totals.requests < large_home[0]
    assert counted(host.report()) == large_home


def command_after(preparation, **options):
    """Run `report` in a process that first runs some code, which may replace how processes start."""
    script = (
        "import os, subprocess, sys, threading, time\n"
        "start = subprocess.Popen.__init__\n"
        "def on_start(replacement): subprocess.Popen.__init__ = replacement\n"
        f"{preparation}\n"
        "from agentcode_usage.cli import main; main()"
    )
    arguments = [sys.executable, "-c", script, "report", "--by", "harness", "--csv"]
    return subprocess.run(arguments, capture_output=True, text=True, timeout=60, **options)


COUNT_OPENED_LOGS = """
import atexit
opened = set()
sys.addaudithook(lambda event, args: event == "open" and str(args[0]).endswith(".jsonl") and opened.add(args[0]))
atexit.register(lambda: print(len(opened)))
"""
NO_FORK = "sys.addaudithook(lambda event, args: event == 'os.fork' and os._exit(1))\n"
NO_SPAWN = "on_start(lambda *args, **options: os._exit(1))\n"
BESIDE_A_THREAD = f"{NO_FORK}threading.Thread(target=time.sleep, args=[60], daemon=True).start()\n"


@needs_workers
@pytest.mark.parametrize(
    ("preparation", "has_worker"),
    [
        (NO_SPAWN + "os.sched_getaffinity = lambda pid: range(8)", True),
        ("os.register_at_fork(after_in_child=lambda: os._exit(1))", False),
        ("os.fork = lambda: os.close(-1)", False),
        (NO_FORK + "import signal; signal.signal(signal.SIGCHLD, signal.SIG_IGN)", True),
        (BESIDE_A_THREAD, True),
        (BESIDE_A_THREAD + "on_start(lambda self, _, **o: start(self, [sys.executable, '-c', 'exit(1)'], **o))", False),
        (BESIDE_A_THREAD + "on_start(lambda self, _, **options: start(self, ['/no/such/program'], **options))", False),
    ],
    ids=[
        "7 forks",
        "a fork dies",
        "no fork starts",
        "children are reaped",
        "beside a thread",
        "it dies",
        "none starts",
    ],
)
def test_a_worker_reads_some_logs_where_it_can_and_the_result_is_exact(large_home, preparation, has_worker):
    done = command_after(COUNT_OPENED_LOGS + preparation)
    *_, row, opened_by_the_command = done.stdout.splitlines()
    assert (int(opened_by_the_command) < 24, done.stderr) == (has_worker, "")
    assert row.split(",")[:4] == ["claude", "24000", "2400000", str(large_home[1])]


@needs_workers
@pytest.mark.parametrize("setting", [NO_SPAWN, BESIDE_A_THREAD], ids=["forked", "spawned"])
def test_a_worker_ends_when_the_command_is_killed(large_home, setting):
    ours, theirs = os.pipe()  # it is at its end once no process holds `theirs`
    preparation = (
        f"on_start(lambda self, *args, **options: start(self, *args, **options, pass_fds=[{theirs}]))\n"
        f"{setting}"
        "import marshal; load = marshal.load\n"
        "marshal.load = lambda pipe: load(pipe) and os.kill(os.getpid(), 9)"  # at the worker's first result
    )
    done = command_after(preparation, pass_fds=[theirs])
    os.close(theirs)
    assert done.returncode == -signal.SIGKILL
    assert select.select([ours], [], [], 30)[0] == [ours]
    os.close(ours)
    assert counted(Host().report()) == large_home


def test_among_many_small_logs_a_damaged_one_costs_only_its_own_line(log):
    paths = [log.path.with_name(f"{n:03}.jsonl") for n in range(300)]
    for n, path in enumerate(paths):
        torn = log.answer(1000)[:90] + b"\n" if n == 150 else b""
        path.write_bytes(log.head + log.answer(2 * n + 1) + torn + log.answer(2 * n + 2))
    report = Host().report()
    assert counted(report) == (600, 10 * sum(range(601)))
    (gap,) = map(str, report.gaps)
    assert gap.startswith(f"{log.harness}: {paths[150]}: line {len(log.head.splitlines()) + 2} is ")
