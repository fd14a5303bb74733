"""Runs one scan: finds the files, compares them with the ledger, reads what changed, and merges it."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from agentcode_usage.base.config import Config
from agentcode_usage.base.database import Database
from agentcode_usage.base.environment import Environment
from agentcode_usage.base.errors import check_cancelled, describe
from agentcode_usage.base.files import file_lock
from agentcode_usage.base.times import to_ms
from agentcode_usage.history.ledger import feed
from agentcode_usage.history.ledger.coverage import record_scan
from agentcode_usage.history.ledger.schema import Damage, StoredGap, digest, identify, printed_id
from agentcode_usage.history.ledger.tables import literal_list
from agentcode_usage.history.records import Session
from agentcode_usage.history.scan.changes import Changes
from agentcode_usage.history.scan.discovery import Discovery, discover
from agentcode_usage.history.scan.tracker import Tracker
from agentcode_usage.loading.registry import Registry

Progress = Callable[[int, int], None]
"""Is called with the bytes read so far and the bytes to read in all."""

LOCK_SECONDS = 60  # scans that overlap are still right, so the wait for another one can end
BRIEF_LOCK_SECONDS = 0.1
LATE_WRITES = timedelta(hours=1)

_HOOKS = ""
"""A hook that returns sessions has a row in `files`, with this as its harness and a `_HookState` as its stamp."""


class NotBriefError(Exception):
    def __init__(self, reason: Literal["busy", "long"]) -> None:
        self.reason = reason


class _HookState(Struct):
    since: datetime | None = None
    """The `since` to give the hook next time."""
    version: int = 1

    def after(self, sessions: list[Session], asked_at: datetime) -> "_HookState":
        version = max((each.version for each in sessions if isinstance(each.version, int)), default=self.version)
        is_fix = self.since and version != self.version  # a new version must also reach the idle sessions
        return _HookState(None if is_fix else asked_at - LATE_WRITES, version)


class Scanner(Struct):
    environment: Environment
    config: Config
    registry: Registry
    tracker: Tracker
    progress: Progress | None = None
    cancel: threading.Event | None = None
    is_brief: bool = False
    """Raise `NotBriefError` rather than read much, or wait for another scan."""
    may_fork: bool = False

    def scan(self, ledger: Database, lock: Path) -> Discovery:
        """Update the ledger. The gaps in the result are not stored, because each scan looks for them again."""
        if self.is_brief:
            with self._locked(lock):  # a long scan would hold up the writes below too
                pass
        began, states = self.environment.now(), self._load_hook_states(ledger)
        since = {harness: state.since for harness, state in states.items()}
        self.tracker.catch_up(ledger)
        found = discover(self.environment, self.config, self.registry, since, self.tracker.candidates)
        for harness, sessions in found.sessions.items():
            state = states.get(harness, _HookState()).after(sessions, began)
            self._store_sessions(ledger, harness, sessions, state, found)
        check_cancelled(self.cancel)
        with self._locked(lock):
            for _ in range(2):  # a file is read twice after its source's version has changed
                with ledger.read() as db:
                    changes, cursor = Changes(db, found), feed.read(db, None).cursor
                if self.is_brief and not changes.are_few():
                    with ledger.write():  # a ledger that cannot be written must fail, since no other scan can fill it
                        raise NotBriefError("long")
                is_correction = any(job.is_correction for job in changes.jobs)
                if not is_correction:
                    for each in found.candidates.values():
                        each.files.clear()  # a long read can use the memory
                if changes.jobs or changes.gone:
                    self._store_changes(ledger, changes)
                if not is_correction:
                    break
        self.tracker.settle(found.candidates.values(), changes.unsettled, cursor)
        record_scan(ledger, found.retentions, to_ms(began))
        for gap in found.gaps:  # the same fault on another machine is another gap
            gap.damage = Damage(digest(gap.wording, self.config.machine_name))
        return found

    @contextmanager
    def _locked(self, lock: Path) -> Iterator[None]:
        seconds = BRIEF_LOCK_SECONDS if self.is_brief else LOCK_SECONDS
        with file_lock(lock, seconds, lambda: check_cancelled(self.cancel)) as is_free:
            if self.is_brief and not is_free:
                raise NotBriefError("busy")
            yield

    def _store_changes(self, ledger: Database, changes: Changes) -> None:
        from agentcode_usage.history.scan.storing import store_changes

        store_changes(
            ledger, changes, self.environment, self.registry, self.progress, self.cancel, may_fork=self.may_fork
        )

    def _store_sessions(
        self, ledger: Database, harness: str, sessions: list[Session], state: _HookState, found: Discovery
    ) -> None:
        from agentcode_usage.history.ledger.batch import BatchBuilder, Correction, FileState
        from agentcode_usage.history.ledger.merge import merge

        builder, origin = BatchBuilder(self.environment.home, self.environment.platform), identify(harness)
        reasons: dict[int, list[str]] = {}
        try:
            for session in sessions:
                id, gaps = builder.add(harness, session, origin, session.version)
                reasons.setdefault(id, []).extend(gaps)
                if session.version > 1 and not (gaps or session.may_lack_requests):
                    builder.batch.corrections.append(Correction(origin, session.version, [id]))
        except Exception as error:
            found.add_gap(harness, "plugin", f"its usage hook gave a session that cannot be stored: {describe(error)}")
            return
        batch = builder.take()
        for id, gaps in reasons.items():
            damage = Damage(printed_id(id), sorted(map(digest, gaps)), state.version)
            batch.gaps[id] = StoredGap(harness, gaps, sessions=[id], damage=damage) if gaps else None
        if not any(reasons.values()):  # after a gap the hook is asked for the same span again
            batch.files = [FileState(self._hook_id(harness), _HOOKS, b"", msgspec.json.encode(state).decode(), b"")]
        with ledger.write() as db:
            merge(db, batch)

    def _load_hook_states(self, ledger: Database) -> dict[str, _HookState]:
        """A plugin whose settings have changed has no state, and is asked for everything."""
        ids = {harness: self._hook_id(harness) for harness in self.registry.implementing("usage")}
        stamps = dict(ledger.fetch(f"SELECT id, stamp FROM files WHERE id IN {literal_list(ids.values())}"))
        return {
            harness: msgspec.json.decode(stamps[id], type=_HookState) for harness, id in ids.items() if id in stamps
        }

    def _hook_id(self, harness: str) -> int:
        accounts = [account.path for account in self.config.accounts.values() if account.harness == harness]
        return identify(harness, self.config.plugins.get(harness), self.config.locations.get(harness), *accounts)
