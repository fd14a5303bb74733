"""Reads files into batches. This code runs both in the scanning process and in its workers."""

import os
from collections import Counter
from collections.abc import Iterator

import msgspec
from msgspec import Struct, field

from agentcode_usage.base.errors import describe
from agentcode_usage.base.secrets import mask_state, may_hold_secret
from agentcode_usage.base.text import printable
from agentcode_usage.history.gaps import Cause
from agentcode_usage.history.ledger.batch import Batch, BatchBuilder, Correction, FileState
from agentcode_usage.history.ledger.schema import Damage, StoredGap, digest, identify, pack
from agentcode_usage.history.records import Session
from agentcode_usage.history.scan.changes import Job, file_id, log_name
from agentcode_usage.history.sources.base import Bookmark, read_file
from agentcode_usage.history.sources.json_lines import JsonLines
from agentcode_usage.history.sources.unknown import UPGRADE

TASK_BYTES = 4 << 20
MIN_TASKS = 16  # small tasks let all processes finish at about the same time
CHUNK_RECORDS = 2000
CHUNK_BYTES = 32 << 20
MAX_NOTES = 1000
SHOWN_NOTES = 5

Task = list[Job]
"""The files that one process reads in one go."""


class Chunk(Struct, array_like=True):
    """A part of a task's result, of bounded size."""

    batch: Batch = field(default_factory=Batch)
    bytes_read: int = 0
    ends_task: bool = False


def keep_freed_memory() -> None:
    """Once it has freed a block this large, glibc stops returning each buffer's memory only to fault it in again."""
    bytes(8 << 20)


def split_into_tasks(jobs: list[Job]) -> list[Task]:
    """The largest files come first."""
    limit = min(TASK_BYTES, sum(job.unread_bytes for job in jobs) // MIN_TASKS)
    tasks: list[Task] = []
    size = limit
    for job in sorted(jobs, key=lambda job: job.unread_bytes, reverse=True):
        if size >= limit:
            tasks.append([])
            size = 0
        tasks[-1].append(job)
        size += job.unread_bytes
    return tasks


def read_task(task: Task, builder: BatchBuilder) -> Iterator[Chunk]:
    pending_bytes = 0
    for job in task:
        for bytes_read in _FileReader(job, builder).read():
            pending_bytes += bytes_read
            if pending_bytes > CHUNK_BYTES or len(builder.batch) > CHUNK_RECORDS:
                yield Chunk(builder.take(), pending_bytes)
                pending_bytes = 0
    yield Chunk(builder.take(), pending_bytes, ends_task=True)


def first_bookmark(job: Job) -> Bookmark:
    return Bookmark(identify(file_id(job.harness, job.path), job.stamp, job.modified), job.source.version)


class _FileReader:
    """Adds one file to the batch. Wherever the batch is cut, the bookmark in it is not ahead of the requests."""

    def __init__(self, job: Job, builder: BatchBuilder) -> None:
        self._job, self._builder = job, builder
        self._id = file_id(job.harness, job.path)
        self._saved = job.bookmark
        self._bookmark = msgspec.msgpack.decode(job.bookmark, type=Bookmark) if job.bookmark else first_bookmark(job)
        self._is_log = isinstance(job.source, JsonLines)  # only a log proves that it still holds all that it held
        self._damaged_lines_before = self._bookmark.damaged_lines
        self._sessions: set[int] = set()
        self._incomplete_sessions: set[int] = set()
        self._faults: list[tuple[int, str]] = []
        self._titles: set[str] = set()

    def read(self) -> Iterator[int]:
        """Yields wherever the batch may be cut, with the number of bytes to add to the progress."""
        job, bookmark, resume = self._job, self._bookmark, self._job.can_resume
        remaining, position = job.unread_bytes, bookmark.offset if resume else 0
        if bookmark.version != job.source.version:
            bookmark.version, bookmark.is_correcting = job.source.version, True
        try:
            for sessions in read_file(job.source, job.path, bookmark, resume=resume):
                for session in sessions:
                    self._add(session)
                    yield 0
                if bookmark.offset - position > CHUNK_BYTES:  # a killed scan then resumes within a huge log
                    self._save(size=0, stamp="")
                    step, position = min(bookmark.offset - position, remaining), bookmark.offset
                    remaining -= step
                    yield step
            self._finish()
        except (Exception, SystemExit) as error:
            if not isinstance(error, FileNotFoundError) or os.path.lexists(job.path):
                self._fail(describe(error))
        yield remaining

    def _add(self, session: Session) -> None:
        job, bookmark = self._job, self._bookmark
        id, gaps = self._builder.add(job.harness, session, bookmark.origin, job.source.version, job.folder)
        if gaps or self._is_log:
            bookmark.sessions.add(id)
        if gaps:
            bookmark.notes = list(dict.fromkeys(bookmark.notes + gaps))[:MAX_NOTES]
            self._faults += [(id, gap) for gap in gaps]
        if bookmark.is_correcting:
            (self._incomplete_sessions if gaps or session.may_lack_requests else self._sessions).add(id)
        if session.title:
            self._titles.add(session.title)

    def _finish(self) -> None:
        job, bookmark = self._job, self._bookmark
        self._builder.batch.gaps[self._id] = self._gap() if bookmark.damaged_lines or bookmark.notes else None
        if not bookmark.is_correcting:
            self._save(job.size, job.stamp)
            return
        # The ledger is the only copy of what a database has deleted since, or damage has overwritten in a log.
        scope = None if self._is_log else sorted(self._sessions - self._incomplete_sessions)
        has_block = bookmark.damaged_lines and bookmark.max_hidden_requests is None
        if bookmark.damaged_lines <= self._damaged_lines_before and not has_block:
            self._builder.batch.corrections.append(Correction(bookmark.origin, job.source.version, scope))
        # The file is read once more, because its requests may have lost to another file's old rows, which now go.
        bookmark.is_correcting = False
        bookmark.rewind()
        self._save(size=0, stamp="")

    def _gap(self) -> StoredGap:
        job, bookmark = self._job, self._bookmark
        others = f", and {bookmark.damaged_lines - 1:,} more could not be read" if bookmark.damaged_lines > 1 else ""
        reasons = [bookmark.first_damage + others] if bookmark.damaged_lines else []
        reasons += bookmark.notes[:SHOWN_NOTES]
        if len(bookmark.notes) > SHOWN_NOTES:
            reasons.append(f"and {len(bookmark.notes) - SHOWN_NOTES:,} more")
        sessions = sorted(bookmark.sessions)
        if self._is_log:  # a log keeps its name and first line when it is moved or compressed
            scope = digest(job.harness, os.fsencode(log_name(job.path)), bookmark.checksums[:1])
            notes = [digest(printable(note)) for note in bookmark.notes]
        else:  # other files are read whole while they have a gap, so each fault is seen each time
            scope = digest(job.harness, os.fsencode(job.path))
            notes = [digest(id, note, n) for (id, note), count in Counter(self._faults).items() for n in range(count)]
            if of_file := set(bookmark.notes) - {note for _, note in self._faults}:
                sessions = []  # a fault of the file as a whole may touch any session
                size = 0 if job.source.version else job.size  # a file that no source reads hides more as it grows
                notes += [digest(printable(note), size) for note in of_file]
        damage = Damage(scope, sorted(notes), job.source.version, bookmark.damaged_lines, bookmark.last_damaged_line)
        damage.requests = bookmark.max_hidden_requests
        if bookmark.blocks[0]:
            damage.blocks, damage.beside_blocks = bookmark.blocks, bookmark.hidden_beside_blocks
        damage.is_at_end = damage.requests is None and 0 < bookmark.lines <= bookmark.last_damaged_line
        cause: Cause = "format" if any(UPGRADE in reason for reason in reasons) else "damage"
        return StoredGap(job.harness, reasons, job.path, sessions, job.modified, None, cause, damage)

    def _fail(self, reason: str) -> None:
        """The file is stored without a stamp, so the next scan tries it again. Whenever it grows, more is lost."""
        job, sessions = self._job, sorted(self._bookmark.sessions) if self._is_log else []
        damage = Damage(digest(job.harness, os.fsencode(job.path), job.size, 0 if self._is_log else job.modified))
        cause: Cause = "format" if UPGRADE in reason else "unreadable"
        gap = StoredGap(job.harness, [reason], job.path, sessions, job.modified, None, cause, damage)
        self._builder.batch.gaps[self._id] = gap
        self._put(self._saved or pack(first_bookmark(job)), stamp="")

    def _save(self, size: int, stamp: str) -> None:
        self._bookmark.size = size
        self._saved = pack(self._bookmark)
        if may_hold_secret(self._saved, self._titles):
            self._saved = mask_state(self._saved, self._titles)
        self._put(self._saved, stamp)

    def _put(self, bookmark: bytes, stamp: str) -> None:
        job = self._job
        self._builder.batch.files.append(FileState(self._id, job.harness, os.fsencode(job.path), stamp, bookmark))
