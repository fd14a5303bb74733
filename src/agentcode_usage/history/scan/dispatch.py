"""Decides who reads the changed files: this process alone, or workers too."""

import os
import sys
from collections.abc import Callable, Generator
from contextlib import suppress
from pathlib import Path

from agentcode_usage.history.ledger.batch import Intake
from agentcode_usage.history.scan.jobs import Job, in_parcels, unread_bytes
from agentcode_usage.history.scan.reading import Delivery, prepare_for_long_read, read_parcel

MAX_WORKERS = 4  # more would only wait for the one process that writes

# With less to read, starting a worker costs more than it saves.
BYTES_PER_FORK = 12 << 20
BYTES_PER_SPAWN = 64 << 20


def read_all(
    jobs: list[Job], home: Path, is_installed: Callable[[str], bool], *, may_fork: bool
) -> Generator[Delivery | None]:
    """The deliveries of all `jobs`, which it empties. None comes whenever this process has time for something else."""
    # A worker imports the plugin, which is harmless only for one that was installed to be imported.
    shared = list(in_parcels([job for job in jobs if is_installed(job.harness)]))
    own = list(in_parcels([job for job in jobs if not is_installed(job.harness)]))
    jobs.clear()
    if unread_bytes(shared + own) > BYTES_PER_FORK:
        prepare_for_long_read()
        forks = may_fork and _has_one_thread()
        wanted = unread_bytes(shared) // (BYTES_PER_FORK if forks else BYTES_PER_SPAWN)
        if (count := min(_spare_cores(), wanted, len(shared) - 1, MAX_WORKERS)) > 0:
            from agentcode_usage.history.scan.parallel import read_in_parallel
            from agentcode_usage.history.scan.worker import Forked, Spawned

            yield from read_in_parallel(shared, home, Forked if forks else Spawned, count)
            shared = []
    intake = Intake(home)
    for parcel in shared + own:
        yield from read_parcel(parcel, intake)


def _has_one_thread() -> bool:
    """Only Linux tells, libraries' own threads included. On macOS no fork is safe anyway."""
    with suppress(OSError):
        return len(os.listdir("/proc/self/task")) == 1
    return False


def _spare_cores() -> int:
    if getattr(sys, "frozen", False) or not os.path.basename(sys.executable or "").lower().startswith("python"):
        return 0  # an application that embeds Python would be started again instead
    return (len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1) - 1
