"""The Python API: in a script of its own, and in a host that stays open."""

import sys
from functools import partial

from benchmarks.bench import Bench
from benchmarks.homes import Home
from benchmarks.measure import run
from benchmarks.programs import ours

_SCRIPT = """
import json
from agentcode_usage import Host

totals = Host().report().totals
counts = ("requests", "input", "output", "cache_read", "cache_write")
print(json.dumps({"totals": {count: getattr(totals, count) for count in counts}}))
"""
_OPEN_HOST = """
import sys, timeit
from agentcode_usage import Host

host = Host()
for _ in range(3):  # these look at every file
    host.history.scan()
print(timeit.timeit(sys.argv[1], setup=sys.argv[1], number=1, globals={"host": host}))
"""
_CALLS = ("host.report()", "host.report(by=['session'])", "host.sessions()")


def api(bench: Bench) -> None:
    script = ours("a script", sys.executable, "-c", _SCRIPT)
    for size in sorted({bench.small_size, bench.size}):
        home = bench.home(size=size)
        times = bench.time(
            {
                "A script's first `Host().report()`": partial(script.first_report, home),
                "The script again": partial(script.report, home),
                **{f"`{call}` in an open host": partial(_second_call, call, home) for call in _CALLS},
            }
        )
        bench.table(f"The Python API: {home}", ["Work", "Time"], times.items())


def _second_call(call: str, home: Home) -> float:
    return float(run([sys.executable, "-c", _OPEN_HOST, call], home.path).output)


CASES = {"api": api}
