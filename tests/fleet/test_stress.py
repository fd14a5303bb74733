import multiprocessing.forkserver
from collections import Counter

from benchmarks import stress


def test_limits_hold_over_threads_processes_and_a_crash_of_the_server(server, home):
    multiprocessing.set_forkserver_preload(["benchmarks.stress", "agentcode_usage.fleet.postgres"])
    multiprocessing.forkserver.ensure_running()  # so that the children need not each import it all
    counts = sum((stress.run(home, seed, server) for seed in range(5, 10)), Counter())
    assert all(counts[what] for what in ("tasks", "threads", "restarted", "processes", "killed", "outages", "entered"))
