"""What is paid on every turn: an admission in an open host, `guard`, the budget hook, and a first status line."""

import json
import shutil
import sys
import time
from functools import partial
from pathlib import Path

from click import ClickException

from benchmarks import WORK
from benchmarks.bench import Bench
from benchmarks.homes import Home
from benchmarks.measure import run
from benchmarks.programs import COMMAND, OURS

_REPEAT = "Repeat report"
_WORK = {"nothing": "Nothing was logged", "append": "A log has grown", "session": "A session has begun"}

# Prints the median time of an admission, after some that open the stores. It removes the logs that it writes.
_OPEN_HOST = """
import shutil, sys, time
from pathlib import Path
from statistics import median
from agentcode_usage import Host
from agentcode_usage.demo.histories import ClaudeSession, Plan

host, work, sessions, seconds = Host(), sys.argv[1], [], []
name = f"worker-{time.time_ns()}"
plan = Plan(project=f"/home/dev/{name}")
worker = host.access.agents.add(name, harness="claude", budget_usd=10**6, directory=plan.project)
try:
    for _ in range(45):
        if work == "session" or not sessions:
            sessions.append(ClaudeSession(Path.home(), plan, seed=time.time_ns(), start=int(time.time() * 1000)))
        if work != "nothing":
            sessions[-1].append(1)
        started = time.perf_counter()
        with host.access.gate.enter(worker.caller, "turn"):
            seconds.append(time.perf_counter() - started)
    assert host.spending(under=worker.caller.id, scan=False)[0].own.requests == 45 * (work != "nothing")
finally:
    host.access.agents.revoke(name)
    shutil.rmtree(sessions[0].path.parent)
print(median(seconds[5:]))
"""


def _admission(work: str, home: Path) -> float:
    return float(run([sys.executable, "-c", _OPEN_HOST, work], home).output)


def turn(bench: Bench) -> None:
    empty = WORK / "homes" / "empty"
    shutil.rmtree(empty, ignore_errors=True)
    empty.mkdir(parents=True)
    large = {recipe: bench.home(recipe) for recipe in ("mixed", "small-files")}
    homes, rows = {"empty": empty} | {recipe: home.path for recipe, home in large.items()}, []
    for work, title in _WORK.items():
        times = bench.time({name: partial(_admission, work, path) for name, path in homes.items()})
        rows.append([title, *times.values()])
        for recipe in large:
            bench.goal(
                f"An admission beside {recipe}: {title.lower()}", "an empty home's", times[recipe] / times["empty"], 2
            )
    bench.table("An admission in an open host", ["Since the last one", "Empty home", *map(str, large.values())], rows)
    for home in large.values():
        OURS.forget(home)  # its ledger has requests that the home's truth lacks


def guard(bench: Bench) -> None:
    for home in (bench.home(), bench.home(size=bench.small_size)):
        run([COMMAND, "agent", "add", "worker", "--harness", "claude", "--budget", "1000000"], home.path)
        event = json.dumps({"session_id": home.history.sessions[0].path.stem}).encode()
        work = {
            "The budget hook": partial(_seconds, home, "hook --agent worker", event),
            "`guard --agent`": partial(_seconds, home, "guard --agent worker"),
            _REPEAT: partial(OURS.report, home),
        }
        for measure in work.values():
            measure()
        times = bench.time(work)
        bench.table(f"After every round of tools: {home}", ["Work", "Time"], times.items())
        for name in work.keys() - {_REPEAT}:
            bench.goal(f"{name} on {home}", "a repeat report", times[name] / times[_REPEAT], 1.2)


def first_status_line(bench: Bench) -> None:
    rows = []
    for recipe in ("mixed", "small-files"):
        home, started, answers = bench.home(recipe), time.perf_counter(), []
        while b"still reading" in (answer := run([COMMAND, "statusline"], home.path, b"{}")).output:
            answers.append(answer.seconds)
            if time.perf_counter() - started > 120:
                raise ClickException(f"the status line's scan of {home.path} did not end")
            time.sleep(0.3)
        answers.append(answer.seconds)
        rows.append([str(home), answers[0], max(answers), time.perf_counter() - started])
        OURS.report(home)
        bench.goal(f"The slowest status line on {recipe}", "half a second", max(answers) / 0.5, 1)
    bench.table("Status lines until the first scan is done", ["History", "First", "Slowest", "All is read after"], rows)


def _seconds(home: Home, command: str, stdin: bytes = b"") -> float:
    return run([COMMAND, *command.split()], home.path, stdin).seconds


CASES = {"turn": turn, "guard": guard, "first-status-line": first_status_line}
