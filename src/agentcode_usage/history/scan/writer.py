"""Merges what a scan reads, in batches that bound its memory and in ever longer transactions.

Ids are hashes, so one batch touches most pages of a large ledger. Committing each would write the ledger to the disk
again and again. A long scan that is killed loses up to about a third of its work.
"""

import time
from contextlib import ExitStack

from agentcode_usage.base.database import Connection, Database
from agentcode_usage.history.ledger.batch import BATCH_SIZE, Batch
from agentcode_usage.history.ledger.merge import merge

BATCH_SECONDS = 2.0
MAX_TRANSACTION_SECONDS = 30.0  # well below the time for which other writers wait


class Writer(ExitStack):
    """Leaving it commits what was flushed, but for an error."""

    def __init__(self, ledger: Database) -> None:
        super().__init__()
        self._ledger = ledger
        self._db: Connection | None = None
        self._batch = Batch()
        self._began = self._flushed = self._committed = time.monotonic()

    def add(self, batch: Batch) -> None:
        self._batch.extend(batch)
        if len(self._batch) < BATCH_SIZE and time.monotonic() - self._flushed < BATCH_SECONDS:
            return
        self.flush()
        if self._flushed - self._committed > min((self._flushed - self._began) / 3, MAX_TRANSACTION_SECONDS):
            self.close()
            self._db, self._committed = None, time.monotonic()

    def flush(self) -> Connection:
        """Merge all that was added. Returns the transaction, which is still open."""
        self._db = self._db or self.enter_context(self._ledger.write())
        merge(self._db, self._batch)
        self._batch, self._flushed = Batch(), time.monotonic()
        return self._db
