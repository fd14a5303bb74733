"""Reads the files that have changed, and merges them into the ledger. A scan that finds none does not import this."""

import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial

from agentcode_usage.base.database import Connection, Database
from agentcode_usage.base.environment import Environment
from agentcode_usage.base.errors import check_cancelled
from agentcode_usage.history.ledger.batch import BATCH_SIZE, Batch, BatchBuilder
from agentcode_usage.history.ledger.merge import merge
from agentcode_usage.history.scan.changes import Changes
from agentcode_usage.history.scan.dispatch import read_jobs
from agentcode_usage.history.scan.reading import Chunk
from agentcode_usage.loading.registry import Registry

BATCH_SECONDS = 2.0
MIN_BATCH_SIZE = 2000
MIN_TRANSACTION_SECONDS = 1.0
MAX_TRANSACTION_SECONDS = 30.0  # this is well below the time for which other writers wait


def store_changes(
    ledger: Database,
    changes: Changes,
    environment: Environment,
    registry: Registry,
    progress: Callable[[int, int], None] | None,
    cancel: threading.Event | None,
    *,
    may_fork: bool,
) -> None:
    done, total = 0, sum(job.unread_bytes for job in changes.jobs)
    new_builder = partial(BatchBuilder, environment.home, environment.platform)
    chunks = read_jobs(changes.jobs, new_builder, registry.is_installed, may_fork=may_fork)
    with _Writer(ledger) as writer, closing(chunks):
        for chunk in chunks:
            check_cancelled(cancel)
            done += chunk.bytes_read
            writer.add(chunk, total - done)
            if progress:
                progress(min(done, total), total)
        changes.remove_gone_files(writer.flush())


class _Writer(ExitStack):
    """Merges in batches of bounded size, and in ever longer transactions. Leaving it commits what was flushed.

    Ids are hashes, so one batch touches most pages of a large ledger, and committing each batch would write the whole
    ledger again and again. The price is that a long scan that is killed loses up to about a third of its work.
    """

    def __init__(self, ledger: Database) -> None:
        super().__init__()
        self._ledger = ledger
        self._db: Connection | None = None
        self._batch, self._batch_bytes = Batch(), 0
        self._began = self._flushed = self._committed = time.monotonic()

    def add(self, chunk: Chunk, unread_bytes: int) -> None:
        self._batch.extend(chunk.batch)
        self._batch_bytes += chunk.bytes_read
        # Batches shrink near the end, so that little is left to merge once the workers have nothing to read.
        size = MIN_BATCH_SIZE if self._batch_bytes > 3 * unread_bytes > 0 else BATCH_SIZE
        if len(self._batch) < size and time.monotonic() - self._flushed < BATCH_SECONDS:
            return
        self.flush()
        seconds = min(max((self._flushed - self._began) / 3, MIN_TRANSACTION_SECONDS), MAX_TRANSACTION_SECONDS)
        if self._flushed - self._committed > seconds:
            self.close()
            self._db, self._committed = None, time.monotonic()

    def flush(self) -> Connection:
        """Merge all that was added. Returns the transaction, which is still open."""
        self._db = self._db or self.enter_context(self._ledger.write())
        merge(self._db, self._batch)
        self._batch, self._batch_bytes, self._flushed = Batch(), 0, time.monotonic()
        return self._db
