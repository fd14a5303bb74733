"""Each grouping of very many requests that were already read."""

from functools import partial

from benchmarks.bench import Bench
from benchmarks.peers import AGENTSVIEW, AGENTSVIEW_QUERY
from benchmarks.programs import COMMAND, OURS, ours

_KEYS = ("day", "week", "month", "harness", "model", "project", "agent", "session", "day,model")


def groupings(bench: Bench) -> None:
    home = bench.home("many-requests")
    for program in (OURS, AGENTSVIEW):
        program.report(home)
    reports = [ours(f"`report --by {key}`", COMMAND, "report", "--json", "--by", key) for key in _KEYS]
    times = bench.time({program.name: partial(program.report, home) for program in (*reports, AGENTSVIEW_QUERY)})
    rows = [[name, home.verdict(name), seconds] for name, seconds in times.items()]
    bench.table(f"Groupings: {home}", ["Query", "Totals", "Time"], rows)
    query = times.pop(AGENTSVIEW_QUERY.name)
    slowest = max(times, key=times.__getitem__)
    bench.goal(f"Slowest grouping, {slowest}", home.label(AGENTSVIEW_QUERY.name), times[slowest] / query, 0.5)


CASES = {"groupings": groupings}
