"""Reads Pi durable's SQLite storage."""

import sqlite3
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import ClassVar, Self
from zlib import crc32

from msgspec import Struct, field

from agentcode_pi.durable.storage import KINDS, PLACES, Record, Storage, replay
from agentcode_usage import AgentcodeError, DatabaseParser, Session, decode_json, unknown_format

LATEST_SCHEMA = 2
SCHEMA_TABLE = "durable_schema"
ENTRIES_AT_ONCE = 1000
LATE_IDS = 1000
"""An id is taken before its commit, so an entry may arrive after some with higher ids."""

_IS_NEW = "id > ? AND (id > ? OR commit_seq > ?)"


class Progress(Struct, array_like=True):
    storage: Storage = field(default_factory=Storage)
    entry: int = 0
    entry_checksum: int | None = None
    entry_commit: int = 0
    document_commit: int = 0


class Part(Struct):
    """Some conversations of a storage, with the entries that it had when its first read was split."""

    prefix: str
    conversations: list[int]
    entry: int
    entry_commit: int


class Database(DatabaseParser):
    by_prefix: dict[str, Progress] = {}
    """A host may put a prefix before the tables' names, and so keep several storages in one file."""
    part: Part | None = None

    must_be_storage: ClassVar[bool] = True

    def parse(self, db: sqlite3.Connection, path: Path) -> Iterator[Session]:
        faults: list[str] = []
        for prefix in [self.part.prefix] if self.part else self._prefixes(db):
            reader = _Reader(db, prefix, self.by_prefix.get(prefix, Progress()), faults)
            yield from reader.read_part(self.part) if self.part else reader.read()
            self.by_prefix[prefix] = reader.progress
        if faults:
            raise AgentcodeError(faults[0])

    def split(self, db: sqlite3.Connection, count: int) -> list[Self]:
        """The parts read only entries. The documents are checked against those, so they are read after the join."""
        prefixes, parts = self._prefixes(db), []
        for prefix in prefixes:
            reader = _Reader(db, prefix, self.by_prefix.setdefault(prefix, Progress()), [])
            parts += reader.split(prefix, max(count // len(prefixes), 1))
        return [type(self)(part=part) for part in parts]

    def join(self, parts: Sequence[Self]) -> None:
        for part in parts:
            for prefix, progress in part.by_prefix.items():
                storage = self.by_prefix[prefix].storage
                storage.conversations |= progress.storage.conversations
                storage.pending |= progress.storage.pending

    def _prefixes(self, db: sqlite3.Connection) -> list[str]:
        tables = [name for (name,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
        prefixes = [name.removesuffix(SCHEMA_TABLE) for name in tables if name.endswith(SCHEMA_TABLE)]
        if tables and not prefixes and self.must_be_storage:
            raise AgentcodeError(f"it is not a storage of Pi durable: it has no table {SCHEMA_TABLE}")
        return prefixes


class PossibleDatabase(Database):
    """A database that a search found, which may be another program's."""

    must_be_storage: ClassVar[bool] = False


def _bounds(read: Progress | Part) -> tuple[int, int, int]:
    """The values for `_IS_NEW`."""
    return read.entry - LATE_IDS, read.entry, read.entry_commit


class _Reader:
    def __init__(self, db: sqlite3.Connection, prefix: str, progress: Progress, faults: list[str]) -> None:
        self._db = db
        self._prefix = prefix.replace('"', '""')
        self._faults = faults
        """Gaps that belong to no session."""
        self.progress = progress

    def read(self) -> Iterator[Session]:
        if not self._has_known_schema():
            return
        checksum = self._last_checksum()
        if checksum is None or checksum != self.progress.entry_checksum:  # the file was replaced
            self.progress = Progress()
        storage = self.progress.storage
        try:
            yield from self._read_entries(_IS_NEW, *_bounds(self.progress))
            self._read_documents()
        except sqlite3.DatabaseError as error:  # what came before a damaged page still counts
            self._faults.append(f"it cannot be read to its end: {error}")
        yield from storage.take_sessions()
        self._faults += [gap for session in storage.pending.values() for gap in session.gaps]

    def split(self, prefix: str, count: int) -> list[Part]:
        """Move the progress to the last entry, and return the parts that must be read in its place."""
        progress = self.progress
        if not self._has_known_schema():
            return []
        [(progress.entry, progress.entry_commit)] = self._query(
            'SELECT coalesce(max(id), 0), coalesce(max(commit_seq), 0) FROM "{0}entries"'
            ' WHERE id > (SELECT max(id) FROM "{0}entries") - ?',
            LATE_IDS,
        )
        progress.entry_checksum = self._last_checksum()
        shares: list[list[int]] = [[] for _ in range(count)]
        for index, family in enumerate(families := self._families()):
            shares[index * count // len(families)] += family  # neighbours mostly lie on the same pages of the file
        return [Part(prefix, share, progress.entry, progress.entry_commit) for share in shares if share]

    def read_part(self, part: Part) -> Iterator[Session]:
        own = f'SELECT id FROM "{{0}}entries" WHERE conversation_id IN ({", ".join(map(str, part.conversations))})'
        yield from self._read_entries(f"id IN ({own}) AND NOT ({_IS_NEW})", *_bounds(part))
        yield from self.progress.storage.take_sessions()

    def _families(self) -> list[list[int]]:
        """The conversations, grouped so that each is with its owner and with the one that it was forked from."""
        families = {id: [id] for (id,) in self._query('SELECT DISTINCT conversation_id FROM "{0}entries"')}
        for id, raw in self._query('SELECT id, CAST(record AS BLOB) FROM "{0}conversations"'):
            record = decode_json(raw, Record)
            for other in (each.conversation_id for each in (record.owner, record.parent) if each):
                if id in families and other in families and families[id] is not families[other]:
                    smaller, larger = sorted((families[id], families[other]), key=len)
                    larger += smaller
                    families |= dict.fromkeys(smaller, larger)
        return [family for id, family in families.items() if family[0] == id]

    def _has_known_schema(self) -> bool:
        [(version,)] = self._query('SELECT coalesce(max(version), 0) FROM "{0}durable_schema"')
        if version > LATEST_SCHEMA:
            self._faults.append(unknown_format(f"its schema {version} is newer than {LATEST_SCHEMA}"))
        return bool(1 <= version <= LATEST_SCHEMA)

    def _read_entries(self, condition: str, *values: int) -> Iterator[Session]:
        progress, storage = self.progress, self.progress.storage
        columns = "id, conversation_id, commit_seq, CAST(record AS BLOB)"
        rows = self._query(f'SELECT {columns} FROM "{{0}}entries" WHERE {condition} ORDER BY id', *values)
        for count, (id, conversation, commit, record) in enumerate(rows, 1):
            self._read_conversation(conversation)
            try:
                storage.add_entry(record, conversation)
            except ValueError as error:
                storage.add_gap(conversation, f"entry {id} cannot be read: {error}")
                storage.lose_entry(conversation, commit)
            progress.entry, progress.entry_commit = max(progress.entry, id), max(progress.entry_commit, commit)
            if count % ENTRIES_AT_ONCE == 0:
                yield from storage.take_sessions()
        progress.entry_checksum = self._last_checksum()

    def _last_checksum(self) -> int | None:
        last = self._query('SELECT CAST(record AS BLOB) FROM "{0}entries" WHERE id = ?', self.progress.entry).fetchone()
        return crc32(last[0]) if last else None

    def _read_conversation(self, id: int) -> None:
        if id in self.progress.storage.conversations:
            return
        for (record,) in self._query('SELECT CAST(record AS BLOB) FROM "{0}conversations" WHERE id = ?', id):
            try:
                self.progress.storage.add_conversation(decode_json(record, Record))
            except ValueError as error:
                self.progress.storage.add_gap(id, f"conversation {id} cannot be read: {error}")

    def _read_documents(self) -> None:
        progress, storage = self.progress, self.progress.storage
        changed = self._query(
            'SELECT id, d.kind, owner_id, max(seq) FROM "{0}documents" d'
            ' JOIN "{0}document_revisions" ON document_id = id'
            " WHERE d.kind IN (?, ?, ?) AND retired_at IS NULL AND seq > ? GROUP BY id",
            *(f'"{kind}"' for kind in KINDS),  # the column holds JSON
            progress.document_commit,
        )
        for id, quoted, conversation, commit in changed:
            kind = quoted.strip('"')
            if kind != PLACES:
                self._read_conversation(conversation)
            try:
                storage.add_document(kind, conversation, commit, self._value(id))
            except ValueError as error:
                storage.add_gap(conversation, f"document {id} ({kind}) cannot be read: {error}")
            progress.document_commit = max(progress.document_commit, commit)

    def _value(self, document: int) -> object:
        revisions = self._query(
            'SELECT kind, CAST(content AS BLOB) FROM "{0}document_revisions" WHERE document_id = ? AND seq >='
            """ (SELECT max(seq) FROM "{0}document_revisions" WHERE document_id = ? AND kind = 'base') ORDER BY seq""",
            *(document, document),
        )
        return replay((kind, decode_json(content, object)) for kind, content in revisions)

    def _query(self, sql: str, *values: object) -> sqlite3.Cursor:
        return self._db.execute(sql.format(self._prefix), values)
