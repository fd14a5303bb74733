import multiprocessing.forkserver
from collections import Counter

import pytest

from benchmarks import reservations, stress


@pytest.fixture(autouse=True)
def forkserver():
    multiprocessing.set_forkserver_preload(["benchmarks.stress", "agentcode_usage.fleet.postgres"])
    multiprocessing.forkserver.ensure_running()  # so that the children need not each import it all


def test_limits_hold_over_threads_processes_and_a_crash_of_the_server(server, home):
    counts = sum((stress.run(home, seed, server) for seed in range(5, 10)), Counter())
    assert all(counts[what] for what in ("tasks", "threads", "restarted", "processes", "killed", "outages", "entered"))


def test_reserved_turns_exceed_no_budget_over_threads_and_killed_processes(store, home, request):
    server = store and request.getfixturevalue("server")
    counts = sum((reservations.run(home, seed, server, most_cents=12) for seed in (0, 3)), Counter())
    assert all(counts[what] for what in ("threads", "killed", "admitted", "refused"))
