"""Decides who reads the changed files: this process alone, or workers too."""

import os
import sys
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from pathlib import Path

from agentcode_usage.history.ledger.batch import Intake
from agentcode_usage.history.scan.reading import Delivery, Job, Parcel, prepare_for_long_read, read_parcel

PARCEL_BYTES = 4 << 20
MIN_PARCELS = 16  # so that the processes end at about the same time
MAX_WORKERS = 4  # more would only wait for the one process that writes

# With less to read, starting a worker costs more than it saves.
BYTES_PER_FORK = 12 << 20
BYTES_PER_SPAWN = 64 << 20


def read_all(
    jobs: list[Job], home: Path, is_installed: Callable[[str], bool], *, may_fork: bool
) -> Generator[Delivery | None]:
    """The deliveries of all `jobs`. None comes whenever this process has time for something else."""
    if _unread_bytes(jobs) > BYTES_PER_FORK:
        prepare_for_long_read()
        # A worker imports the plugin, which is harmless only for one that was installed to be imported.
        shared = [job for job in jobs if is_installed(job.harness)]
        parcels, forks = list(_parcels(shared)), may_fork and _has_one_thread()
        wanted = _unread_bytes(shared) // (BYTES_PER_FORK if forks else BYTES_PER_SPAWN)
        if (count := min(_spare_cores(), wanted, len(parcels) - 1, MAX_WORKERS)) > 0:
            from agentcode_usage.history.scan.parallel import read_in_parallel
            from agentcode_usage.history.scan.worker import Forked, Spawned

            yield from read_in_parallel(parcels, home, Forked if forks else Spawned, count)
            jobs = [job for job in jobs if not is_installed(job.harness)]
    intake = Intake(home)
    for parcel in _parcels(jobs):
        yield from read_parcel(parcel, intake)


def _parcels(jobs: list[Job]) -> Iterator[Parcel]:
    """The largest files first."""
    room = min(PARCEL_BYTES, _unread_bytes(jobs) // MIN_PARCELS)
    parcel: Parcel = []
    size = 0
    for job in sorted(jobs, key=lambda job: job.unread_bytes, reverse=True):
        parcel.append(job)
        size += job.unread_bytes
        if size >= room:
            yield parcel
            parcel, size = [], 0
    if parcel:
        yield parcel


def _unread_bytes(jobs: list[Job]) -> int:
    return sum(job.unread_bytes for job in jobs)


def _has_one_thread() -> bool:
    """Only Linux tells, libraries' own threads included. On macOS no fork is safe anyway."""
    with suppress(OSError):
        return len(os.listdir("/proc/self/task")) == 1
    return False


def _spare_cores() -> int:
    if getattr(sys, "frozen", False) or not os.path.basename(sys.executable or "").lower().startswith("python"):
        return 0  # an application that embeds Python would be started again instead
    return (len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1) - 1
