"""Compares the files that exist with those that the ledger has read."""

import os
from contextlib import suppress

import msgspec

from agentcode_usage.base.database import Connection
from agentcode_usage.history.ledger.schema import LAST_MS, StoredGap
from agentcode_usage.history.ledger.tables import among, delete, load_bodies
from agentcode_usage.history.scan.jobs import Job, file_id
from agentcode_usage.history.scan.survey import Seen, Survey, look_at


class Changes:
    def __init__(self, db: Connection, survey: Survey) -> None:
        self.jobs: list[Job] = []
        self._gone: list[int] = []
        self._moved: list[int] = []
        self._resumed: dict[int, Job] = {}  # by the id of the bookmark to resume from
        for harness, files in survey.files.items():
            rows = db.execute("SELECT path, stamp FROM files WHERE harness = ?", (harness,))
            self._compare(harness, files, {os.fsdecode(path): stamp for path, stamp in rows})
        for id, body in among(db, "SELECT id, body FROM bookmarks WHERE id IN", self._resumed):
            with suppress(msgspec.DecodeError):  # the file is then read from its start
                self._resumed[id].continue_from(body)
        self._resumed.clear()
        # A file that held no session stops being a gap once it is no longer looked at.
        for id, harness, path, body in db.execute("SELECT id, harness, path, body FROM gaps JOIN files USING (id)"):
            if os.fsdecode(path) not in survey.files.get(harness, ()) and not _sessions_of(body):
                self._gone.append(id)

    def __bool__(self) -> bool:
        return bool(self.jobs or self._gone)

    def forget_gone_files(self, db: Connection) -> None:
        """Their requests stay. So does a gap in a session, which nothing can mend now."""
        delete(db, "files", self._gone)
        delete(db, "bookmarks", self._gone)
        idle = [id for id, gap in load_bodies(db, "gaps", StoredGap, self._gone).items() if not gap.sessions]
        delete(db, "gaps", idle + self._moved)

    def _compare(self, harness: str, files: dict[str, Seen], stamps: dict[str, str]) -> None:
        # A file out of sight is not gone: the variable that led to it may be set again tomorrow.
        gone = [path for path in stamps.keys() - files.keys() if not os.path.lexists(path)]
        self._gone += [file_id(harness, path) for path in gone]
        by_name = {_name(path): path for path in gone}
        for path, (source, stamp, size, modified) in files.items():
            known = stamps.get(path)
            if known is not None and stamp != known:
                with suppress(OSError):  # while this scan waited for its turn, another may have read further
                    _, stamp, size, modified = look_at(source, path, os.stat(path))
            if stamp and stamp == known:
                continue
            job = Job(source, harness, path, stamp, size, min(max(int(modified * 1000), 0), LAST_MS), size or 1)
            self.jobs.append(job)
            if known is not None:
                self._resumed[file_id(harness, path)] = job
            elif by_name and source.only_grows and (earlier := by_name.pop(_name(path), None)):
                job.was_moved = True  # a guess, which the bookmark's marks will check
                self._resumed[file_id(harness, earlier)] = job
                self._moved.append(file_id(harness, earlier))


def _sessions_of(gap: str) -> list[int]:
    return msgspec.json.decode(gap, type=StoredGap).sessions


def _name(path: str) -> str:
    return os.path.basename(path).removesuffix(".zst")
