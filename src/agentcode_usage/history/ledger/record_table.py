"""Changes the table `records`, and keeps the tables `rollup` and `copies` in step with it."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping

from msgspec.structs import astuple, replace

from agentcode_usage.base.database import Connection
from agentcode_usage.history.ledger import growth, rollup
from agentcode_usage.history.ledger.arrivals import Additions
from agentcode_usage.history.ledger.batch import Batch, Correction
from agentcode_usage.history.ledger.decisions import Forgetting, split_forgotten
from agentcode_usage.history.ledger.relayed import Relayed
from agentcode_usage.history.ledger.retractions import Retracted
from agentcode_usage.history.ledger.schema import (
    AT,
    FOUR_COUNTS,
    GROUP,
    ID,
    LAST_MS,
    Profile,
    Record,
    RecordGroup,
    identify,
    size_only,
)
from agentcode_usage.history.ledger.superseded import find_superseded
from agentcode_usage.history.ledger.tables import (
    KEEP,
    among,
    delete,
    insert,
    literal_list,
    load_bodies,
    load_groups,
    replacing,
    save_bodies,
)


class RecordTable:
    def __init__(
        self,
        db: Connection,
        batch: Batch,
        forgettings: Mapping[int, list[Forgetting]],
        retracted: Mapping[int, Retracted],
    ) -> None:
        self._forgettings = forgettings
        self._retracted = retracted
        self._db = db
        self._groups = dict(batch.groups)
        self._profiles = load_bodies(db, "profiles", Profile)
        self._own_ids = {
            id: profile.own_id for id, profile in self._profiles.items() if profile.machine or profile.is_forgotten
        }
        self.changed: list[Record] = []
        self.new_ids: set[int] = set()
        """The records of the batch that the ledger did not have before."""
        self._before_growth: list[Record] = []
        self._matched: list[Record] = []  # copies that counted until their originals came
        self._removed: set[Record] = set()
        self._recounted: list[Record] = []  # copies that have become duplicates, or have ceased to be
        self.with_forgotten: set[int] = set()
        """The sessions of which records were marked as forgotten."""

    def add(self, records: list[Record]) -> None:
        if self._retracted:
            records = [record for record in records if not self._is_retracted(record)]
        best: dict[int, Record] = {}
        for record in self._with_forgotten_marked(records):
            rival = best.setdefault(record[ID], record)
            if rival is not record and self._replaces(record, rival):
                best[record[ID]] = record
        ids = sorted(best)  # in the table's own order, each page is visited once
        held = self._with_groups(among(self._db, "SELECT * FROM records WHERE id IN", ids))
        self.new_ids = best.keys() - {record[ID] for record in held}
        replaced = []
        for rival in held:
            record = best[rival[ID]]
            if record != rival and self._replaces(record, rival):
                replaced.append(rival)
                if record[AT + 1 :] != rival[AT + 1 :]:
                    self._before_growth.append(rival)
            else:
                del best[rival[ID]]
        if best:
            self._remove(replaced)
            self._insert(best, ids)

    def forget(self, sessions: Collection[int]) -> None:
        """Apply new forgettings to the records that the ledger already holds."""
        held = self._of_groups(
            [id for (id,) in among(self._db, "SELECT id FROM record_groups WHERE session IN", sessions)]
        )
        self._remove(held)
        self.add(held)

    def remove_empty_groups(self, sessions: Collection[int]) -> None:
        """A forgotten record has left its group, which would keep its labels in the ledger."""
        groups = {id for (id,) in among(self._db, "SELECT id FROM record_groups WHERE session IN", sessions)}
        delete(self._db, "record_groups", groups - {record[GROUP] for record in self._of_groups(groups)})

    def retract(self, sessions: Collection[int]) -> None:
        """Apply these sessions' new retractions to the records that the ledger already holds."""
        ids = {id for session in sessions for id in self._retracted[session].ids}
        held = self._with_groups(among(self._db, "SELECT * FROM records WHERE id IN", ids))
        with_spans = [session for session in sessions if self._retracted[session].has_spans]
        groups = among(self._db, "SELECT id FROM record_groups WHERE session IN", with_spans)
        self._remove(list(filter(self._is_retracted, {*held, *self._of_groups([id for (id,) in groups])})))

    def remove_superseded(self, last_before: Mapping[int, int]) -> None:
        """`last_before` has the time of each known session's latest request before this batch."""
        sessions = {group.session for group in self._groups.values()}
        rows = among(self._db, "SELECT id, session, version FROM record_groups WHERE session IN", sessions)
        newest = {session: version for _, session, version in sorted(rows, key=lambda row: row[2])}
        mixed = {session for _, session, version in rows if version < newest[session]}
        # Reading a session's records takes a pass over the table, which a request that was just logged does not need.
        times = ((self._groups[record[GROUP]].session, record[AT]) for record in (self.changed if mixed else ()))
        mixed &= {session for session, at in times if at <= last_before.get(session, LAST_MS)}
        records = self._of_groups([id for id, session, _ in rows if session in mixed])
        superseded = find_superseded(records, self._groups, self._profiles)
        self._remove(superseded)
        self.new_ids -= {record[ID] for record in superseded}
        in_use = {record[GROUP] for record in set(records).difference(superseded)}
        outdated = {id for id, session, version in rows if session in mixed and version < newest[session]}
        delete(self._db, "record_groups", outdated - in_use)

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
            self._remove(self._of_groups(outdated))
            delete(self._db, "record_groups", outdated)
            insert(self._db, "withdrawn", list(outdated.values()), KEEP)
        return list(outdated)

    def mark_duplicates(self) -> None:
        """A copy is a duplicate, and does not count, while its harness has an original with the same four counts.

        So is a relayed record, while the ledger has the requests that it stands for.
        """
        if not self.changed or not self._db.execute("SELECT 1 FROM copies LIMIT 1").fetchone():
            return
        changed = {record[FOUR_COUNTS] for record in self.changed}
        copies = self._db.execute(
            "SELECT * FROM records WHERE id IN (SELECT id FROM copies)"
            f" AND output IN {literal_list({record[4] for record in self.changed})}"
        )
        affected = self._with_groups([copy for copy in copies if copy[FOUR_COUNTS] in changed])
        relayed = Relayed(self._db, self._groups, self._profiles)
        affected = list({*affected, *relayed.affected_by(self.changed)})
        if not affected:
            return
        outputs, prompts = {copy[4] for copy in affected}, {copy[3] + copy[5] for copy in affected}
        alike = self._select(
            f"SELECT * FROM records WHERE output IN {literal_list(outputs)}"
            f" AND input + cache_read IN {literal_list(prompts)}"
        )
        originals = {self._harness_and_counts(record) for record in alike if not self._groups[record[GROUP]].is_copy}
        before = self._duplicates(affected)
        now = relayed.duplicates(affected) | {
            copy[ID]
            for copy in affected
            if self._groups[copy[GROUP]].is_copy and self._harness_and_counts(copy) in originals
        }
        matched = [copy for copy in affected if copy[ID] in now and copy[ID] not in before]
        unmatched = [copy for copy in affected if copy[ID] in before and copy[ID] not in now]
        rollup.update(self._db, self._groups, add=unmatched, subtract=matched)
        self._recounted += matched + unmatched
        self._matched += matched
        flags = [(copy[ID], 1) for copy in matched] + [(copy[ID], 0) for copy in unmatched]
        insert(self._db, "copies", flags, replacing("is_duplicate"))

    def note_sums(self, last_activity: Mapping[int, int]) -> None:
        """Keep the values of the sums that changed. `last_activity` is of the sessions that were known before.

        Some harnesses keep a sum's date as it grows, so a new value is dated by its session's last activity.
        """
        sums = {id for id, group in self._groups.items() if self._profiles[group.profile].is_sum}
        values = []
        for record in (record for record in self.changed if record[GROUP] in sums) if sums else ():
            latest = 0 if record in self._removed else last_activity.get(self._groups[record[GROUP]].session, 0)
            values.append(growth.value_of(record, max(record[AT], latest)))
        growth.save_values(self._db, values)

    def earliest_changes(self) -> dict[int, int]:
        """For each session whose records changed, the time from which they did. Of a sum, any part may have."""
        since: dict[int, int] = {}
        for record in (*self.changed, *self._recounted):
            group = self._groups[record[GROUP]]
            at = 0 if self._profiles[group.profile].is_sum else record[AT]
            since[group.session] = min(at, since.get(group.session, at))
        return since

    def additions(self) -> Additions:
        """An original is nothing new if a copy has counted in its place so far."""
        counted = {record[FOUR_COUNTS] for record in self._matched}
        originals = {record[ID] for record in self.changed if record[FOUR_COUNTS] in counted} if counted else set()
        return Additions(list(self.new_ids - originals), self._before_growth)

    def _is_retracted(self, record: Record) -> bool:
        return record in self._retracted.get(self._groups[record[GROUP]].session, ())

    def _with_forgotten_marked(self, records: list[Record]) -> list[Record]:
        """Move each forgotten record to a group whose profile says so."""
        affected = {id for id, group in self._groups.items() if group.session in self._forgettings}
        if not affected:
            return records
        marked = [record for record in records if record[GROUP] not in affected]
        twins: dict[int, int] = {}
        for record in records:
            if (group := record[GROUP]) in affected:
                for part, is_forgotten in split_forgotten(record, self._forgettings[self._groups[group].session]):
                    if is_forgotten and group not in twins:
                        twins[group] = self._add_forgotten_twin(self._groups[group])
                    marked.append((part[ID], twins[group], *part[AT:]) if is_forgotten else part)  # type: ignore[arg-type]
        return marked

    def _add_forgotten_twin(self, group: RecordGroup) -> int:
        profile = replace(self._profiles[group.profile], is_forgotten=True)
        twin = replace(group, profile=identify(profile), labels=size_only(group.labels))
        self.with_forgotten.add(group.session)
        id = identify(twin)
        self._groups[id], self._profiles[twin.profile], self._own_ids[twin.profile] = twin, profile, profile.own_id
        save_bodies(self._db, "profiles", [(twin.profile, profile)])
        insert(self._db, "record_groups", [(id, *astuple(twin))], KEEP)
        return id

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
        model_known = (profile.model is not None, not profile.is_provisional)
        best_known = (group.version, model_known, recorded, searches, size_only(group.labels))
        same_everywhere = (self._own_ids.get(group.profile, group.profile), group.session)
        read_where = (group.origin != 0, profile.machine or "", group.labels)
        return most_complete, original, best_known, same_everywhere, read_where

    def _insert(self, records: dict[int, Record], order: list[int]) -> None:
        # None can conflict, but a statement that cannot fail spares SQLite a journal.
        insert(self._db, "records", list(filter(None, map(records.get, order))), KEEP)
        added = list(records.values())
        copying = {id for id, group in self._groups.items() if self._may_be_duplicate(group)}
        if copying:  # each starts as a duplicate, until `mark_duplicates` has looked
            insert(self._db, "copies", [(record[ID], 1) for record in added if record[GROUP] in copying])
        rollup.update(self._db, self._groups, add=[record for record in added if record[GROUP] not in copying])
        self.changed += added

    def _remove(self, records: list[Record]) -> None:
        if not records:
            return
        duplicates = self._duplicates(records)
        rollup.update(self._db, self._groups, subtract=[record for record in records if record[ID] not in duplicates])
        for table in ("records", "copies"):
            delete(self._db, table, (record[ID] for record in records))
        self.changed += records
        self._removed.update(records)

    def _duplicates(self, records: Iterable[Record]) -> set[int]:
        copies = (record[ID] for record in records if self._may_be_duplicate(self._groups[record[GROUP]]))
        return {id for (id,) in among(self._db, "SELECT id FROM copies WHERE is_duplicate = 1 AND id IN", copies)}

    def _may_be_duplicate(self, group: RecordGroup) -> bool:
        return bool(group.is_copy or self._profiles[group.profile].also_logged_by)

    def _harness_and_counts(self, record: Record) -> tuple[object, ...]:
        return self._profiles[self._groups[record[GROUP]].profile].harness, record[FOUR_COUNTS]

    def _of_groups(self, ids: Collection[int]) -> list[Record]:
        return self._select(f"SELECT * FROM records WHERE group_id IN {literal_list(ids)}") if ids else []

    def _select(self, sql: str) -> list[Record]:
        return self._with_groups(self._db.execute(sql).fetchall())

    def _with_groups(self, records: list[Record]) -> list[Record]:
        self._groups |= load_groups(self._db, {record[GROUP] for record in records} - self._groups.keys())
        return records
