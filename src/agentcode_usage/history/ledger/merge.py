"""Adds batches to a ledger. The result does not depend on their order, or on how the records are split among them."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

import msgspec
from msgspec import Struct
from msgspec.structs import astuple

from agentcode_usage.base.database import Connection
from agentcode_usage.history.ledger import feed, growth
from agentcode_usage.history.ledger.batch import Batch
from agentcode_usage.history.ledger.coverage import save_unseen
from agentcode_usage.history.ledger.decisions import Forgetting, load_forgettings
from agentcode_usage.history.ledger.labels import remove_unused_sets, save_session_labels
from agentcode_usage.history.ledger.record_table import RecordTable
from agentcode_usage.history.ledger.retractions import load_retracted
from agentcode_usage.history.ledger.schema import ID, LAST_MS, SessionEntry, identify, parsed_id, random_id
from agentcode_usage.history.ledger.tables import KEEP, delete, insert, load_bodies, parts, replacing, save_bodies
from agentcode_usage.history.sources.base import Bookmark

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


def merge(db: Connection, batch: Batch, *, is_import: bool = False) -> int:
    """Add a batch within the caller's write transaction. Returns how many records were new."""
    save_bodies(db, "profiles", batch.profiles.items())
    save_bodies(db, "label_sets", batch.label_sets.items())
    insert(db, "record_groups", [(id, *astuple(group)) for id, group in batch.groups.items()], KEEP)
    save_bodies(db, "decisions", {identify(decision): decision for decision in batch.decisions}.items())
    save_unseen(db, batch.unseen)
    forgettings = load_forgettings(db)
    just_forgotten = {parsed_id(each.session) for each in batch.decisions if isinstance(each, Forgetting)}
    held = load_bodies(db, "sessions", SessionEntry, batch.sessions.keys() | just_forgotten)
    last_before = {id: entry.last for id, entry in held.items()}
    retractions_before = {id: entry.retractions for id, entry in held.items()}
    known = (*held.items(), *batch.sessions.items())
    titles = {title for id, entry in known if id in forgettings and (title := entry.fact("title"))}
    sessions = _merge_sessions(db, held, batch.sessions, forgettings)
    retracted = load_retracted(db, batch.sessions | held, {each.session for each in batch.groups.values()}, forgettings)
    records = RecordTable(db, batch, forgettings, retracted)
    records.retract([id for id, before in retractions_before.items() if held[id].retractions != before])
    records.forget(just_forgotten)
    records.add(batch.records)
    withdrawn = records.correct(batch.corrections)
    records.remove_superseded(last_before)
    records.mark_duplicates()
    growth.save_values(db, batch.sum_values)
    records.note_sums({id: entry.latest for id, entry in held.items()})
    if (records.changed or sessions) and feed.is_started(db):
        since = dict.fromkeys(sessions, LAST_MS) | records.earliest_changes()
        feed.append(db, since, None if is_import else records.additions())
    if with_forgotten := just_forgotten | records.with_forgotten:
        records.remove_empty_groups(with_forgotten)
    if with_forgotten or withdrawn:
        remove_unused_sets(db)
    if (records.changed or sessions or withdrawn) and db.execute("SELECT 1 FROM outbox LIMIT 1").fetchone():
        append_to_outbox(db, Changed(sessions, [record[ID] for record in records.changed], withdrawn).split())
        # A ledger that has left its fleet stops keeping track. If it comes back, it sends everything.
        entries = "(SELECT MAX(position) FROM outbox) - (SELECT MIN(position) FROM outbox)"
        db.execute(f"DELETE FROM outbox WHERE {entries} > ?", (MAX_OUTBOX_ENTRIES,))
    delete(db, "gaps", [id for id, gap in batch.gaps.items() if gap is None])
    save_bodies(db, "gaps", [(id, gap) for id, gap in batch.gaps.items() if gap])
    files = {file.id: file for file in batch.files}.values()
    insert(db, "files", [(file.id, file.harness, file.path, file.stamp) for file in files], replacing("stamp"))
    bookmarks = {file.id: file.bookmark for file in files}
    if titles or just_forgotten:
        stored = dict(db.execute("SELECT id, body FROM bookmarks").fetchall()) if just_forgotten else {}
        bookmarks |= _without_titles(stored | bookmarks, titles, forgettings)
    insert(db, "bookmarks", list(bookmarks.items()), replacing("body"))
    return len(records.new_ids)


def append_to_outbox(db: Connection, entries: list[Changed]) -> None:
    insert(db, "outbox (entry_id, body)", [(random_id(), msgspec.msgpack.encode(entry)) for entry in entries])


def _merge_sessions(
    db: Connection,
    held: dict[int, SessionEntry],
    incoming: dict[int, SessionEntry],
    forgettings: Mapping[int, list[Forgetting]],
) -> list[int]:
    """Returns the ids of the sessions that changed."""
    changed = {}
    for id, entry in (incoming | held).items():
        before = msgspec.msgpack.encode(entry) if id in held else None
        if before and id in incoming:
            entry.merge(incoming[id])
        for forgetting in forgettings.get(id, ()):
            entry.is_forgotten |= forgetting.until is not None
            for name in ("title", "channel", "thread") if forgetting.until else ("title",):
                entry.facts.pop(name, None)
            if forgetting.until:
                entry.labels.clear()
        if not before or msgspec.msgpack.encode(entry) != before:
            changed[id] = entry
    save_bodies(db, "sessions", changed.items())
    save_session_labels(db, changed)
    projects = {entry.project for entry in changed.values()} - {None}
    save_bodies(db, "projects", [(identify(project), project) for project in projects])
    return list(changed)


def _without_titles(
    bookmarks: dict[int, bytes], titles: set[str], forgettings: Mapping[int, list[Forgetting]]
) -> dict[int, bytes]:
    """The bookmarks whose parsers may remember a forgotten title, without that state. Their files are read anew."""
    starts = [title.removesuffix("…")[:20].encode() for title in titles]
    cleaned = {}
    for id, body in bookmarks.items():
        with suppress(msgspec.DecodeError):
            bookmark = msgspec.msgpack.decode(body, type=Bookmark)
            is_all_forgotten = bookmark.sessions and bookmark.sessions <= forgettings.keys()
            if is_all_forgotten or any(start in body for start in starts):
                bookmark.drop_state()
                cleaned[id] = msgspec.msgpack.encode(bookmark)
    return cleaned
