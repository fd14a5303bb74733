"""Reads the store from before the database: a file for each session and each message."""

from collections.abc import Iterator
from datetime import datetime
from functools import lru_cache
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


def read_message_file(path: Path) -> Iterator[Session]:
    """Tells with each message when its session started, so that a fork does not take over what it copied."""
    folder = path.parent
    try:
        requests = decode_json(path.read_bytes(), Message).requests()
    except ValueError as error:
        yield Session(folder.name, gaps=[str(error)])
        return
    if requests:
        yield Session(folder.name, requests, started_at=_start(folder, folder.stat().st_mtime_ns))


@lru_cache(1024)
def _start(folder: Path, _as_of: int) -> datetime | None:
    files = folder.parents[1].glob(f"session/*/{folder.name}.json")
    return next((told.started_at for file in files for told in read_session_file(file)), None)
