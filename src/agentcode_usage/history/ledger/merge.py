"""Adds batches to a ledger. The result does not depend on their order, or on how the records are split among them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import msgspec
from msgspec import Struct
from msgspec.structs import astuple

from agentcode_usage.base.database import Connection
from agentcode_usage.history.ledger import rollup
from agentcode_usage.history.ledger.batch import Batch, Correction
from agentcode_usage.history.ledger.schema import (
    FOUR_COUNTS,
    GROUP,
    ID,
    Profile,
    Record,
    RecordGroup,
    SessionEntry,
    random_id,
)
from agentcode_usage.history.ledger.tables import (
    KEEP,
    among,
    delete,
    insert,
    literal_list,
    load_bodies,
    load_groups,
    parts,
    replacing,
    save_bodies,
)

OUTBOX_ENTRY_IDS = 10_000
MAX_OUTBOX_ENTRIES = 20_000


class Changed(Struct, array_like=True):
    """The ids of changed rows, by table. An entry of the outbox, which `fleet/sync.py` explains, is one of these."""

    sessions: Sequence[int] = ()
    records: Sequence[int] = ()
    withdrawn: Sequence[int] = ()

    def split(self) -> list["Changed"]:
        """Sessions go before their records, and withdrawals after the records that replace them."""
        by_table = msgspec.structs.asdict(self).items()
        return [Changed(**{table: part}) for table, ids in by_table for part in parts(ids, OUTBOX_ENTRY_IDS)]


def merge(db: Connection, batch: Batch) -> int:
    """Add a batch within the caller's write transaction. Returns how many records were new."""
    save_bodies(db, "profiles", batch.profiles.items())
    insert(db, "record_groups", [(id, *astuple(group)) for id, group in batch.groups.items()], KEEP)
    sessions = _merge_sessions(db, batch.sessions)
    records = _Records(db, batch)
    new = records.add(batch.records)
    withdrawn = records.correct(batch.corrections)
    records.mark_duplicates()
    if (records.changed or sessions or withdrawn) and db.execute("SELECT 1 FROM outbox LIMIT 1").fetchone():
        append_to_outbox(db, Changed(sessions, [record[ID] for record in records.changed], withdrawn).split())
        # A ledger that has left its fleet stops keeping track. If it comes back, it sends everything.
        entries = "(SELECT MAX(position) FROM outbox) - (SELECT MIN(position) FROM outbox)"
        db.execute(f"DELETE FROM outbox WHERE {entries} > ?", (MAX_OUTBOX_ENTRIES,))
    delete(db, "gaps", [id for id, gap in batch.gaps.items() if gap is None])
    save_bodies(db, "gaps", [(id, gap) for id, gap in batch.gaps.items() if gap])
    files = {file.id: file for file in batch.files}.values()
    insert(db, "files", [(file.id, file.harness, file.path, file.stamp) for file in files], replacing("stamp"))
    insert(db, "bookmarks", [(file.id, file.bookmark) for file in files], replacing("body"))
    return new


def append_to_outbox(db: Connection, entries: list[Changed]) -> None:
    insert(db, "outbox (entry_id, body)", [(random_id(), msgspec.msgpack.encode(entry)) for entry in entries])


def _merge_sessions(db: Connection, sessions: dict[int, SessionEntry]) -> list[int]:
    """Returns the ids of the sessions that changed."""
    changed = dict(sessions)
    for id, entry in load_bodies(db, "sessions", SessionEntry, sessions).items():
        before = msgspec.msgpack.encode(entry)
        entry.merge(changed.pop(id))
        if msgspec.msgpack.encode(entry) != before:
            changed[id] = entry
    save_bodies(db, "sessions", changed.items())
    return list(changed)


class _Records:
    """Changes `records`, and keeps the tables `rollup` and `copies` in step with it."""

    def __init__(self, db: Connection, batch: Batch) -> None:
        self._db = db
        self._groups = dict(batch.groups)
        self._profiles = load_bodies(db, "profiles", Profile)
        self._own_ids = {id: profile.own_id for id, profile in self._profiles.items() if profile.machine}
        self.changed: list[Record] = []

    def add(self, records: list[Record]) -> int:
        best: dict[int, Record] = {}
        for record in records:
            rival = best.setdefault(record[ID], record)
            if rival is not record and self._replaces(record, rival):
                best[record[ID]] = record
        ids = sorted(best)  # in the table's own order, each page is visited once
        held = self._with_groups(among(self._db, "SELECT * FROM records WHERE id IN", ids))
        new = len(best) - len(held)
        replaced = []
        for rival in held:
            record = best[rival[ID]]
            if record != rival and self._replaces(record, rival):
                replaced.append(rival)
            else:
                del best[rival[ID]]
        if best:
            self._remove(replaced)
            self._insert(best, ids)
        return new

    def correct(self, corrections: list[Correction]) -> list[int]:
        """Returns the groups that were withdrawn. They are remembered, since a fleet's server may still have them."""
        by_origin: dict[int, dict[int | None, int]] = defaultdict(dict)
        for fix in corrections:
            versions = by_origin[fix.origin]
            for scope in (None,) if fix.sessions is None else fix.sessions:
                versions[scope] = max(fix.version, versions.get(scope, 0))
        rows = among(self._db, "SELECT id, origin, version, session FROM record_groups WHERE origin IN", by_origin)
        outdated = {
            id: (id, origin, version, session)
            for id, origin, version, session in rows
            if version < max(by_origin[origin].get(scope, 0) for scope in (None, session))
        }
        if outdated:
            self._remove(self._select(f"SELECT * FROM records WHERE group_id IN {literal_list(outdated)}"))
            delete(self._db, "record_groups", outdated)
            insert(self._db, "withdrawn", list(outdated.values()), KEEP)
        return list(outdated)

    def mark_duplicates(self) -> None:
        """A copy is a duplicate, and does not count, while its harness has an original with the same four counts."""
        if not self.changed or not self._db.execute("SELECT 1 FROM copies LIMIT 1").fetchone():
            return
        changed = {record[FOUR_COUNTS] for record in self.changed}
        copies = self._db.execute(
            "SELECT * FROM records WHERE id IN (SELECT id FROM copies)"
            f" AND output IN {literal_list({record[4] for record in self.changed})}"
        )
        affected = self._with_groups([copy for copy in copies if copy[FOUR_COUNTS] in changed])
        if not affected:
            return
        outputs, prompts = {copy[4] for copy in affected}, {copy[3] + copy[5] for copy in affected}
        alike = self._select(
            f"SELECT * FROM records WHERE output IN {literal_list(outputs)}"
            f" AND input + cache_read IN {literal_list(prompts)}"
        )
        originals = {self._harness_and_counts(record) for record in alike if not self._groups[record[GROUP]].is_copy}
        duplicates = self._duplicates(affected)
        matched = [
            copy for copy in affected if copy[ID] not in duplicates and self._harness_and_counts(copy) in originals
        ]
        unmatched = [
            copy for copy in affected if copy[ID] in duplicates and self._harness_and_counts(copy) not in originals
        ]
        rollup.update(self._db, self._groups, add=unmatched, subtract=matched)
        flags = [(copy[ID], 1) for copy in matched] + [(copy[ID], 0) for copy in unmatched]
        insert(self._db, "copies", flags, replacing("is_duplicate"))

    def _replaces(self, record: Record, rival: Record) -> bool:
        """Whether `record` replaces `rival`, which has the same id. Their fields are never mixed."""
        ours, theirs = self._groups[record[GROUP]], self._groups[rival[GROUP]]
        # A fix corrects what was read from the same place. A copy elsewhere must not replace an original that is gone.
        if ours.version != theirs.version and (ours.session == theirs.session or ours.origin == theirs.origin != 0):
            return ours.version > theirs.version
        return self._rank(record, ours) >= self._rank(rival, theirs)

    def _rank(self, record: Record, group: RecordGroup) -> tuple[object, ...]:
        _, _, at, input, output, read, write, hour, searches, recorded = record
        profile = self._profiles[group.profile]
        most_complete = (output, input, read, write, hour, profile.is_exact)
        # A request is dated by its original, and a sum by its latest request.
        original = (at if profile.is_sum else -at, -group.began, not group.is_copy)
        best_known = (group.version, profile.model is not None, recorded, searches)
        same_everywhere = (self._own_ids.get(group.profile, group.profile), group.session)
        return most_complete, original, best_known, same_everywhere, group.origin != 0, profile.machine or ""

    def _insert(self, records: dict[int, Record], order: list[int]) -> None:
        # None can conflict, but a statement that cannot fail spares SQLite a journal.
        insert(self._db, "records", list(filter(None, map(records.get, order))), KEEP)
        added = list(records.values())
        copying = {id for id, group in self._groups.items() if group.is_copy}
        if copying:  # each starts as a duplicate, until `mark_duplicates` has looked
            insert(self._db, "copies", [(record[ID], 1) for record in added if record[GROUP] in copying])
        rollup.update(self._db, self._groups, add=[record for record in added if record[GROUP] not in copying])
        self.changed += added

    def _remove(self, records: list[Record]) -> None:
        duplicates = self._duplicates(records)
        rollup.update(self._db, self._groups, subtract=[record for record in records if record[ID] not in duplicates])
        for table in ("records", "copies"):
            delete(self._db, table, (record[ID] for record in records))
        self.changed += records

    def _duplicates(self, records: Iterable[Record]) -> set[int]:
        copies = (record[ID] for record in records if self._groups[record[GROUP]].is_copy)
        return {id for (id,) in among(self._db, "SELECT id FROM copies WHERE is_duplicate = 1 AND id IN", copies)}

    def _harness_and_counts(self, record: Record) -> tuple[object, ...]:
        return self._profiles[self._groups[record[GROUP]].profile].harness, record[FOUR_COUNTS]

    def _select(self, sql: str) -> list[Record]:
        return self._with_groups(self._db.execute(sql).fetchall())

    def _with_groups(self, records: list[Record]) -> list[Record]:
        self._groups |= load_groups(self._db, {record[GROUP] for record in records} - self._groups.keys())
        return records
