"""An admission after many finished tasks and after few, on the same logs: its time should follow neither."""

import shutil
import sys
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from click import ClickException

from agentcode_usage import Host, from_ms
from agentcode_usage.demo.histories import ClaudeSession, Plan
from benchmarks import WORK
from benchmarks.bench import Bench
from benchmarks.measure import environment, run
from benchmarks.programs import COMMAND

FEW, MANY = 20, 2000
_REQUESTS = 3
_START_MS = int(datetime(2026, 6, 1, tzinfo=UTC).timestamp() * 1000)
_TASK_MS = 30 * 60_000

# Prints the median time of a whole turn, after a first one that opens the stores.
_OPEN_HOST = """
import sys, time
from statistics import median
from agentcode_usage import Host, Request

host, records = Host(), sys.argv[1] == "records"
caller = host.access.agents.get("worker").caller
seconds = []
for _ in range(11):
    started = time.perf_counter()
    with host.access.gate.enter(caller, "turn", reserve_usd=1 if records else None) as turn:
        if records:
            turn.record(Request(str(time.time_ns()), host.environment.now(), "claude-sonnet-4-6", 1000, 100))
    seconds.append(time.perf_counter() - started)
print(median(seconds[1:]))
"""


def _home(tasks: int, *, under_lead: bool) -> Path:
    """All homes have the same sessions in one directory. Each of the last `tasks` was the work of an agent."""
    home = WORK / "homes" / f"admission-{tasks}-{'lead' if under_lead else 'unrelated'}"
    shutil.rmtree(home, ignore_errors=True)
    now = from_ms(_START_MS)
    with Host(home=home, env=environment(home), clock=lambda: now) as host:
        agents = host.access.agents
        agents.add("lead", harness="claude", budget_usd=1_000_000, in_process=True)
        for number in range(MANY):
            began = _START_MS + number * _TASK_MS
            session = ClaudeSession(home, Plan(), seed=number, start=began + 1000)
            session.append(_REQUESTS)
            if number >= MANY - tasks:
                now = from_ms(began)
                options = {"parent": "lead" if under_lead else None, "directory": Plan().project, "budget_usd": 5}
                agents.add(f"task-{number}", harness="claude", **options)
                now = from_ms(began + _TASK_MS - 1000)
                agents.revoke(f"task-{number}")
        now = from_ms(_START_MS + MANY * _TASK_MS)
        agents.add("worker", harness="claude", parent="lead", directory=Plan().project, budget_usd=1000)
        charged = sum(account.own.requests for account in host.spending())
        if charged != tasks * _REQUESTS:
            raise ClickException(f"{tasks} tasks were charged {charged} requests in {home}")
    return home


def _in_open_host(work: str, home: Path) -> float:
    return float(run([sys.executable, "-c", _OPEN_HOST, work], home).output)


def _guard(home: Path) -> float:
    return run([COMMAND, "guard", "--agent", "worker"], home).seconds


_WORK = {
    "A turn in an open host": partial(_in_open_host, "nothing"),
    "A turn that reserves and records": partial(_in_open_host, "records"),
    "`guard --agent`": _guard,
}


def admission(bench: Bench) -> None:
    rows = []
    for kind, under_lead in (("unrelated", False), ("under the same lead", True)):
        homes = {str(tasks): _home(tasks, under_lead=under_lead) for tasks in (FEW, MANY)}
        for work, measure in _WORK.items():
            few, many = bench.time({tasks: partial(measure, home) for tasks, home in homes.items()}).values()
            rows.append([work, kind, few, many])
            bench.goal(f"{work}, after {MANY:,} tasks {kind}", f"the same after {FEW}", many / few, 2)
    title = f"An admission beside {MANY:,} sessions in one directory"
    bench.table(title, ["Work", "Finished tasks", f"After {FEW}", f"After {MANY:,}"], rows)


CASES = {"admission": admission}
