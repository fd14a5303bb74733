"""First and repeated reports beside every peer, on each shape of history."""

import json
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from benchmarks.bench import Bench
from benchmarks.homes import Home
from benchmarks.measure import run
from benchmarks.peers import CCUSAGE
from benchmarks.programs import OURS, Program

_SHAPES = (
    *("claude-recorded", "codex-recorded", "small-files", "huge-files", "forks"),
    *("claude", "codex", "goose", "pi", "pi-durable"),
)
_FIRST_GOALS = {"mixed": 0.5, "claude-recorded": 0.7}
"""Shares of ccusage's time. On any other shape the goal is not to be behind."""


def first(bench: Bench, recipe: str = "mixed") -> None:
    home, work = bench.home(recipe), f"First report, {recipe}"
    _race(bench, home, work, Program.first_report, rivals=[CCUSAGE], at_most=_FIRST_GOALS.get(recipe, 1))


def tenfold(bench: Bench) -> None:
    home = bench.home(size=10 * bench.size)
    _race(bench, home, "First report, ten times the size", Program.first_report, rivals=[CCUSAGE], at_most=0.5)


def repeat(bench: Bench, recipe: str = "mixed") -> None:
    home = bench.home(recipe)
    for program in (OURS, *bench.peers):
        program.report(home)
    race = partial(_race, bench, home, rivals=bench.peers, at_most=0.15 if recipe == "mixed" else 0.25)
    race(f"Repeat report, {recipe}", Program.report)
    race(f"After an append, {recipe}", Program.report_after_append)


def shape(bench: Bench, recipe: str) -> None:
    first(bench, recipe)
    repeat(bench, recipe)


def floor(bench: Bench) -> None:
    """How much of ccusage's time is gone before Python has counted anything."""

    def bare(work: str, home: Home) -> float:
        return run([sys.executable, str(Path(__file__).parents[1] / "floor.py"), work], home.path).seconds

    for recipe in ("mixed", "codex", "small-files"):
        home = bench.home(recipe)
        times = bench.time(
            {
                "Finding the usage lines": partial(bare, "find", home),
                "Also decoding and storing their counts": partial(bare, "store", home),
                **{program.name: partial(program.first_report, home) for program in (OURS, CCUSAGE)},
            }
        )
        bench.table(f"The floor, {recipe}: {home}", ["Work", "Time"], times.items())


def serial(bench: Bench) -> None:
    """The part of a first report that more cores cannot shorten."""
    home = bench.home()

    def share() -> float:
        OURS.forget(home)
        script = Path(__file__).parents[1] / "serial.py"
        output = run([sys.executable, "-P", script, "report", "--json"], home.path).output
        whole, shared = json.loads(output.splitlines()[-1])
        return 1 - shared / whole

    bench.goal("First report's CPU time outside reading", "all of it", bench.time({"share": share})["share"], 0.15)


def _race(
    bench: Bench,
    home: Home,
    work: str,
    report: Callable[[Program, Home], float],
    *,
    rivals: Sequence[Program],
    at_most: float,
) -> None:
    """Time everyone. The goal is set against the fastest rival, and one that counts right goes before any other."""
    times = bench.time({program.name: partial(report, program, home) for program in (OURS, *bench.peers)})
    rows = [[name, home.verdict(name), seconds, f"{times[OURS.name] / seconds:.2f}"] for name, seconds in times.items()]
    bench.table(f"{work}: {home}", ["Program", "Totals", "Time", "Ours ÷ theirs"], rows)
    rival = min((rival.name for rival in rivals), key=lambda name: (name in home.miscounts, times[name]))
    bench.goal(work, home.label(rival), times[OURS.name] / times[rival], at_most)


CASES = {
    "first": first,
    "first-tenfold": tenfold,
    "repeat": repeat,
    "floor": floor,
    "serial": serial,
    **{recipe: partial(shape, recipe=recipe) for recipe in _SHAPES},
}
