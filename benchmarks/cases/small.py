"""A report on a small history, where start-up is most of the time."""

import sys

from benchmarks.bench import Bench
from benchmarks.measure import run
from benchmarks.programs import OURS

_IMPORTS = "import click, importlib.metadata, msgspec, pluggy, sqlite3, xxhash" + ", stringzilla" * (
    sys.version_info < (3, 15)
)


def small(bench: Bench) -> None:
    home = bench.home(size=bench.small_size)
    times = bench.time(
        {
            "First report": lambda: OURS.first_report(home),
            "Repeat report": lambda: OURS.report(home),
            f"`{_IMPORTS}`": lambda: run([sys.executable, "-c", _IMPORTS], home.path).seconds,
        }
    )
    bench.table(f"A small history: {home}", ["Work", "Time"], times.items())
    *reports, (_, imports) = times.items()
    for work, seconds in reports:
        bench.goal(f"{work}, small", "importing its libraries", seconds / imports, 1.5)


CASES = {"small": small}
