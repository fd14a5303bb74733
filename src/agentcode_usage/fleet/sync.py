"""Keeps a fleet's ledger up to date with this machine's own.

The table `outbox` lists what has changed since the server last had everything. It is empty until the ledger joins a
fleet. From then on each merge appends to it, whether or not that run knows of the server. Its first entry is one that
the server has confirmed. The ids of entries are random, so a copy of a ledger cannot pass for the original.
"""

import threading

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from agentcode_usage.base.database import Connection, Database
from agentcode_usage.base.errors import InputError, StoreError, check_cancelled
from agentcode_usage.base.files import file_lock
from agentcode_usage.base.sqlite import SqliteDatabase
from agentcode_usage.history.ledger.batch import Batch, Correction
from agentcode_usage.history.ledger.coverage import Unseen, load_unseen
from agentcode_usage.history.ledger.decisions import FINGERPRINT, load_decisions
from agentcode_usage.history.ledger.growth import load_values
from agentcode_usage.history.ledger.merge import OUTBOX_ENTRY_IDS, Changed, append_to_outbox, merge
from agentcode_usage.history.ledger.open_gaps import open_gaps
from agentcode_usage.history.ledger.schema import AT, GROUP, ID, LabelSet, Profile, SessionEntry, StoredGap, random_id
from agentcode_usage.history.ledger.tables import among, delete, insert, load_bodies, load_groups
from agentcode_usage.history.ledgers import store_decisions
from agentcode_usage.history.scan.scanner import LOCK_SECONDS

_POSITION = "(SELECT position FROM outbox WHERE entry_id = ?)"


class _Gaps(Struct):
    """What one machine could not read. The machine sends the whole list whenever it changes."""

    stored: list[StoredGap] = []
    of_last_scan: list[StoredGap] = field(default=[], name="passing")
    unseen: list[Unseen] = []


class _Member(Struct):
    """The server's row for one ledger. Its id is random, because names need not be unique."""

    id: int
    name: str
    last_entry: int
    """The id of the latest entry of the outbox that the server has."""
    gaps: _Gaps
    drops_seen: int
    """How far this machine has checked the table `dropped` for records that it still holds."""


class Fleet:
    def __init__(self, own: SqliteDatabase, shared: Database, machine: str) -> None:
        self.ledger = shared
        self._own = own
        self._machine = machine

    def contribute(self, scan_gaps: list[StoredGap] | None, cancel: threading.Event | None = None) -> None:
        """Send what the server lacks. `scan_gaps` are the gaps that the latest scan did not store, if there was one."""
        with self._own.read() as db:
            actual, wanted, has_same_decisions = self._compare(db, scan_gaps)
        if not has_same_decisions:
            self._exchange_decisions()  # this comes first, so that no forgotten title is sent
        elif actual == wanted:
            return
        with file_lock(self._own.path.with_name("fleet.lock"), LOCK_SECONDS, lambda: check_cancelled(cancel)):
            while (last_entry := self._send(scan_gaps, cancel)) is None:
                self._join()
            with self._own.write() as db:
                db.execute(f"DELETE FROM outbox WHERE position < {_POSITION}", (last_entry,))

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
        names = {name for name, _ in members}
        named = [
            replace(gap, machine=gap.machine or name, is_of_other_member=not gap.machine and name != self._machine)
            for name, gaps in members
            for gap in (*gaps.stored, *gaps.of_last_scan)
            if gap.machine not in names  # a member's own list is newer than one that was imported from it
        ]
        return open_gaps(shared, named)

    def _compare(self, db: Connection, scan_gaps: list[StoredGap] | None) -> tuple[_Member | None, _Member, bool]:
        """This ledger's row as the server has it and as it should be, and whether both hold the same decisions."""
        (id,) = db.execute("SELECT id FROM membership").fetchone() or (0,)
        latest_drop = "SELECT COALESCE(MAX(position), 0) FROM dropped"
        sql = f"SELECT name, last_entry, gaps, drops_seen, ({latest_drop}), ({FINGERPRINT}) FROM members WHERE id = ?"
        actual, drops, decisions = None, 0, None
        for name, last_entry, body, drops_seen, latest, fingerprint in self.ledger.fetch(sql, (id,)):
            actual, drops, decisions = _Member(id, name, last_entry, _decode(body), drops_seen), latest, fingerprint
        if scan_gaps is None:
            scan_gaps = actual.gaps.of_last_scan if actual else []
        gaps = _Gaps(list(load_bodies(db, "gaps", StoredGap).values()), scan_gaps, load_unseen(db))
        wanted = _Member(id, self._machine, [0, *_entry_ids(db)][-1], gaps, drops)
        return actual, wanted, (decisions,) == db.execute(FINGERPRINT).fetchone()

    def _exchange_decisions(self) -> None:
        with self._own.read() as db, self.ledger.read() as shared:
            ours, theirs = load_decisions(db), load_decisions(shared)
        if to_send := [ours[id] for id in ours.keys() - theirs.keys()]:
            with self.ledger.write() as shared:
                merge(shared, Batch(decisions=to_send))
        if received := [theirs[id] for id in theirs.keys() - ours.keys()]:
            store_decisions(self._own, received)

    def _join(self) -> None:
        """List the whole ledger as changed, and join under an id that no copy of this ledger has."""
        with self._own.write() as db:
            earlier, id = [id for (id,) in db.execute("SELECT id FROM membership")], random_id()
            delete(db, "membership", earlier)
            insert(db, "membership", [(id,)])
            # In order of time, each entry touches few rows of the server's rollup.
            sources = ("sessions", "records ORDER BY at", "withdrawn")
            everything = Changed(*([id for (id,) in db.execute(f"SELECT id FROM {source}")] for source in sources))
            db.execute("DELETE FROM outbox")
            append_to_outbox(db, [Changed(), *everything.split()])
            with self.ledger.write() as shared:
                delete(shared, "members", earlier)
                insert(shared, "members", [(id, self._machine, _entry_ids(db)[0], "{}", 0)])

    def _send(self, scan_gaps: list[StoredGap] | None, cancel: threading.Event | None) -> int | None:
        """Returns the id of the last entry that was sent, or None where this ledger must join first."""
        with self._own.read() as db:
            actual, wanted, _ = self._compare(db, scan_gaps)
            if not actual or actual.last_entry not in _entry_ids(db):
                return None
            batch = self._load(db, Changed(records=self._wrongly_dropped(db, actual, wanted)))
            unsent = f"SELECT entry_id, body FROM outbox WHERE position > {_POSITION} ORDER BY position"
            for last_entry, body in db.execute(unsent, (actual.last_entry,)).fetchall():
                check_cancelled(cancel)
                batch.extend(self._load(db, msgspec.msgpack.decode(body, type=Changed)))
                if len(batch) >= OUTBOX_ENTRY_IDS:  # the other machines wait while it is merged
                    actual, batch = self._upload(db, batch, actual, replace(wanted, last_entry=last_entry)), Batch()
            if actual != wanted:
                self._upload(db, batch, actual, wanted)
        return wanted.last_entry

    def _wrongly_dropped(self, db: Connection, actual: _Member, wanted: _Member) -> list[int]:
        """The records that another machine's fix removed from the server, though this one reads them with that fix."""
        if actual.drops_seen >= wanted.drops_seen:
            return []
        fixes = dict(self.ledger.fetch("SELECT id, version FROM dropped WHERE position > ?", (actual.drops_seen,)))
        own = "SELECT records.id, version FROM records JOIN record_groups g ON g.id = group_id WHERE records.id IN"
        return [id for id, version in among(db, own, fixes) if version >= fixes[id]]

    def _upload(self, db: Connection, batch: Batch, before: _Member, after: _Member) -> _Member:
        gaps = msgspec.json.encode(after.gaps).decode()
        with self.ledger.write() as shared:
            updated = shared.execute(
                "UPDATE members SET name = ?, last_entry = ?, gaps = ?, drops_seen = ? WHERE id = ? AND last_entry = ?",
                (after.name, after.last_entry, gaps, after.drops_seen, before.id, before.last_entry),
            )
            if not updated.rowcount:
                raise StoreError("what the server has of this machine changed while it was being sent")
            batch.unseen = after.gaps.unseen
            _merge_with_fixes(db, shared, batch)
        return after

    def _load(self, db: Connection, entry: Changed) -> Batch:
        """The entry's rows as they are now, with this machine's name in their profiles."""
        batch = Batch(sessions=load_bodies(db, "sessions", SessionEntry, entry.sessions))
        records = among(db, "SELECT * FROM records WHERE id IN", entry.records)
        groups = load_groups(db, {record[GROUP] for record in records})
        profiles = load_bodies(db, "profiles", Profile, {group.profile for group in groups.values()})
        batch.label_sets = load_bodies(db, "label_sets", LabelSet, {group.labels for group in groups.values()})
        named = {id: batch.add_profile(replace(p, machine=p.machine or self._machine)) for id, p in profiles.items()}
        ids = {id: batch.add_group(replace(group, profile=named[group.profile])) for id, group in groups.items()}
        batch.records = [(id, ids[group], *rest) for id, group, *rest in records]  # type: ignore[misc]
        sums = (record[ID] for record in records if profiles[groups[record[GROUP]].profile].is_sum)
        batch.sum_values = load_values(db, sums)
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
    label_sets = load_bodies(shared, "label_sets", LabelSet, {group.labels for group in groups.values()})
    merge(shared, batch)
    # Another machine read these from a longer copy of the log, which this fix never saw.
    if later := [record for record in at_risk if record[AT] > seen_until[record[GROUP]]]:
        restored = {record[GROUP]: groups[record[GROUP]] for record in later}
        merge(shared, Batch(later, restored, label_sets=label_sets))
    kept = {id for (id,) in among(shared, "SELECT id FROM records WHERE id IN", [record[ID] for record in at_risk])}
    dropped = [(record[ID], versions[groups[record[GROUP]].origin]) for record in at_risk if record[ID] not in kept]
    insert(shared, "dropped (id, version)", dropped)


def _entry_ids(db: Connection) -> list[int]:
    return [id for (id,) in db.execute("SELECT entry_id FROM outbox ORDER BY position")]


def _decode(gaps: str) -> _Gaps:
    return msgspec.json.decode(gaps, type=_Gaps)
