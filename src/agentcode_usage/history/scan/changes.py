"""Compares the files that exist with those that the ledger has read."""

import os
import sys
from collections.abc import Mapping
from contextlib import suppress
from itertools import chain

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from agentcode_usage.base.database import Connection
from agentcode_usage.history.ledger.schema import LAST_MS, StoredGap, identify
from agentcode_usage.history.ledger.tables import among, delete, load_bodies, save_bodies
from agentcode_usage.history.scan.discovery import Discovery
from agentcode_usage.history.scan.listing import Candidates, FoundFile, inspect_file
from agentcode_usage.history.sources.base import Bookmark, Source
from agentcode_usage.history.sources.json_lines import JsonLines

FEW_FILES, FEW_BYTES = 200, 8 << 20

# A gap's body leaves out an empty list of sessions. To decode every gap would slow each scan of an open host.
_DOUBTFUL_FILES = """
    SELECT id, harness, path, stamp, body LIKE '%"sessions":[%' AS has_sessions FROM gaps CROSS JOIN files USING (id)
    WHERE stamp = '' OR NOT has_sessions
"""

_Difference = tuple[dict[str, FoundFile], dict[str, str]]
"""The files that were found and the stamps that the ledger has, by path, without those that agree."""


class Job(Struct, gc=False):
    """A file that is new or has changed."""

    source: Source
    harness: str
    path: str
    stamp: str
    size: int
    modified: int
    unread_bytes: int
    was_moved: bool = False
    bookmark: bytes = b""
    can_resume: bool = False
    is_correction: bool = False
    folder: str | None = None

    def continue_from(self, saved: bytes) -> None:
        bookmark = msgspec.msgpack.decode(saved, type=Bookmark)
        is_current = bookmark.version == self.source.version
        self.bookmark, self.is_correction = saved, bookmark.is_correcting or not is_current
        # A log that changed without growing was edited, perhaps in a part that the bookmark's checksums do not cover.
        if is_current and (not isinstance(self.source, JsonLines) or self.was_moved or self.size > bookmark.size):
            self.can_resume, self.unread_bytes = True, max(self.size - bookmark.offset, 1)


class Changes:
    def __init__(self, db: Connection, found: Discovery) -> None:
        self.jobs: list[Job] = []
        self.gone: list[int] = []
        self._moved: list[int] = []
        self._resumed: dict[int, Job] = {}  # by the id of the bookmark to resume from
        for harness, (files, stamps) in _differences(db, found.candidates).items():
            self._compare(harness, files, stamps)
        for job in self.jobs:
            job.folder = found.folders[job.harness].of(job.path)
        for id, body in among(db, "SELECT id, body FROM bookmarks WHERE id IN", self._resumed):
            with suppress(msgspec.DecodeError):  # the file is then read from its start
                self._resumed[id].continue_from(body)
        self._resumed.clear()
        self.unsettled = {job.path for job in self.jobs if found.candidates[job.harness].settle}
        """The watched files that the next scan must compare again, even if they do not change."""
        # A file that held no session stops being a gap once it is no longer looked at, perhaps by another process.
        self._failing: set[str] = set()  # each scan tries these again
        for id, harness, path, stamp, has_sessions in db.execute(_DOUBTFUL_FILES).fetchall():
            if not stamp:
                self._failing.add(os.fsdecode(path))
            if has_sessions:
                continue
            self.unsettled.add(name := os.fsdecode(path))
            looked_at = found.candidates.get(harness)
            if not looked_at or (looked_at.is_whole and name not in looked_at.files):
                self.gone.append(id)

    def are_few(self) -> bool:
        """Whether reading them takes only a moment, as far as it will ever get."""
        jobs = [job for job in self.jobs if job.path not in self._failing]
        # The size of a database says nothing of how much it has gained.
        new_bytes = sum(job.unread_bytes for job in jobs if isinstance(job.source, JsonLines) or not job.can_resume)
        return len(jobs) <= FEW_FILES and new_bytes <= FEW_BYTES

    def remove_gone_files(self, db: Connection) -> None:
        """The requests of these files stay. So does a gap in a session, because that loss is now permanent."""
        delete(db, "files", self.gone)
        delete(db, "bookmarks", self.gone)
        gaps = load_bodies(db, "gaps", StoredGap, self.gone)
        save_bodies(db, "gaps", [(id, replace(gap, is_gone=True)) for id, gap in gaps.items()])
        delete(db, "gaps", [id for id, gap in gaps.items() if not gap.sessions] + self._moved)

    def _compare(self, harness: str, files: dict[str, FoundFile], stamps: dict[str, str]) -> None:
        # A file that was not found is not necessarily gone: the variable that led to it may be set again tomorrow.
        gone = [path for path in stamps.keys() - files.keys() if not os.path.lexists(path)]
        self.gone += [file_id(harness, path) for path in gone]
        by_name = {log_name(path): path for path in gone}
        for path, file in files.items():
            source, known = file.source, stamps.get(path)
            if known is not None and file.stamp != known:
                with suppress(OSError):  # while this scan waited for the lock, another may have read further
                    file = inspect_file(source, path, os.stat(path))
            if file.stamp and file.stamp == known:
                continue
            modified = min(max(int(file.modified * 1000), 0), LAST_MS)
            job = Job(source, harness, path, file.stamp, file.size, modified, file.size or 1)
            self.jobs.append(job)
            if known is not None:
                self._resumed[file_id(harness, path)] = job
            elif by_name and isinstance(source, JsonLines) and (earlier := by_name.pop(log_name(path), None)):
                job.was_moved = True  # this is a guess, which the bookmark's checksums will check
                self._resumed[file_id(harness, earlier)] = job
                self._moved.append(file_id(harness, earlier))


def _differences(db: Connection, found: Mapping[str, Candidates]) -> dict[str, _Difference]:
    """By harness. The table has no index by harness, so one pass serves all that are compared whole."""
    sql = "SELECT harness, path, stamp FROM files"
    whole = [harness for harness, each in found.items() if each.is_whole]
    ids = (file_id(harness, path) for harness, each in found.items() if not each.is_whole for path in each.files)
    rows = db.execute(f"{sql} WHERE harness IN ({', '.join('?' * len(whole))})", whole) if whole else ()
    differences: dict[str, _Difference] = {harness: (each.files.copy(), {}) for harness, each in found.items()}
    encoding, errors = sys.getfilesystemencoding(), sys.getfilesystemencodeerrors()
    for harness, name, stamp in chain(rows, among(db, f"{sql} WHERE id IN", ids)):
        files, stamps = differences[harness]
        file = files.get(path := name.decode(encoding, errors))
        if file and stamp and file.stamp == stamp:
            del files[path]
        else:
            stamps[path] = stamp
    return differences


def file_id(harness: str, path: str) -> int:
    return identify(harness, os.fsencode(path))


def log_name(path: str) -> str:
    return os.path.basename(path).removesuffix(".zst")
