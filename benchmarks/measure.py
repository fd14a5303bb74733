"""Running a command in a generated home, and measuring it."""

import os
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from statistics import median
from typing import NamedTuple

from click import ClickException

PATIENCE = 15
"""Seconds of measuring after which a slow contender is not run again."""

_ENVIRONMENT = {
    "TZ": "UTC",
    "DO_NOT_TRACK": "1",
    "TOKSCALE_PRICING_CACHE_ONLY": "1",
    "AGENTSVIEW_TELEMETRY_ENABLED": "0",
    "AGENTSVIEW_DISABLE_UPDATE_CHECK": "1",
    "AGENTSVIEW_NO_DAEMON": "1",
}


class Finished(NamedTuple):
    seconds: float
    output: bytes


class Memory(NamedTuple):
    """Megabytes, summed over processes. PSS divides a shared page among its users; RSS counts it for each."""

    pss: float
    rss: float


def environment(home: Path) -> dict[str, str]:
    return {"HOME": str(home), **_ENVIRONMENT}


def run(command: Sequence[str | Path], home: Path, stdin: bytes = b"") -> Finished:
    started = time.perf_counter()
    done = subprocess.run(command, cwd=home, env=environment(home), input=stdin, capture_output=True)
    seconds = time.perf_counter() - started
    if done.returncode:
        said = (done.stderr or done.stdout).decode(errors="replace")
        raise ClickException(f"`{' '.join(map(str, command))}` ended with status {done.returncode}: {said}")
    return Finished(seconds, done.stdout)


def medians(contenders: Mapping[str, Callable[[], float]], runs: int) -> dict[str, float]:
    """Each contender gives the seconds that it took. They take turns, so a busy moment slows all of them."""
    samples: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(runs):
        for name, contender in contenders.items():
            if sum(samples[name]) < PATIENCE:
                samples[name].append(contender())
    return {name: median(seconds) for name, seconds in samples.items()}


def peak_memory(work: Callable[[], object]) -> Memory:
    """The most that all the processes started by `work` held at once. Sampling slows them, so time them apart."""
    peak = Memory(0, 0)
    with ThreadPoolExecutor() as pool:
        working = pool.submit(work)
        while not working.done():
            with suppress(FileNotFoundError, ProcessLookupError):  # a process ended in mid-sample
                peak = Memory(*map(max, peak, _memory(_descendants(os.getpid()))))
            time.sleep(0.002)
        working.result()
    return peak


def _descendants(pid: int) -> list[int]:
    tasks = Path(f"/proc/{pid}/task").iterdir()
    children = [int(child) for task in tasks for child in (task / "children").read_text().split()]
    return children + [descendant for child in children for descendant in _descendants(child)]


def _memory(pids: list[int]) -> Memory:
    # Until it starts its program, a new child still shows the benchmark's own memory.
    ours = Path("/proc/self/cmdline").read_bytes()
    folders = [Path(f"/proc/{pid}") for pid in pids if Path(f"/proc/{pid}/cmdline").read_bytes() not in (ours, b"")]
    lines = [line.split() for folder in folders for line in (folder / "smaps_rollup").read_text().splitlines()]
    return Memory(*(sum(int(line[1]) for line in lines if line[0] == key) * 1024 / 1e6 for key in ("Pss:", "Rss:")))
