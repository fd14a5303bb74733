"""Reads the store from before the database: a file for each session and each message."""

from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

from msgspec import Struct, field

from agentcode_usage import Session, decode_json, from_ms
from agentcode_usage.plugins.opencode.messages import Message, Times


class SessionFile(Struct, gc=False):
    time: Times
    title: str | None = None
    directory: str | None = None
    parent: str | None = field(default=None, name="parentID")


def read_session_file(path: Path) -> Iterator[Session]:
    try:
        stored = decode_json(path.read_bytes(), SessionFile)
    except ValueError as error:
        yield Session(path.stem, gaps=[str(error)])
    else:
        started_at = from_ms(stored.time.created)
        yield Session(
            path.stem, title=stored.title, directory=stored.directory, parent=stored.parent, started_at=started_at
        )


class MessageFiles:
    """Tells with each message when its session started, so that a fork does not take over what it copied."""

    def __init__(self) -> None:
        self._starts: dict[Path, datetime | None] = {}

    def read(self, path: Path) -> Iterator[Session]:
        folder = path.parent
        try:
            requests = decode_json(path.read_bytes(), Message).requests()
        except ValueError as error:
            yield Session(folder.name, gaps=[str(error)])
            return
        if requests:
            yield Session(folder.name, requests, started_at=self._start(folder))

    def _start(self, folder: Path) -> datetime | None:
        if folder not in self._starts:
            files = folder.parents[1].glob(f"session/*/{folder.name}.json")
            self._starts[folder] = next((told.started_at for file in files for told in read_session_file(file)), None)
        return self._starts[folder]
