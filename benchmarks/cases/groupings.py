"""Each grouping of very many requests that were already read."""

from functools import partial

from benchmarks.bench import Bench
from benchmarks.peers import AGENTSVIEW, AGENTSVIEW_QUERY
from benchmarks.programs import COMMAND, OURS, ours

_KEYS = ("day", "week", "month", "harness", "model", "project", "agent", "session", "day,model")


def groupings(bench: Bench) -> None:
    home = bench.home("many-requests")
    OURS.report(home)
    reports = [ours(f"`report --by {key}`", COMMAND, "report", "--json", "--by", key) for key in _KEYS]
    if AGENTSVIEW in bench.peers:
        AGENTSVIEW.report(home)
        reports.append(AGENTSVIEW_QUERY)
    times = bench.time({program.name: partial(program.report, home) for program in reports})
    rows = [[name, home.verdict(name), seconds] for name, seconds in times.items()]
    bench.table(f"Groupings: {home}", ["Query", "Totals", "Time"], rows)
    if query := times.pop(AGENTSVIEW_QUERY.name, None):
        slowest = max(times, key=times.__getitem__)
        bench.goal(f"Slowest grouping, {slowest}", home.label(AGENTSVIEW_QUERY.name), times[slowest] / query, 0.5)


CASES = {"groupings": groupings}
