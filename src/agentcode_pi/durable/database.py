"""Reads Pi durable's SQLite storage."""

import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import ClassVar
from zlib import crc32

from msgspec import Struct, field

from agentcode_pi.durable.storage import KINDS, PLACES, Record, Storage, replay
from agentcode_usage import AgentcodeError, DatabaseParser, Session, decode_json, unknown_format

LATEST_SCHEMA = 2
SCHEMA_TABLE = "durable_schema"
ENTRIES_AT_ONCE = 1000
LATE_IDS = 1000
"""An id is taken before its commit, so an entry may arrive after some with higher ids."""


class Progress(Struct, array_like=True):
    storage: Storage = field(default_factory=Storage)
    entry: int = 0
    entry_checksum: int | None = None
    entry_commit: int = 0
    document_commit: int = 0


class Database(DatabaseParser):
    by_prefix: dict[str, Progress] = {}
    """A host may put a prefix before the tables' names, and so keep several storages in one file."""

    must_be_storage: ClassVar[bool] = True

    def parse(self, db: sqlite3.Connection, path: Path) -> Iterator[Session]:
        tables = [name for (name,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
        prefixes = [name.removesuffix(SCHEMA_TABLE) for name in tables if name.endswith(SCHEMA_TABLE)]
        if tables and not prefixes and self.must_be_storage:
            raise AgentcodeError(f"it is not a storage of Pi durable: it has no table {SCHEMA_TABLE}")
        faults: list[str] = []
        for prefix in prefixes:
            reader = _Reader(db, prefix, self.by_prefix.get(prefix, Progress()), faults)
            yield from reader.read()
            self.by_prefix[prefix] = reader.progress
        if faults:
            raise AgentcodeError(faults[0])


class PossibleDatabase(Database):
    """A database that a search found, which may be another program's."""

    must_be_storage: ClassVar[bool] = False


class _Reader:
    def __init__(self, db: sqlite3.Connection, prefix: str, progress: Progress, faults: list[str]) -> None:
        self._db = db
        self._prefix = prefix.replace('"', '""')
        self._faults = faults
        """Gaps that belong to no session."""
        self.progress = progress

    def read(self) -> Iterator[Session]:
        [(version,)] = self._query('SELECT coalesce(max(version), 0) FROM "{0}durable_schema"')
        if version > LATEST_SCHEMA:
            self._faults.append(unknown_format(f"its schema {version} is newer than {LATEST_SCHEMA}"))
        if not 1 <= version <= LATEST_SCHEMA:
            return
        checksum = self._last_checksum()
        if checksum is None or checksum != self.progress.entry_checksum:  # the file was replaced
            self.progress = Progress()
        storage = self.progress.storage
        try:
            yield from self._read_entries()
            self._read_documents()
        except sqlite3.DatabaseError as error:  # what came before a damaged page still counts
            self._faults.append(f"it cannot be read to its end: {error}")
        yield from storage.take_sessions()
        self._faults += [gap for session in storage.pending.values() for gap in session.gaps]

    def _read_entries(self) -> Iterator[Session]:
        progress, storage = self.progress, self.progress.storage
        rows = self._query(
            'SELECT id, conversation_id, commit_seq, CAST(record AS BLOB) FROM "{0}entries"'
            " WHERE id > ? AND (id > ? OR commit_seq > ?) ORDER BY id",
            *(progress.entry - LATE_IDS, progress.entry, progress.entry_commit),
        )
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
