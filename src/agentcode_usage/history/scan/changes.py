"""Compares the files that exist with those that the ledger has read."""

import os

import msgspec

from agentcode_usage.history.ledger.schema import LAST_MS, Gap
from agentcode_usage.history.ledger.tables import among, delete, load_bodies
from agentcode_usage.history.scan.reading import Job, file_id
from agentcode_usage.history.scan.survey import Survey
from agentcode_usage.history.sources.base import Bookmark
from agentcode_usage.storage import Connection


class Changes:
    def __init__(self, db: Connection, survey: Survey) -> None:
        self.jobs: list[Job] = []
        self._gone: list[int] = []
        self._moved: list[int] = []
        bookmarks: dict[int, Job] = {}
        for harness, files in survey.files.items():
            rows = db.execute("SELECT path, stamp FROM files WHERE harness = ?", (harness,))
            stamps = {os.fsdecode(path): stamp for path, stamp in rows}
            # A file out of sight is not gone: the variable that led to it may be set again tomorrow.
            gone = [path for path in stamps.keys() - files.keys() if not os.path.lexists(path)]
            self._gone += [file_id(harness, path) for path in gone]
            by_name = {_name(path): path for path in gone}
            for path, (source, stamp, size, modified) in files.items():
                versioned = stamp and f"{source.version} {stamp}"
                if versioned and stamps.get(path) == versioned:
                    continue
                job = Job(harness, source, path, versioned, size, min(max(int(modified * 1000), 0), LAST_MS))
                self.jobs.append(job)
                if path in stamps:
                    bookmarks[file_id(harness, path)] = job
                elif source.only_grows and (earlier := by_name.pop(_name(path), None)):
                    job.was_moved = True  # a guess, which the bookmark's marks will check
                    bookmarks[file_id(harness, earlier)] = job
                    self._moved.append(file_id(harness, earlier))
        decode = msgspec.msgpack.Decoder(Bookmark).decode
        for id, body in among(db, "SELECT id, body FROM bookmarks WHERE id IN", bookmarks):
            bookmarks[id].bookmark = decode(body)

    def __bool__(self) -> bool:
        return bool(self.jobs or self._gone)

    def forget_gone_files(self, db: Connection) -> None:
        """Their requests stay. So does a gap in a session, which nothing can mend now."""
        delete(db, "files", self._gone)
        delete(db, "bookmarks", self._gone)
        idle = [id for id, gap in load_bodies(db, "gaps", Gap, self._gone).items() if not gap.sessions]
        delete(db, "gaps", idle + self._moved)


def _name(path: str) -> str:
    return os.path.basename(path).removesuffix(".zst")
