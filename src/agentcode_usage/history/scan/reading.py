"""Reads files into batches. It runs alike in the scanning process and in its workers."""

import os
from collections.abc import Iterator
from pathlib import Path

import msgspec
from msgspec import Struct

from agentcode_usage.errors import describe
from agentcode_usage.history.ledger.batch import Batch, Correction, FileState, Intake
from agentcode_usage.history.ledger.schema import Gap, identify
from agentcode_usage.history.sources.base import Bookmark, Source
from agentcode_usage.text import printable

DELIVERY_RECORDS = 2000
DELIVERY_BYTES = 32 << 20
MAX_NOTES = 5


class Job(Struct):
    """A file that is new or has changed."""

    harness: str
    source: Source
    path: str
    stamp: str
    size: int
    modified: int
    bookmark: Bookmark | None = None
    was_moved: bool = False

    @property
    def unread_bytes(self) -> int:
        return max(self.size - (self.bookmark.offset if self.bookmark and self.can_resume else 0), 1)

    @property
    def can_resume(self) -> bool:
        if not self.bookmark or self.bookmark.version != self.source.version:
            return False
        # A log that changed without growing was edited, maybe where no mark would show it.
        return not self.source.only_grows or self.was_moved or self.size > self.bookmark.size


class Delivery(Struct, array_like=True):
    batch: Batch
    bytes_read: int
    failures: list[Gap]
    """Files that are tried again by the next scan."""
    is_last: bool


def file_id(harness: str, path: str) -> int:
    return identify(harness, os.fsencode(path))


def prepare_for_long_read() -> None:
    """Once it has freed a block this large, glibc stops returning each chunk's memory only to fault it in again."""
    bytes(8 << 20)


def read_parcel(jobs: list[Job], intake: Intake) -> Iterator[Delivery]:
    """Read some files, in deliveries of bounded size. The last one says so."""
    failures: list[Gap] = []
    undelivered = 0
    for job in jobs:
        try:
            for bytes_read in _read_file(job, intake):
                undelivered += bytes_read
                if undelivered > DELIVERY_BYTES or len(intake.batch.records) > DELIVERY_RECORDS:
                    yield Delivery(intake.take(), undelivered, [], is_last=False)
                    undelivered = 0
        except (Exception, SystemExit) as error:
            if not isinstance(error, FileNotFoundError) or os.path.lexists(job.path):
                failures.append(Gap(job.harness, [printable(describe(error))], printable(job.path)))
    yield Delivery(intake.take(), undelivered, failures, is_last=True)


def _read_file(job: Job, intake: Intake) -> Iterator[int]:
    """Add a file to the batch in steps, each with the bookmark that goes with it. Yields the bytes of each."""
    source, id, resume = job.source, file_id(job.harness, job.path), job.can_resume
    bookmark = job.bookmark or Bookmark(identify(id, job.stamp, job.modified), source.version)
    if bookmark.version != source.version:
        bookmark.version, bookmark.is_correcting = source.version, True
    remaining, position = job.unread_bytes, bookmark.offset if resume else 0
    touched: set[int] = set()

    def save(stamp: str) -> None:
        state = FileState(id, job.harness, os.fsencode(job.path), stamp, msgspec.msgpack.encode(bookmark))
        intake.batch.files.append(state)

    for sessions in source.read(Path(job.path), bookmark, resume=resume):
        for session in sessions:
            session_id, gaps = intake.add(job.harness, session, bookmark.origin, source.version)
            touched.add(session_id)
            if (gaps or source.only_grows) and session_id not in bookmark.sessions:
                bookmark.sessions.append(session_id)
            if gaps:
                bookmark.notes = list(dict.fromkeys(bookmark.notes + gaps))[:MAX_NOTES]
        if bookmark.offset - position > DELIVERY_BYTES:  # so that a killed scan resumes within a huge log
            bookmark.size = 0
            save("")
            step, position = min(bookmark.offset - position, remaining), bookmark.offset
            remaining -= step
            yield step
        elif len(intake.batch.records) > DELIVERY_RECORDS:
            yield 0
    if bookmark.is_correcting:
        # A database may have dropped whole sessions since, and the ledger is their only copy.
        scope = None if source.only_grows else sorted(touched)
        intake.batch.corrections.append(Correction(bookmark.origin, source.version, scope))
        bookmark.is_correcting = False
    bookmark.size = job.size
    save(job.stamp)
    intake.batch.gaps[id] = _gap(job, bookmark)
    yield remaining


def _gap(job: Job, bookmark: Bookmark) -> Gap | None:
    others = f", and {bookmark.damaged_lines - 1:,} more could not be read" if bookmark.damaged_lines > 1 else ""
    reasons = [printable(bookmark.first_damage[:300]) + others] if bookmark.damaged_lines else []
    if not reasons and not bookmark.notes:
        return None
    return Gap(job.harness, reasons + bookmark.notes, printable(job.path), bookmark.sessions, job.modified)
