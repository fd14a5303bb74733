"""Decides how many processes read a scan's files, and of which kind."""

import os
import signal
import sys
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, suppress

from agentcode_usage.history.ledger.batch import BatchBuilder
from agentcode_usage.history.scan.changes import Job
from agentcode_usage.history.scan.reading import Chunk, keep_freed_memory, read_task, split_into_tasks

# A worker takes about as long to start as this takes to read.
BYTES_PER_FORK = 8 << 20
BYTES_PER_SPAWN = 64 << 20
MAX_WORKERS = 15  # each takes memory, and more would only wait for the one process that merges


def read_jobs(
    jobs: list[Job], new_builder: Callable[[], BatchBuilder], is_installed: Callable[[str], bool], *, may_fork: bool
) -> Generator[Chunk]:
    """Read all `jobs`. Those that are shared with workers are taken out of the list, to free their memory."""
    # A worker may import the plugin, which is harmless only for one that was installed to be imported.
    installed = set(filter(is_installed, {job.harness for job in jobs}))
    if (size := sum(job.unread_bytes for job in jobs if job.harness in installed)) >= BYTES_PER_FORK:
        keep_freed_memory()
        forks = may_fork and _can_fork()
        if count := min(_spare_cores(), MAX_WORKERS, size // (BYTES_PER_FORK if forks else BYTES_PER_SPAWN)):
            yield from _read_in_parallel(jobs, installed, new_builder, count, forks=forks)
    builder = new_builder()
    for task in split_into_tasks(jobs):
        yield from read_task(task, builder)


def _read_in_parallel(
    jobs: list[Job], harnesses: set[str], new_builder: Callable[[], BatchBuilder], count: int, *, forks: bool
) -> Iterator[Chunk]:
    """Read the jobs of these harnesses, and leave in `jobs` what remains to be read."""
    from agentcode_usage.history.scan.database_parts import SplitDatabases
    from agentcode_usage.history.scan.packing import pack
    from agentcode_usage.history.scan.processes import Forked, Spawned
    from agentcode_usage.history.scan.workers import read_with_workers

    databases = SplitDatabases()
    tasks = pack(split_into_tasks([part for job in jobs if job.harness in harnesses for part in databases.split(job)]))
    if len(tasks) < 2:
        return
    jobs[:] = [job for job in jobs if job.harness not in harnesses]
    kind = Forked if forks else Spawned
    with closing(read_with_workers(tasks, new_builder, kind, min(count, len(tasks) - 1))) as chunks:
        for chunk in chunks:
            databases.take_results(chunk.batch)
            yield chunk
    jobs += databases.remaining_jobs()


def _can_fork() -> bool:
    """A fork is safe only in a process with one thread, and only Linux shows the threads that libraries started."""
    with suppress(OSError):
        if sys.platform == "linux" and signal.getsignal(signal.SIGCHLD) == signal.SIG_DFL:  # nothing else waits for it
            return len(os.listdir("/proc/self/task")) == 1
    return False


def _spare_cores() -> int:
    if getattr(sys, "frozen", False) or not os.path.basename(sys.executable or "").lower().startswith("python"):
        return 0  # an application that embeds Python would be started again instead of a worker
    return (len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1) - 1
