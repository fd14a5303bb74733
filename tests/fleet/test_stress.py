import ast
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.usefixtures("postgres")  # for its skip; the stress starts a server of its own
def test_limits_hold_over_threads_processes_and_a_crash_of_the_server():
    command = [sys.executable, "-m", "benchmarks.stress", "--postgres", "--seed", "5", "--runs", "5"]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, timeout=100)
    assert done.returncode == 0, done.stderr
    counts = ast.literal_eval(done.stdout.partition(": ")[2])
    assert all(counts[what] for what in ("tasks", "threads", "restarted", "processes", "killed", "outages", "entered"))
