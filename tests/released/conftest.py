"""Puts a release's stores into the test's home, as that release left them."""

import json
import os
import sqlite3
from contextlib import ExitStack, closing
from datetime import datetime
from pathlib import Path

import msgspec
import pytest
from xxhash import xxh3_64_intdigest

from agentcode_usage import Environment
from tests.released.homes import HOME, open_host

FOLDERS = sorted(Path(__file__).parent.glob("format-*"))


class Release:
    def __init__(self, folder, home, hosts):
        self.folder, self._home, self._hosts = folder, home, hosts
        expected = json.loads((folder / "expected.json").read_bytes())
        self.now, self.local, self.fleet = datetime.fromisoformat(expected["now"]), expected["local"], expected["fleet"]

    def restore(self, *dumps):
        for dump in dumps:
            with self._connect(Path(dump).name.removesuffix("-midway")) as db:
                db.executescript((self.folder / f"{dump}.sql").read_text("utf-8"))

    def adopt_logs(self, *, touched=False):
        """Make the restored ledger one that read its logs in the test's home, where they now are.

        A test cannot write to the home in which the stores were made, so the paths are changed, along with the ids
        that are hashes of them. The bookmarks' contents stay. Unless the logs count as `touched`, the ledger also
        gets their present stamps, and so finds them unchanged.
        """
        with self._connect("ledger") as db, db:
            logs = db.execute("SELECT id, harness, path, stamp FROM files WHERE harness != ''").fetchall()
            for id, harness, old_path, stamp in logs:
                assert id == _file_id(harness, old_path)
                path = self._home / Path(os.fsdecode(old_path)).relative_to(HOME)
                stamp = stamp if touched else _restamped(stamp, path)
                db.execute("UPDATE files SET path = ?, stamp = ? WHERE id = ?", (bytes(path), stamp, id))
                db.execute("UPDATE gaps SET body = json_replace(body, '$.path', ?) WHERE id = ?", (str(path), id))
                for table in ("files", "bookmarks", "gaps"):
                    db.execute(f"UPDATE {table} SET id = ? WHERE id = ?", (_file_id(harness, bytes(path)), id))

    def host(self, sessions=(), *, home=None, now=None, **options):
        return self._hosts.enter_context(open_host(home or self._home, now or self.now, sessions, **options))

    def _connect(self, store):
        folder = Environment(self._home, {}).data_folder
        folder.mkdir(parents=True, exist_ok=True)
        db = sqlite3.connect(folder / f"{store}.db")
        db.execute("PRAGMA synchronous = OFF")
        return closing(db)


# These two repeat what format 1 did. They must not follow today's code.
def _file_id(harness, path):
    return xxh3_64_intdigest(msgspec.msgpack.encode((harness, path))) - 2**63


def _restamped(stamp, path):
    source_version, status = stamp.split()[0], path.stat()
    last = status.st_ino if path.suffix in (".db", ".sqlite") else status.st_ctime_ns
    return f"{source_version} {status.st_size} {status.st_mtime_ns} {last}"


@pytest.fixture(params=FOLDERS, ids=lambda folder: folder.name)
def release(request, home):
    with ExitStack() as hosts:
        yield Release(request.param, home, hosts)
