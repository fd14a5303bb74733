"""Twenty machines, each a process with a home of its own, and one PostgreSQL server with its default settings."""

import json
import multiprocessing
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from random import Random
from threading import Barrier

from click import ClickException

from agentcode_usage import Environment, Host, Request, Session
from agentcode_usage.base.sqlite import SqliteDatabase
from agentcode_usage.history.ledger.batch import BATCH_SIZE, BatchBuilder
from agentcode_usage.history.ledger.merge import merge
from agentcode_usage.history.ledger.schema import LEDGER
from benchmarks.bench import Bench
from benchmarks.measure import run
from benchmarks.postgres import Postgres
from benchmarks.programs import COMMAND

MACHINES = 20
SESSION_REQUESTS = 200
PAUSE = timedelta(seconds=20)
MODELS = ["claude-sonnet-4-5"] * 9 + ["claude-haiku-4-5"]
GATE_SECONDS = 3


def fleet(bench: Bench, requests: int | None = None) -> None:
    sessions = max((requests or bench.size * 1000) // MACHINES // SESSION_REQUESTS, 1)
    total = MACHINES * sessions * SESSION_REQUESTS
    context = multiprocessing.get_context("fork")
    with (
        tempfile.TemporaryDirectory() as folder,
        Postgres() as server,
        context.Manager() as manager,
        ProcessPoolExecutor(MACHINES, context) as pool,
    ):
        homes = [Path(folder, f"machine-{number}") for number in range(MACHINES)]

        def at_once(work: Callable[..., float], *arguments: object, machines: int = MACHINES) -> list[float]:
            start = manager.Barrier(machines)
            jobs = [pool.submit(work, home, start, *arguments) for home in homes[:machines]]
            return [job.result() for job in jobs]

        list(pool.map(partial(_spend, sessions=range(sessions)), homes))
        for home in homes:
            config = Environment(home, {}).config_file
            config.parent.mkdir(parents=True)
            config.write_text(f'store = "{server.address}"\nmachine = "{home.name}"\n')
        times = {f"{MACHINES} machines join at once": max(at_once(_contribute))}
        list(pool.map(partial(_spend, sessions=range(sessions, sessions + 1)), homes))
        times[f"Each adds {SESSION_REQUESTS} requests at once"] = max(at_once(_contribute))
        total += MACHINES * SESSION_REQUESTS

        server.run("VACUUM ANALYZE")  # which the server would otherwise do in mid-measurement
        keys = ("day", "machine", "day,model", "project")
        times |= bench.time({f"`report --since 30d --by {by}`": partial(_report, homes[0], by, total) for by in keys})
        ((rows,),) = server.run("SELECT COUNT(*) FROM rollup")
        bench.table(f"A fleet: {total:,} requests in 30 days, {rows:,} rollup rows", ["Work", "Time"], times.items())
        bench.goal(f"30-day report on {total:,} requests", "one second", times["`report --since 30d --by day`"], 1)

        with Host(home=homes[0], entry_points=False) as host:
            host.access.agents.add("parent", harness="any", max_uses=10**9)
            token = host.access.agents.add("child", harness="any", parent="parent", expires=timedelta(1)).token
        rates = [[str(count), f"{sum(at_once(_decide, token, machines=count)):,.0f}"] for count in (1, 4, MACHINES)]
        bench.table("The gate in a fleet, on one shared limit, with audit", ["Machines", "Decisions a second"], rates)


def _spend(home: Path, sessions: range) -> None:
    """Fill a machine's own ledger, as scans would have."""
    random, intake, now = Random(f"{home.name} {sessions}"), BatchBuilder(home), datetime.now(UTC)
    ledger = SqliteDatabase(Environment(home, {}).data_folder / "ledger.db", LEDGER)
    for number in sessions:
        id, began = f"{home.name} {number}", now - timedelta(days=random.uniform(0.1, 29.9))
        requests = [
            Request(f"{id} {n}", began + n * PAUSE, random.choice(MODELS), 10, random.randrange(999), 30_000 + 300 * n)
            for n in range(SESSION_REQUESTS)
        ]
        intake.add("claude", Session(id, requests, f"Task {number}", project=f"/srv/{number % 30}", started_at=began))
        if len(intake.batch) >= BATCH_SIZE or number == sessions[-1]:
            with ledger.write() as db:
                merge(db, intake.take())
    ledger.close()


def _contribute(home: Path, start: Barrier) -> float:
    with Host(home=home, entry_points=False) as host:
        history = host.history
        start.wait()
        started = time.perf_counter()
        history.scan()
        return time.perf_counter() - started


def _report(home: Path, by: str, total: int) -> float:
    done = run([COMMAND, "report", "--json", "--since", "30d", "--by", by], home)
    report = json.loads(done.output)
    if report["totals"]["requests"] != total:
        raise ClickException(f"the fleet has {report['totals']['requests']:,} of {total:,} requests; {report['gaps']}")
    return done.seconds


def _decide(home: Path, start: Barrier, token: str) -> float:
    with Host(home=home, entry_points=False) as host:
        caller, decisions = host.access.authenticate(token), 0
        start.wait()
        started = time.perf_counter()
        while (seconds := time.perf_counter() - started) < GATE_SECONDS:
            with host.access.gate.enter(caller, "turn"):
                decisions += 1
        return decisions / seconds


CASES = {"fleet": fleet, "fleet-10m": partial(fleet, requests=10_000_000)}
