"""Seeded races on limits. A seed fixes the plan, not the interleaving.

Uses: no call runs past a limit, and no use is lost or lands on another grant. Each run makes 50 to 200 concurrent calls
on a new three-level tree, over threads, tasks (some cancelled) or processes (some killed), while 20 to 80% of the
decision records fail. With `--postgres` the store is a throw-away server, which in one run of ten crashes and restarts
under the processes.

Budgets: turns that stay within their reservations exceed no budget, and a killed process's reservations lapse.
These runs use SQLite and then a throw-away PostgreSQL server, or with `--postgres` only the server.

    python -m benchmarks.stress [--runs 10000] [--budget-runs 100] [--seed 0] [--postgres]
"""

import argparse
import asyncio
import os
import random
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from pathlib import Path

from agentcode_usage import Domain, Host, ToolContext, hookimpl
from benchmarks import reservations
from benchmarks.postgres import PROGRAMS, Postgres
from benchmarks.processes import race_processes

THREADS = 16


class Rig:
    """A host whose sink fails on purpose. Its journal, a file, survives the death of the process."""

    def __init__(self, home, store, seed, failing):
        self.random = random.Random(seed)
        self.store = store
        self.failing = failing
        self.journal = os.open(home / "journal", os.O_WRONLY | os.O_APPEND | os.O_CREAT)
        self.host = Host(home=home, store=store, plugins={"rig": self}, entry_points=False, audit_sink=self)
        self.access = self.host.access
        self.access.gate.on_error = lambda *_: None

    def note(self, what, agent):
        os.write(self.journal, f"{what} {agent}\n".encode())

    def record(self, event):
        if event.fail_closed:
            self.note("outage", event.agent)
        if event.event in ("allowed", "refused") and self.random.random() < self.failing:
            raise OSError("the sink is down")
        if event.event == "allowed":
            self.note("recorded", event.agent)

    @hookimpl
    def mcp_domains(self):
        def work(context: ToolContext) -> None:
            self.note("entered", context.agent.name)

        async def async_work(context: ToolContext) -> None:
            work(context)
            await asyncio.sleep(0)

        return Domain(id="work", title="Work", tools=[work, async_work])

    def over_threads(self, callers):
        with ThreadPoolExecutor(THREADS) as pool:
            results = list(pool.map(lambda caller: self.access.call(caller, "work"), callers))
        unexpected = {result.refusal for result in results} - {
            None,
            "audit_unavailable",
            "grant_exhausted",
            "usage_store_unavailable",
            "delegation_chain_unverified",
        }
        assert not unexpected, unexpected

    async def over_tasks(self, callers):
        before = set(threading.enumerate())
        tools = self.random.choices(["work", "async_work"], k=len(callers))
        tasks = [asyncio.create_task(self.access.acall(*call)) for call in zip(callers, tools, strict=True)]
        for task in self.random.sample(tasks, len(tasks) // 4):
            asyncio.get_running_loop().call_later(self.random.uniform(0, 0.01), task.cancel)
        await asyncio.wait(tasks)
        assert all(task.cancelled() or task.result() for task in tasks)
        for thread in set(threading.enumerate()) - before:  # those of cancelled calls finish on their own
            thread.join()

    def close(self):
        self.host.close()
        os.close(self.journal)


def in_child(home, store, seed, failing, callers, start):
    rig = Rig(home, store, seed, failing)
    rig.access.tools(callers[0])
    start.wait()
    rig.over_threads(callers)


def over_processes(rig, home, callers, kill=False, meanwhile=None):
    def wait():
        if kill:
            time.sleep(rig.random.uniform(0.002, 0.03))
        if meanwhile:
            meanwhile()

    halves = [(home, rig.store, rig.random.random(), rig.failing, callers[half::2]) for half in (0, 1)]
    race_processes(in_child, halves, wait, kill_first=kill)


def across_a_restart(rig, home, callers, server):
    """The server crashes as soon as a call has been decided. Once it is back, the same calls are made again."""

    def restart():
        deadline = time.monotonic() + 1
        while not (home / "journal").stat().st_size and time.monotonic() < deadline:
            time.sleep(0.001)
        server.stop(crash=True)
        rig.over_threads(callers[:1])
        server.start()

    over_processes(rig, home, callers, meanwhile=restart)
    rig.over_threads(callers)


def plant_tree(rig, seed):
    """A root, two children, four grandchildren and a bystander. Returns each name's line of ancestors."""
    lines = {}
    for path in ["r", "r0", "r1", "r00", "r01", "r10", "r11", "x"]:
        name, parent = f"{seed}{path}", f"{seed}{path[:-1]}" if path[:-1] else None
        limit = rig.random.randint(1, 40) if parent is None or rig.random.random() < 0.7 else None
        caller = rig.access.agents.add(name, harness="any", parent=parent, domains=["work"], max_uses=limit).caller
        lines[name] = (caller, [name, *(lines[parent][1] if parent else [])])
    return lines


def run(home, seed, server=None):
    with suppress(FileNotFoundError):
        (home / "journal").unlink()
    rig = Rig(home, server and server.address, seed, failing=random.Random(seed).uniform(0.2, 0.8))
    lines = plant_tree(rig, seed)
    callers = rig.random.choices([caller for caller, _ in lines.values()][:-1], k=rig.random.randint(50, 200))
    way = {8: "processes", 9: "killed"}.get(seed % 10, "tasks" if seed % 2 else "threads")
    if server and seed % 10 == 7:
        way = "restarted"
        across_a_restart(rig, home, callers, server)
    elif way == "threads":
        rig.over_threads(callers)
    elif way == "tasks":
        asyncio.run(rig.over_tasks(callers))
    else:
        over_processes(rig, home, callers, kill=way == "killed")

    seen = Counter()
    for line in (home / "journal").read_text().splitlines():
        what, name = line.split()
        seen.update((what, above) for above in lines[name][1])
    outages = seen["outage", f"{seed}r"]
    assert way == "restarted" or not outages, f"seed {seed} over {way}: the store failed {outages} calls"
    for name, (caller, _) in lines.items():
        agent = rig.access.agents.get(name)
        if agent.max_uses is not None:
            entered, recorded = seen["entered", name], seen["recorded", name]
            # Only a killed process or server may strand uses, one for each thread it cut off; the bystander never pays.
            stranded = 0 if name.endswith("x") else {"killed": THREADS, "restarted": 2 * THREADS}.get(way, 0)
            state = f"seed {seed} over {way}: {caller.name} entered {entered}, recorded {recorded}, {agent}"
            assert entered <= recorded <= agent.uses <= min(agent.max_uses, recorded + stranded), state
            assert entered == recorded or way in ("tasks", "killed"), state
    rig.close()
    return Counter({way: 1, "calls": len(callers), "entered": seen["entered", f"{seed}r"], "outages": outages})


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--runs", type=int, default=10_000, help="how many races on uses")
    parser.add_argument("--budget-runs", type=int, default=100, help="how many races on budgets, for each store")
    parser.add_argument("--seed", type=int, default=0, help="the first run's seed")
    parser.add_argument("--postgres", action="store_true")
    options = parser.parse_args()

    def race(what, run, runs, server, finish=None):
        totals, started = Counter(), time.monotonic()
        with tempfile.TemporaryDirectory() as home:
            for seed in range(options.seed, options.seed + runs):
                totals += run(Path(home), seed, server)
            if finish:
                finish(Path(home), server)
        where = f"{what} on {'PostgreSQL' if server else 'SQLite'}"
        print(f"{where}: {runs} runs held in {time.monotonic() - started:.1f} s: {dict(totals)}", flush=True)

    with Postgres() if options.postgres else nullcontext() as server:
        race("Uses", run, options.runs, server)
    if options.budget_runs and not options.postgres:
        race("Budgets", reservations.run, options.budget_runs, None, reservations.wait_for_lapse)
    if options.budget_runs and not PROGRAMS:
        raise SystemExit("Budgets were not raced on PostgreSQL: install its server programs.")
    if options.budget_runs:
        with Postgres() as server:
            race("Budgets", reservations.run, options.budget_runs, server, reservations.wait_for_lapse)


if __name__ == "__main__":
    main()
