"""Each feature on a small history and on a large one, as a command and in an open host."""

import json
import shlex
import sys
from functools import partial

from benchmarks import WORK
from benchmarks.bench import Bench
from benchmarks.homes import Home
from benchmarks.measure import run
from benchmarks.programs import COMMAND, OURS

_COMMANDS = (
    "report --json",
    "report --json --by branch",
    "report --json --by agent",
    "session --json {session}",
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


def features(bench: Bench) -> None:
    claude = WORK / "bin" / "claude"  # it ends at once, so that all the time is ours
    claude.parent.mkdir(exist_ok=True)
    claude.write_text("#!/bin/sh\n")
    claude.chmod(0o755)
    homes, columns = (bench.home(size=bench.small_size), bench.home()), []
    for home in homes:
        OURS.report(home)
        session = next(each for each in home.history.sessions if each.harness == "claude").path.stem
        lines = {f"`{line}`": line.format(session=session, claude=shlex.quote(str(claude))) for line in _COMMANDS}
        commands = bench.time({name: partial(_seconds, home, line) for name, line in lines.items()})
        columns.append(commands | json.loads(run([sys.executable, "-c", _OPEN_HOST, session], home.path).output))
        OURS.forget(home)  # its ledger has requests that the home's truth lacks
    rows = ([name, *(column[name] for column in columns)] for name in columns[0])
    bench.table("Features, as commands and in an open host", ["Work", *map(str, homes)], rows)


def _seconds(home: Home, line: str) -> float:
    return run([COMMAND, *shlex.split(line)], home.path).seconds


CASES = {"features": features}
