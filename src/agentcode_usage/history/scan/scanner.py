"""One scan: survey, compare, read, merge."""

import threading
from collections.abc import Callable
from contextlib import closing
from datetime import datetime, timedelta
from pathlib import Path

import msgspec
from msgspec import Struct

from agentcode_usage.base.config import Config
from agentcode_usage.base.database import Database
from agentcode_usage.base.environment import Environment
from agentcode_usage.base.errors import Cancelled, describe
from agentcode_usage.base.files import file_lock
from agentcode_usage.history.ledger.batch import Batch, Correction, FileState, Intake
from agentcode_usage.history.ledger.merge import merge
from agentcode_usage.history.ledger.schema import StoredGap, identify
from agentcode_usage.history.records import Session
from agentcode_usage.history.scan.changes import Changes
from agentcode_usage.history.scan.dispatch import read_all
from agentcode_usage.history.scan.jobs import unread_bytes
from agentcode_usage.history.scan.survey import Survey, survey
from agentcode_usage.history.scan.writer import Writer
from agentcode_usage.loading.registry import Registry

Progress = Callable[[int, int], None]
"""Told the bytes read so far, and the bytes to read in all."""

LOCK_SECONDS = 60  # scans that overlap are still right, so the wait for another one can end
LATE_WRITES = timedelta(hours=1)

_ANSWERS = ""
"""A hook's last good answer is tracked like a file of this harness, with an `_Answer` for a stamp."""


class _Answer(Struct):
    since: datetime | None = None
    """What to ask for next time."""
    version: int = 1

    def followed_by(self, sessions: list[Session], asked_at: datetime) -> "_Answer":
        version = max((each.version for each in sessions if isinstance(each.version, int)), default=self.version)
        is_fix = self.since and version != self.version  # it has yet to reach the idle sessions
        return _Answer(None if is_fix else asked_at - LATE_WRITES, version)


class Scanner:
    def __init__(
        self,
        environment: Environment,
        config: Config,
        registry: Registry,
        progress: Progress | None = None,
        cancel: threading.Event | None = None,
        *,
        may_fork: bool = False,
        meanwhile: Callable[[], None] | None = None,
    ) -> None:
        """`meanwhile` is called once, if workers read and this process has time."""
        self._environment = environment
        self._config = config
        self._registry = registry
        self._progress = progress
        self._cancel = cancel
        self._may_fork = may_fork
        self._meanwhile = meanwhile

    def scan(self, ledger: Database, lock: Path) -> Survey:
        """Update the ledger. The gaps that are returned are those that are not stored, since each scan tries again."""
        began, answers = self._environment.now(), self._last_answers(ledger)
        since = {harness: answer.since for harness, answer in answers.items()}
        found = survey(self._environment, self._config, self._registry, since)
        for harness, sessions in found.sessions.items():
            answer = answers.get(harness, _Answer()).followed_by(sessions, began)
            self._store_sessions(ledger, harness, sessions, answer, found.gaps)
        self._check_cancelled()
        with file_lock(lock, LOCK_SECONDS, self._check_cancelled):
            for _ in range(2):  # the files that a fix reaches are read twice
                with ledger.read() as db:
                    changes = Changes(db, found)
                is_correction = any(job.is_correction for job in changes.jobs)
                if not is_correction:
                    found.files.clear()  # a long read can use the memory
                if changes:
                    self._read(ledger, changes)
                if not is_correction:
                    break
        return found

    def _read(self, ledger: Database, changes: Changes) -> None:
        done, total = 0, unread_bytes(changes.jobs)
        reading = read_all(changes.jobs, self._environment.home, self._registry.is_installed, may_fork=self._may_fork)
        with Writer(ledger) as writer, closing(reading) as deliveries:
            for delivery in deliveries:
                self._check_cancelled()
                writer.add(delivery.batch if delivery else Batch())  # also while waiting, a commit falls due
                if delivery:
                    done += delivery.bytes_read
                elif self._meanwhile:
                    self._meanwhile()
                    self._meanwhile = None
                if self._progress:
                    self._progress(min(done, total), total)
            changes.forget_gone_files(writer.flush())

    def _store_sessions(
        self, ledger: Database, harness: str, sessions: list[Session], answer: _Answer, gaps: list[StoredGap]
    ) -> None:
        intake, origin = Intake(self._environment.home), identify(harness)
        reasons: dict[int, list[str]] = {}
        try:
            for session in sessions:
                id, told = intake.add(harness, session, origin, session.version)
                reasons.setdefault(id, []).extend(told)
                if session.version > 1:
                    intake.batch.corrections.append(Correction(origin, session.version, [id]))
        except Exception as error:
            gaps.append(StoredGap(harness, [f"its usage hook gave a session that cannot be stored: {describe(error)}"]))
            return
        batch = intake.take()
        batch.gaps = {id: StoredGap(harness, told, sessions=[id]) if told else None for id, told in reasons.items()}
        if not any(reasons.values()):  # else it is asked for the same span again, and can mend them
            batch.files = [
                FileState(self._answer_id(harness), _ANSWERS, b"", msgspec.json.encode(answer).decode(), b"")
            ]
        with ledger.write() as db:
            merge(db, batch)

    def _last_answers(self, ledger: Database) -> dict[str, _Answer]:
        """Of each plugin that gives sessions itself, with the settings that it has now."""
        stamps = dict(ledger.fetch("SELECT id, stamp FROM files WHERE harness = ?", (_ANSWERS,)))
        ids = {harness: self._answer_id(harness) for harness in self._registry.implementing("usage")}
        return {harness: msgspec.json.decode(stamps[id], type=_Answer) for harness, id in ids.items() if id in stamps}

    def _answer_id(self, harness: str) -> int:
        return identify(harness, self._config.plugins.get(harness), self._config.locations.get(harness))

    def _check_cancelled(self) -> None:
        if self._cancel and self._cancel.is_set():
            raise Cancelled("the scan was cancelled; the next one goes on from here")
