"""Keeps a fleet's ledger up to date with this machine's own."""

import threading
from collections.abc import Callable

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from agentcode_usage.base.database import Connection, Database
from agentcode_usage.base.errors import Cancelled, InputError, StoreError
from agentcode_usage.base.files import file_lock
from agentcode_usage.base.sqlite import SqliteDatabase
from agentcode_usage.history.ledger import outbox
from agentcode_usage.history.ledger.batch import Batch, Correction
from agentcode_usage.history.ledger.merge import merge
from agentcode_usage.history.ledger.schema import AT, GROUP, ID, Profile, SessionEntry, StoredGap
from agentcode_usage.history.ledger.tables import among, delete, insert, load_bodies, load_groups
from agentcode_usage.history.scan.scanner import LOCK_SECONDS


class _Gaps(Struct):
    """What one machine could not read. Each replaces its own whole, since a path is unique only within a machine."""

    stored: list[StoredGap] = []
    passing: list[StoredGap] = []


class _Member(Struct):
    """The server's row for one ledger. Its id is random, because names need not be unique."""

    id: int
    name: str
    receipt: int
    """Of the latest entry of the outbox that the server has."""
    gaps: _Gaps
    drops_seen: int
    """How far it has looked through the records that fixes dropped, which it may hold itself."""


class Fleet:
    def __init__(self, own: SqliteDatabase, shared: Database, machine: str) -> None:
        self.ledger = shared
        self._own = own
        self._machine = machine

    def contribute(self, scan_gaps: list[StoredGap] | None, cancel: threading.Event | None = None) -> None:
        """Send what the server lacks. `scan_gaps` are the gaps that the latest scan did not store, if there was one."""

        def check_cancelled() -> None:
            if cancel and cancel.is_set():
                raise Cancelled("the scan was cancelled; the next one goes on from here")

        with self._own.read() as db:
            held, due = self._compare(db, scan_gaps)
        if held == due:
            return
        with file_lock(self._own.path.with_name("fleet.lock"), LOCK_SECONDS, check_cancelled):
            while (receipt := self._send(scan_gaps, check_cancelled)) is None:
                self._join()
            with self._own.write() as db:
                outbox.confirm(db, receipt)

    def retire(self, machine: str) -> int:
        """Drop the gaps of every ledger that goes by this name. Returns how many there were."""
        with self.ledger.write() as shared:
            names = {name for (name,) in shared.execute("SELECT name FROM members")}
            if machine not in names:
                raise InputError(f"there is no machine {machine!r}; there are: {', '.join(sorted(names)) or 'none'}")
            dropped = sum(gap.machine == machine for gap in self.load_gaps(shared))
            shared.execute("UPDATE members SET gaps = '{}' WHERE name = ?", (machine,))
        return dropped

    def load_gaps(self, shared: Connection) -> list[StoredGap]:
        members = [(name, _decode(body)) for name, body in shared.execute("SELECT name, gaps FROM members")]
        return [replace(gap, machine=name) for name, gaps in members for gap in (*gaps.stored, *gaps.passing)]

    def _compare(self, db: Connection, scan_gaps: list[StoredGap] | None) -> tuple[_Member | None, _Member]:
        """This ledger's row as the server has it, and as it should be."""
        (id,) = db.execute("SELECT id FROM membership").fetchone() or (0,)
        latest_drop = "SELECT COALESCE(MAX(position), 0) FROM dropped"
        sql = f"SELECT name, receipt, gaps, drops_seen, ({latest_drop}) FROM members WHERE id = ?"
        held, drops = None, 0
        for name, receipt, body, drops_seen, latest in self.ledger.fetch(sql, (id,)):
            held, drops = _Member(id, name, receipt, _decode(body), drops_seen), latest
        if scan_gaps is None:
            scan_gaps = held.gaps.passing if held else []
        gaps = _Gaps(list(load_bodies(db, "gaps", StoredGap).values()), scan_gaps)
        return held, _Member(id, self._machine, [0, *outbox.receipts(db)][-1], gaps, drops)

    def _join(self) -> None:
        """Start anew, under an id that no copy of this ledger has."""
        with self._own.write() as db:
            earlier, id = [id for (id,) in db.execute("SELECT id FROM membership")], outbox.random_id()
            delete(db, "membership", earlier)
            insert(db, "membership", [(id,)])
            receipt = outbox.restart(db)
            with self.ledger.write() as shared:
                delete(shared, "members", earlier)
                insert(shared, "members", [(id, self._machine, receipt, "{}", 0)])

    def _send(self, scan_gaps: list[StoredGap] | None, check_cancelled: Callable[[], None]) -> int | None:
        """Returns the receipt that the server has now, or None where this ledger must join first."""
        with self._own.read() as db:
            held, due = self._compare(db, scan_gaps)
            if not held or held.receipt not in outbox.receipts(db):
                return None
            batch = self._load(db, outbox.Entry(records=self._wrongly_dropped(db, held, due)))
            for receipt, entry in outbox.entries_after(db, held.receipt):
                check_cancelled()
                batch.extend(self._load(db, entry))
                if len(batch) >= outbox.ENTRY_SIZE:  # the other machines wait while it is merged
                    held, batch = self._deliver(db, batch, held, replace(due, receipt=receipt)), Batch()
            if held != due:
                self._deliver(db, batch, held, due)
        return due.receipt

    def _wrongly_dropped(self, db: Connection, held: _Member, due: _Member) -> list[int]:
        """The server keeps one machine's record of a request. A fix there must not cost what this one reads, fixed."""
        if held.drops_seen >= due.drops_seen:
            return []
        fixes = dict(self.ledger.fetch("SELECT id, version FROM dropped WHERE position > ?", (held.drops_seen,)))
        own = "SELECT records.id, version FROM records JOIN record_groups g ON g.id = group_id WHERE records.id IN"
        return [id for id, version in among(db, own, fixes) if version >= fixes[id]]

    def _deliver(self, db: Connection, batch: Batch, before: _Member, after: _Member) -> _Member:
        gaps = msgspec.json.encode(after.gaps).decode()
        with self.ledger.write() as shared:
            signed = shared.execute(
                "UPDATE members SET name = ?, receipt = ?, gaps = ?, drops_seen = ? WHERE id = ? AND receipt = ?",
                (after.name, after.receipt, gaps, after.drops_seen, before.id, before.receipt),
            )
            if not signed.rowcount:
                raise StoreError("what the server has of this machine changed in mid-contribution")
            _merge_with_fixes(db, shared, batch)
        return after

    def _load(self, db: Connection, entry: outbox.Entry) -> Batch:
        """The entry's rows as they are now, with this machine's name in their profiles."""
        batch = Batch(sessions=load_bodies(db, "sessions", SessionEntry, entry.sessions))
        records = among(db, "SELECT * FROM records WHERE id IN", entry.records)
        groups = load_groups(db, {record[GROUP] for record in records})
        profiles = load_bodies(db, "profiles", Profile, {group.profile for group in groups.values()})
        named = {id: batch.add_profile(replace(profile, machine=self._machine)) for id, profile in profiles.items()}
        ids = {
            id: batch.add_group(s.session, named[s.profile], s.began, bool(s.is_copy), s.origin, s.version)
            for id, s in groups.items()
        }
        batch.records = [(id, ids[group], *rest) for id, group, *rest in records]  # type: ignore[misc]
        still_gone = (
            "SELECT origin, version, session FROM withdrawn WHERE id NOT IN (SELECT id FROM record_groups) AND id IN"
        )
        batch.corrections = [
            Correction(origin, version + 1, [session])
            for origin, version, session in among(db, still_gone, entry.withdrawn)
        ]
        return batch


def _merge_with_fixes(own: Connection, shared: Connection, batch: Batch) -> None:
    """Merge, and make up for what the batch's corrections take from other machines."""
    versions = {fix.origin: fix.version for fix in batch.corrections}
    sessions = load_bodies(
        own, "sessions", SessionEntry, {id for fix in batch.corrections for id in fix.sessions or ()}
    )
    rows = among(shared, "SELECT id, session FROM record_groups WHERE origin IN", versions)
    seen_until = {id: sessions[session].last for id, session in rows if session in sessions}
    at_risk = among(shared, "SELECT * FROM records WHERE group_id IN", seen_until)
    groups = load_groups(shared, seen_until)
    merge(shared, batch)
    # Another machine read these from a longer copy of the log, which this fix never saw.
    if later := [record for record in at_risk if record[AT] > seen_until[record[GROUP]]]:
        merge(shared, Batch(later, {record[GROUP]: groups[record[GROUP]] for record in later}))
    kept = {id for (id,) in among(shared, "SELECT id FROM records WHERE id IN", [record[ID] for record in at_risk])}
    dropped = [(record[ID], versions[groups[record[GROUP]].origin]) for record in at_risk if record[ID] not in kept]
    insert(shared, "dropped (id, version)", dropped)


def _decode(gaps: str) -> _Gaps:
    return msgspec.json.decode(gaps, type=_Gaps)
