"""Peak memory of a first report, all of a program's processes together."""

from functools import partial

from benchmarks.bench import Bench
from benchmarks.homes import Home
from benchmarks.measure import Memory, peak_memory
from benchmarks.peers import TOKSCALE
from benchmarks.programs import OURS, Program


def memory(bench: Bench) -> None:
    home = bench.home()
    peaks = {program.name: _peak(program, home) for program in (OURS, *bench.peers)}
    rows = [[name, home.verdict(name), *_cells(peak)] for name, peak in peaks.items()]
    bench.table(f"Peak memory, sampled: {home}", ["Program", "Totals", "PSS", "RSS"], rows)
    bench.goal("Peak PSS", home.label(TOKSCALE.name), peaks[OURS.name].pss / peaks[TOKSCALE.name].pss, 1)


def tenfold(bench: Bench) -> None:
    homes = (bench.home(size=bench.size * factor) for factor in (1, 10))
    peaks = {str(home): _peak(OURS, home) for home in homes}
    rows = [[home, *_cells(peak)] for home, peak in peaks.items()]
    bench.table("Our peak memory as history grows, sampled", ["History", "PSS", "RSS"], rows)
    usual, large = peaks.values()
    bench.goal("Peak PSS on ten times the history", "our own on the usual one", large.pss / usual.pss, 1.15)


def _peak(program: Program, home: Home) -> Memory:
    return peak_memory(partial(program.first_report, home))


def _cells(peak: Memory) -> list[str]:
    return [f"{megabytes:,.0f} MB" for megabytes in peak]


CASES = {"memory": memory, "memory-tenfold": tenfold}
