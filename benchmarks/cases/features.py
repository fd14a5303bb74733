"""Each feature as a command and in an open host. Run it with `--size 20` too, to see what grows with the history."""

import json
import shlex
import sys
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from agentcode_usage.demo.histories import Shape
from benchmarks import WORK
from benchmarks.agents import add_agents
from benchmarks.bench import Bench
from benchmarks.measure import run
from benchmarks.programs import COMMAND, OURS

_COMMANDS = (
    "",
    "report --json",
    "report --json --by branch",
    "report --json --by agent",
    "report --json --by project",
    "report --json --by session",
    "report --by session",
    "report --json --session {session}",
    "session --json {session}",
    "agent list",
    "doctor",
    "gaps",
    "statusline",
    "run --budget 5 -- {claude} -p hello",
)

# Prints the median time of each call, after some that open the stores.
_OPEN_HOST = """
import json, shutil, sys, time
from pathlib import Path
from statistics import median
from uuid import uuid4
from agentcode_usage import Host, Request
from agentcode_usage.demo.histories import ClaudeSession, Plan

host, name = Host(), f"bot-{time.time_ns()}"
bot = host.access.agents.add(name, harness="app", in_process=True, budget_usd=10**6, domains=["usage", "spend"]).caller
log = ClaudeSession(Path.home(), Plan(project=f"/home/dev/{name}"), seed=time.time_ns(), start=int(time.time() * 1000))

def tool(name):
    assert not host.access.call(bot, name).is_error

def until_watched():
    watch.poll(0.7)
    started = time.perf_counter()
    log.append(1)
    assert watch.poll(10)
    return time.perf_counter() - started

def timed(call, times=9):
    def once():
        started = time.perf_counter()
        call()
        return time.perf_counter() - started
    return median([once() for _ in range(times)][times // 2:])

seconds = {
    "`report('branch')`": timed(lambda: host.report("branch")),
    "`overview()` of all history": timed(lambda: host.overview(days=None), 3),
    "`spending()`": timed(host.spending),
    "`labels()`": timed(host.labels),
    "`session()`": timed(lambda: host.session(sys.argv[1])),
    "`history.gaps()`": timed(host.history.gaps),
    "`record()`": timed(lambda: host.record(bot, Request(uuid4().hex, host.environment.now(), "gpt-5.5", 10, 1))),
    "`verdict()`": timed(lambda: host.verdict(bot)),
    "`usage_read`": timed(lambda: tool("usage_read")),
    "`spend_read`": timed(lambda: tool("spend_read")),
    "Starting `watch()`": timed(lambda: host.watch().close(), 3),
}
with host.watch() as watch:
    seconds["From a logged line to `watch()`"] = median(until_watched() for _ in range(3))
shutil.rmtree(log.path.parent)
print(json.dumps(seconds))
"""


def features(bench: Bench, recipe: str) -> None:
    claude = WORK / "bin" / "claude"  # it ends at once, so that all the time is ours
    claude.parent.mkdir(exist_ok=True)
    claude.write_text("#!/bin/sh\n")
    claude.chmod(0o755)
    home = bench.home(recipe)
    with home.changing() as history:
        history.add(Shape(requests=2), end=datetime.now(UTC))  # or the overview would be empty
    add_agents(home)
    OURS.report(home)
    sessions = (each.path.stem for each in history.sessions if each.harness == "claude" and not each.parent)
    names = {"session": next(sessions), "claude": shlex.quote(str(claude))}
    commands = {f"`agentcode-usage {line}`": partial(_seconds, home.path, line.format(**names)) for line in _COMMANDS}
    times = bench.time(
        commands | {"`forget --session`": lambda: _seconds(home.path, f"forget --session {next(sessions)}")}
    )
    times |= json.loads(run([sys.executable, "-c", _OPEN_HOST, names["session"]], home.path).output)
    OURS.forget(home)  # its ledger differs from the home's truth
    bench.table(f"Features, as commands and in an open host: {home}", ["Work", "Time"], times.items())


def transfer(bench: Bench, recipe: str) -> None:
    home = bench.home(recipe)
    OURS.report(home)
    export = partial(run, [COMMAND, "export"], home.path)
    lines = export().output

    def import_into(folder: str | Path) -> float:
        return run([COMMAND, "import", "-"], Path(folder), stdin=lines).seconds

    def import_anew() -> float:
        with TemporaryDirectory() as folder:
            return import_into(folder)

    times = bench.time(
        {
            "`export`": lambda: export().seconds,
            "`import` into an empty ledger": import_anew,
            "`import` of what the ledger already has": partial(import_into, home.path),
        }
    )
    OURS.report(home)  # which checks that the imports changed no total
    bench.table(f"An export of {len(lines) / 2**20:,.1f} MiB: {home}", ["Work", "Time"], times.items())


def demo(bench: Bench) -> None:
    with TemporaryDirectory() as folder:
        lines = ("--demo", "report --demo", "agent list --demo")
        times = bench.time({f"`{line}`": partial(_seconds, Path(folder), line) for line in lines})
    bench.table("The sample home", ["Command", "Time"], times.items())


def _seconds(home: Path, line: str) -> float:
    return run([COMMAND, *shlex.split(line)], home).seconds


CASES = {
    "features": partial(features, recipe="mixed"),
    "features-small-files": partial(features, recipe="small-files"),
    "transfer": partial(transfer, recipe="mixed"),
    "transfer-small-files": partial(transfer, recipe="small-files"),
    "demo": demo,
}
