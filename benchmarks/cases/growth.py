"""The same append to a large store and to a small one: time should follow what is new, not the store."""

from functools import partial

from benchmarks.bench import Bench
from benchmarks.homes import APPENDED_REQUESTS
from benchmarks.programs import COMMAND, ours

# One row whatever the store's size, so that only reading differs.
_REPORT = ours("agentcode-usage", COMMAND, "report", "--json", "--by", "harness")


def growth(bench: Bench, recipe: str) -> None:
    homes = {"Small": bench.home(recipe, size=1), "Large": bench.home(recipe)}
    times = bench.time({name: partial(_REPORT.report_after_append, home) for name, home in homes.items()})
    rows = [[f"{name}: {home}", times[name]] for name, home in homes.items()]
    bench.table(f"A report after {APPENDED_REQUESTS} more requests, {recipe}", ["Store", "Time"], rows)
    bench.goal(f"Append to a large {recipe}", "the same to a small one", times["Large"] / times["Small"], 1.25)


CASES = {
    f"append-{recipe}": partial(growth, recipe=recipe) for recipe in ("claude-log", "codex-log", "goose", "pi-durable")
}
