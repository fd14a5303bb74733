"""Reads files into batches. It runs alike in the scanning process and in its workers."""

import os
from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest

import msgspec
from msgspec import Struct

from agentcode_usage.base.errors import describe
from agentcode_usage.history.ledger.batch import Batch, Correction, FileState, Intake
from agentcode_usage.history.ledger.schema import StoredGap, identify
from agentcode_usage.history.ledger.tables import parts
from agentcode_usage.history.records import Session
from agentcode_usage.history.scan.jobs import Job, Parcel, file_id
from agentcode_usage.history.sources.base import PAUSE, Bookmark

DELIVERY_RECORDS = 2000
DELIVERY_BYTES = 32 << 20
FILES_ABREAST = 16
MAX_NOTES = 5


class Delivery(Struct, array_like=True):
    batch: Batch
    bytes_read: int
    is_last: bool


def prepare_for_long_read() -> None:
    """Once it has freed a block this large, glibc stops returning each chunk's memory only to fault it in again."""
    bytes(8 << 20)


def read_parcel(parcel: Parcel, intake: Intake) -> Iterator[Delivery]:
    """Read some files, in deliveries of bounded size. The last one says so."""
    undelivered = 0
    for group in _groups(parcel.unpack()):
        readers = [_FileReader(job, intake).steps() for job in group]
        for bytes_read in zip_longest(*readers, fillvalue=0):
            undelivered += sum(bytes_read)
            if undelivered > DELIVERY_BYTES or len(intake.batch.records) > DELIVERY_RECORDS:
                yield Delivery(intake.take(), undelivered, is_last=False)
                undelivered = 0
    yield Delivery(intake.take(), undelivered, is_last=True)


def _groups(jobs: list[Job]) -> Iterator[Sequence[Job]]:
    """Small files are read abreast, step by step: the code of one step then stays in the processor's caches."""
    small = []
    for job in jobs:
        if job.source.is_small(job.path, job.size):
            small.append(job)
        else:
            yield [job]
    yield from parts(small, FILES_ABREAST)


class _FileReader:
    """Adds one file to the batch. Wherever the batch is cut, the bookmark in it is not ahead of the requests."""

    def __init__(self, job: Job, intake: Intake) -> None:
        self._job, self._intake = job, intake
        self._id = file_id(job.harness, job.path)
        if job.bookmark:
            self._bookmark, self._saved = msgspec.msgpack.decode(job.bookmark, type=Bookmark), job.bookmark
        else:
            self._bookmark = Bookmark(identify(self._id, job.stamp, job.modified), job.source.version)
            self._saved = msgspec.msgpack.encode(self._bookmark)
        self._sessions: set[int] = set()

    def steps(self) -> Iterator[int]:
        """Yields the bytes read since the last step, and 0 wherever files that are read abreast should take turns."""
        job, bookmark, resume = self._job, self._bookmark, self._job.can_resume
        remaining, position = job.unread_bytes, bookmark.offset if resume else 0
        if bookmark.version != job.source.version:
            bookmark.version, bookmark.is_correcting = job.source.version, True
        try:
            for sessions in job.source.read(job.path, bookmark, resume=resume):
                yield 0
                if sessions is PAUSE:
                    continue
                self._add(sessions)
                step = 0
                if bookmark.offset - position > DELIVERY_BYTES:  # so that a killed scan resumes within a huge log
                    self._save(size=0, stamp="")
                    step, position = min(bookmark.offset - position, remaining), bookmark.offset
                    remaining -= step
                yield step
            yield 0
            self._finish()
        except (Exception, SystemExit) as error:
            if not isinstance(error, FileNotFoundError) or os.path.lexists(job.path):
                self._fail(describe(error))
        yield remaining

    def _add(self, sessions: Iterable[Session]) -> None:
        job, bookmark = self._job, self._bookmark
        for session in sessions:
            id, gaps = self._intake.add(job.harness, session, bookmark.origin, job.source.version)
            if gaps or job.source.only_grows:
                bookmark.sessions.add(id)
            if gaps:
                bookmark.notes = list(dict.fromkeys(bookmark.notes + gaps))[:MAX_NOTES]
            if bookmark.is_correcting:
                self._sessions.add(id)

    def _finish(self) -> None:
        job, bookmark = self._job, self._bookmark
        others = f", and {bookmark.damaged_lines - 1:,} more could not be read" if bookmark.damaged_lines > 1 else ""
        damage = [bookmark.first_damage[:300] + others] if bookmark.damaged_lines else []
        self._tell_gap(damage + bookmark.notes, bookmark.sessions)
        if not bookmark.is_correcting:
            self._save(job.size, job.stamp)
            return
        # A database may have dropped whole sessions since, and the ledger is their only copy.
        scope = None if job.source.only_grows else sorted(self._sessions)
        self._intake.batch.corrections.append(Correction(bookmark.origin, job.source.version, scope))
        # It is read once more, since some of its requests may have lost to old rows of another file that now go.
        bookmark.is_correcting = False
        bookmark.rewind()
        self._save(size=0, stamp="")

    def _fail(self, reason: str) -> None:
        """Without a stamp, the next scan tries again."""
        self._tell_gap([reason], self._bookmark.sessions if self._job.source.only_grows else set())
        self._put(self._saved, stamp="")

    def _tell_gap(self, reasons: list[str], sessions: set[int]) -> None:
        job = self._job
        gap = StoredGap(job.harness, reasons, job.path, sorted(sessions), job.modified) if reasons else None
        self._intake.batch.gaps[self._id] = gap

    def _save(self, size: int, stamp: str) -> None:
        self._bookmark.size = size
        self._saved = msgspec.msgpack.encode(self._bookmark)
        self._put(self._saved, stamp)

    def _put(self, bookmark: bytes, stamp: str) -> None:
        job = self._job
        self._intake.batch.files.append(FileState(self._id, job.harness, os.fsencode(job.path), stamp, bookmark))
