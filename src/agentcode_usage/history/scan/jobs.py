"""The files that a scan has to read."""

import marshal
import os
from collections.abc import Iterator

import msgspec
from msgspec import Struct
from msgspec.structs import astuple

from agentcode_usage.history.ledger.schema import identify
from agentcode_usage.history.sources.base import Bookmark, Source

PARCEL_BYTES = 4 << 20
MIN_PARCELS = 16  # so that processes end at about the same time


class Job(Struct, gc=False):
    """A file that is new or has changed."""

    source: Source
    harness: str
    path: str
    stamp: str
    size: int
    modified: int
    unread_bytes: int
    was_moved: bool = False
    bookmark: bytes = b""
    can_resume: bool = False
    is_correction: bool = False

    def continue_from(self, saved: bytes) -> None:
        bookmark = msgspec.msgpack.decode(saved, type=Bookmark)
        is_current = bookmark.version == self.source.version
        self.bookmark, self.is_correction = saved, bookmark.is_correcting or not is_current
        # A log that changed without growing was edited, maybe where no mark would show it.
        if is_current and (not self.source.only_grows or self.was_moved or self.size > bookmark.size):
            self.can_resume, self.unread_bytes = True, max(self.size - bookmark.offset, 1)


class Parcel:
    """What one process reads at a time. As objects, a long history's jobs would fill the memory of each process."""

    def __init__(self, jobs: list[Job]) -> None:
        self.unread_bytes = unread_bytes(jobs)
        self._sources = [job.source for job in jobs]
        self._packed = marshal.dumps([astuple(job)[1:] for job in jobs])

    def unpack(self) -> list[Job]:
        return [Job(source, *fields) for source, fields in zip(self._sources, marshal.loads(self._packed), strict=True)]


def in_parcels(jobs: list[Job]) -> Iterator[Parcel]:
    """The largest files first."""
    room = min(PARCEL_BYTES, unread_bytes(jobs) // MIN_PARCELS)
    gathered: list[Job] = []
    size = 0
    for job in sorted(jobs, key=lambda job: job.unread_bytes, reverse=True):
        gathered.append(job)
        size += job.unread_bytes
        if size >= room:
            yield Parcel(gathered)
            gathered, size = [], 0
    if gathered:
        yield Parcel(gathered)


def unread_bytes(jobs: list[Job] | list[Parcel]) -> int:
    return sum(job.unread_bytes for job in jobs)


def file_id(harness: str, path: str) -> int:
    return identify(harness, os.fsencode(path))
