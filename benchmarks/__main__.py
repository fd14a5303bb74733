"""The benchmark's command line."""

import os
import platform
import subprocess

import click

from benchmarks import peers
from benchmarks.bench import Bench
from benchmarks.cases import CASES, OPT_IN
from benchmarks.measure import PATIENCE


@click.command(epilog=f"Cases: {', '.join(CASES)}. Run only when named: {', '.join(OPT_IN)}.")
@click.argument("cases", nargs=-1, type=click.Choice(list(CASES)), metavar="[CASE]...")
@click.option("--size", type=click.IntRange(1), default=1024, show_default=True, help="MiB of history.")
@click.option("--runs", type=click.IntRange(1), default=5, show_default=True, help="Runs behind each median.")
@click.option("--quick", is_flag=True, help="Race without agentsview, whose first read of 1 GiB takes over a minute.")
@click.option("--install-only", is_flag=True, help="Install the peers and stop. Nothing else needs a network.")
def main(cases: tuple[str, ...], size: int, runs: int, quick: bool, install_only: bool) -> None:
    """Measure agentcode-usage beside its peers on generated histories, and print Markdown."""
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        raise click.ClickException("the benchmark runs on x86-64 Linux only")
    try:
        peers.install()
    except (OSError, subprocess.CalledProcessError) as error:
        raise click.ClickException(f"the peers could not be installed, which takes npm and pip: {error}") from None
    if install_only:
        return

    click.echo(
        f"{len(os.sched_getaffinity(0))} cores, Python {platform.python_version()}, warm page cache. "
        f"Times are wall times of whole processes: medians of {runs} runs, or of as many as start within {PATIENCE} s. "
        "Every report's totals are compared with the truth.\n"
    )
    bench = Bench(size, runs, [peer for peer in peers.PEERS if not (quick and peer is peers.AGENTSVIEW)])
    for name in cases or [name for name in CASES if name not in OPT_IN]:
        CASES[name](bench)
    if bench.goals:
        bench.table("Goals", ["Work", "Against", "Ratio", "At most", "Goal"], bench.goals)


main()
