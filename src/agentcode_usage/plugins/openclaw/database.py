"""Reads what is new in an agent's database: its live transcripts, and the archives of deleted and idle ones."""

import io
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from sqlite3 import Connection, OperationalError
from zlib import crc32

from msgspec import Struct, field, msgpack

from agentcode_usage import DatabaseParser, Session
from agentcode_usage.plugins.openclaw.index import described
from agentcode_usage.plugins.openclaw.transcript import Transcript, agent_of

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

ARCHIVES = ("session_transcript_archives", "session_transcript_cold_archives")
MAX_LINE_BYTES = 256 << 20
MAX_DAMAGED_LINES = 1000

_ZSTD = b"\x28\xb5\x2f\xfd"
# This takes one step in the index for each session, where DISTINCT would take one for each row.
_LAST_ROWS = """WITH RECURSIVE ids(id) AS (
        SELECT min(session_id) FROM transcript_events
        UNION ALL SELECT (SELECT min(session_id) FROM transcript_events WHERE session_id > id) FROM ids WHERE id NOTNULL
    ) SELECT id, (SELECT max(seq) FROM transcript_events WHERE session_id = id) FROM ids WHERE id NOTNULL"""
# A subagent names its parent's key, which stands for a new session after each reset.
_DESCRIPTIONS = """SELECT session_id, session_key, coalesce(label, display_name), (
        SELECT session_id FROM session_windows parent
        WHERE parent.session_key = own.spawned_by AND parent.created_at <= own.created_at
        ORDER BY parent.created_at DESC LIMIT 1
    ) FROM session_windows own LEFT JOIN (SELECT current_session_id, label FROM session_nodes)
    ON current_session_id = session_id"""


class Progress(Struct, array_like=True):
    seq: int = -1
    written: str = ""
    """When that row was written. A transcript that was rewritten has another row under its number."""
    transcript: Transcript = field(default_factory=Transcript)


class Database(DatabaseParser):
    live: dict[str, Progress] = {}
    archives: set[str] = set()
    descriptions: set[int] = set()
    """Checksums of the names and parents that were given already."""

    def parse(self, db: Connection, path: Path) -> Iterator[Session]:
        """Early versions have the database without transcripts, and keep those in files."""
        tables = {name for (name,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}
        agent = agent_of(path)
        if "transcript_events" in tables:
            yield from self._read_live(db, agent)
        read_before, self.archives = self.archives, set()
        for table in tables.intersection(ARCHIVES):
            listed = f"SELECT rowid, session_id, generation FROM {table} WHERE archive_blob NOTNULL"
            for row, id, generation in db.execute(listed).fetchall():
                self.archives.add(name := f"{id} {generation} {ARCHIVES.index(table)}")
                if name not in read_before:
                    select = f"SELECT CAST(archive_blob AS BLOB) FROM {table} WHERE rowid = ?"
                    yield _read_archive(db.execute(select, [row]).fetchone()[0], str(id), agent)
        yield from self._describe(db)

    def _describe(self, db: Connection) -> Iterator[Session]:
        try:
            rows = db.execute(_DESCRIPTIONS)
        except OperationalError:  # Other versions have other tables for this, and no count depends on it.
            return
        before, self.descriptions = self.descriptions, set()
        for id, key, title, parent in rows:
            self.descriptions.add(checksum := crc32(msgpack.encode((id, key, title, parent))))
            if checksum not in before:
                yield described(id, str(key), title, parent)

    def _read_live(self, db: Connection, agent: str | None) -> Iterator[Session]:
        has_zstd = db.execute("SELECT 1 FROM pragma_table_info('transcript_events') WHERE name = 'event_zstd'")
        event = "coalesce(event_json, event_zstd, '')" if has_zstd.fetchone() else "coalesce(event_json, '')"
        written = "SELECT printf('%s', created_at) FROM transcript_events WHERE session_id = ? AND seq = ?"
        new_rows = (
            f"SELECT seq, CAST({event} AS BLOB) FROM transcript_events WHERE session_id = ? AND seq > ? ORDER BY 1"
        )
        before, self.live = self.live, {}
        for id, last in db.execute(_LAST_ROWS).fetchall():
            progress = before.get(id)
            if not progress or db.execute(written, [id, progress.seq]).fetchone() != (progress.written,):
                progress = Progress(transcript=Transcript(id))
            self.live[id] = progress
            if last != progress.seq:
                session = progress.transcript.part(id, agent)
                for seq, stored in db.execute(new_rows, [id, progress.seq]):
                    _read_lines(stored, progress.transcript, session, f"event {seq} of session {id}", is_one=True)
                progress.seq, progress.written = last, db.execute(written, [id, last]).fetchone()[0]
                yield session


def _read_archive(stored: bytes, id: str, agent: str | None) -> Session:
    transcript = Transcript(id)
    session = transcript.part(id, agent)
    _read_lines(stored, transcript, session, f"the archive of session {id}", is_one=False)
    return session


def _read_lines(stored: bytes, transcript: Transcript, session: Session, where: str, *, is_one: bool) -> None:
    file = zstd.open(io.BytesIO(stored)) if stored.startswith(_ZSTD) else io.BytesIO(stored)
    try:
        lines: Iterable[bytes] = (
            [file.read(MAX_LINE_BYTES)] if is_one else iter(lambda: file.readline(MAX_LINE_BYTES), b"")
        )
        for number, line in enumerate(lines, 1):
            try:
                if is_one or not line.isspace():
                    transcript.read_text(line, session)
            except ValueError as error:
                session.gaps.append(f"{where}{'' if is_one else f', line {number}'}: {error}")
                if len(line) == MAX_LINE_BYTES or len(session.gaps) > MAX_DAMAGED_LINES:
                    return
    except (zstd.ZstdError, EOFError):
        session.gaps.append(f"{where}: its compressed data is damaged")
