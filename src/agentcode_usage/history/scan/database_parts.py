"""Lets several processes share the first read of a large database.

Each part is a job whose bookmark holds a parser for that part. Their requests are merged as they come, but their
bookmarks are never stored. Once all are read, their parsers are joined into one, which reads on from there. If a part
failed or met a gap, the database is read again from its start, so that its gaps are those of any other scan.
"""

from contextlib import suppress
from typing import cast

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import replace

from agentcode_usage.history.ledger.batch import Batch
from agentcode_usage.history.scan.changes import Job, file_id
from agentcode_usage.history.scan.reading import TASK_BYTES, first_bookmark
from agentcode_usage.history.sources.base import Bookmark
from agentcode_usage.history.sources.sqlite import DatabaseParser, Sqlite, split_database

PART_BYTES = 2 * TASK_BYTES


class _Split(Struct):
    job: Job
    parser: DatabaseParser
    parts: int
    bookmarks: list[bytes] = []
    has_gap: bool = False

    def remaining_job(self) -> Job:
        job = replace(self.job, unread_bytes=0)
        if not self.has_gap and len(self.bookmarks) == self.parts:
            with suppress(Exception):
                states = (msgspec.msgpack.decode(saved, type=Bookmark).state for saved in self.bookmarks)
                self.parser.join([msgspec.msgpack.decode(state, type=type(self.parser)) for state in states])
                return _resuming(job, self.parser)
        return job


class SplitDatabases:
    def __init__(self) -> None:
        self._by_file: dict[int, _Split] = {}

    def split(self, job: Job) -> list[Job]:
        """The jobs that take the place of this one."""
        if isinstance(job.source, Sqlite) and not job.bookmark and job.size >= 2 * PART_BYTES:
            with suppress(Exception):  # reading it whole will name the fault
                parser, parts = split_database(job.source, job.path, job.size // PART_BYTES)
                if len(parts) > 1:
                    jobs = [_resuming(replace(job, unread_bytes=job.size // len(parts)), part) for part in parts]
                    self._by_file[file_id(job.harness, job.path)] = _Split(job, parser, len(parts))
                    return jobs
        return [job]

    def take_results(self, batch: Batch) -> None:
        """Remove the parts' bookmarks and gaps from a batch."""
        for id, split in self._by_file.items():
            split.has_gap |= bool(batch.gaps.pop(id, None))
            split.bookmarks += [file.bookmark for file in batch.files if file.id == id]
            batch.files = [file for file in batch.files if file.id != id]

    def remaining_jobs(self) -> list[Job]:
        return [split.remaining_job() for split in self._by_file.values()]


def _resuming(job: Job, parser: DatabaseParser) -> Job:
    bookmark = replace(first_bookmark(job), state=cast(Raw, parser))
    return replace(job, bookmark=msgspec.msgpack.encode(bookmark), can_resume=True)
