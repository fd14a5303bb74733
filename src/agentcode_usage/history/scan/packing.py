"""Keeps the tasks of a long scan compressed until they are read, so that memory hardly grows with their number."""

import pickle
import zlib
from collections.abc import Iterable

from msgspec.structs import astuple

from agentcode_usage.history.scan.changes import Job
from agentcode_usage.history.scan.reading import Task
from agentcode_usage.history.sources.base import Source

PackedTask = tuple[list[Source], bytes]
"""The sources stay as they are, since all tasks share them and not every one can be pickled."""


def pack(tasks: Iterable[Task]) -> list[PackedTask]:
    return [
        ([job.source for job in task], zlib.compress(pickle.dumps([astuple(job)[1:] for job in task]), 1))
        for task in tasks
    ]


def unpack(task: PackedTask) -> Task:
    sources, jobs = task
    return [Job(source, *fields) for source, fields in zip(sources, pickle.loads(zlib.decompress(jobs)), strict=True)]
