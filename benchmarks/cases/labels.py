"""A report by each kind of label, against one by model. The ledger is filled directly, so no scan hides the work."""

import json
import shutil
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from random import Random
from types import SimpleNamespace

from click import ClickException

from agentcode_usage import Files, Host, Request, Session, hookimpl
from benchmarks import WORK
from benchmarks.bench import Bench
from benchmarks.measure import run
from benchmarks.programs import COMMAND

_PER_SESSION = 200
_MODELS = ("claude-opus-4-5", "claude-sonnet-4-5", "claude-haiku-4-5")
_ACCOUNTS = ("home", "work")
_KEYS = ("branch", "subagent", "skill", "effort", "entry", "pr", "channel", "account", "ticket")


def _sessions(count: int, path: Path) -> Iterator[Session]:
    """A year of sessions with 300 branches and 500 pull requests. Every fourth is a subagent of the one before."""
    random, account = Random(path.parent.name), path.parent.name
    for number in range(count):
        start = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(days=365 * number / count)
        session = Session(f"{account}-{number}", started_at=start)
        shared = {
            "branch": f"feature/{number * 300 // count}",
            "entry": "cli",
            "effort": random.choice(["low", "high"]),
        }
        if number % 4 == 3:
            session.parent, shared["subagent"] = f"{account}-{number - 1}", random.choice(["Explore", "reviewer"])
        else:
            session.channel = f"channel-{random.randrange(10)}"
            session.labels = {"pr": f"shop#{number * 500 // count}", "ticket": f"SHOP-{number * 200 // count}"}
        for n in range(_PER_SESSION):
            if n % 50 == 0:  # a new turn
                model, labels = random.choice(_MODELS), shared | {"skill": random.choice([None, None, "tidy", "ship"])}
            at = start + timedelta(seconds=20 * n)
            session.requests.append(Request((session.id, n), at, model, 10, 500, 1200 * n, 900, labels=labels))
        yield session


def _fill(home: Path, sessions: int) -> None:
    shutil.rmtree(home, ignore_errors=True)
    logs = [home / account / "log" for account in _ACCOUNTS]
    for log in logs:
        log.parent.mkdir(parents=True)
        log.touch()
    source = Files(places=logs, parse=partial(_sessions, sessions // len(logs)))
    plugin = SimpleNamespace(usage=hookimpl(lambda: source))
    with Host(home=home, plugins={"claude": plugin}, entry_points=False) as host:
        host.history.scan()
        config = host.environment.config_file
    config.parent.mkdir(parents=True, exist_ok=True)
    config.write_text("".join(f'[accounts.{name}]\nharness = "claude"\npath = "~/{name}"\n' for name in _ACCOUNTS))


def labels(bench: Bench) -> None:
    home, sessions = WORK / "homes" / "labels", max(1_000_000 * bench.size // 1024 // _PER_SESSION // 2, 4) * 2
    _fill(home, sessions)
    row_counts = {}

    def report(key: str) -> float:
        finished = run([COMMAND, "report", "--json", "--by", key], home)
        rows = json.loads(finished.output)["rows"]
        if sum(row["requests"] for row in rows) != sessions * _PER_SESSION or not any(row[key] for row in rows):
            raise ClickException(f"the report by {key} in {home} is wrong")
        row_counts[key] = len(rows)
        return finished.seconds

    report("model")  # this fills the cache of prices
    times = bench.time({key: partial(report, key) for key in ("model", *_KEYS)})
    rows = [[f"`report --by {key}`", f"{row_counts[key]:,}", seconds] for key, seconds in times.items()]
    bench.table(
        f"Labels: {sessions * _PER_SESSION:,} requests in {sessions:,} sessions", ["Query", "Rows", "Time"], rows
    )
    slowest = max(_KEYS, key=times.__getitem__)
    bench.goal(f"Slowest report by a label, {slowest}", "A report by model", times[slowest] / times["model"], 1.5)


CASES = {"labels": labels}
