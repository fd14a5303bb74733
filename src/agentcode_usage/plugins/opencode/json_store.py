"""Reads the store from before the database: a file for each project, session, message and part."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from msgspec import Struct, field

from agentcode_usage import Session, decode_json, from_ms
from agentcode_usage.plugins.opencode.messages import (
    FILE_TITLE,
    Times,
    check_parts,
    read_message,
    real_title,
    repository,
    typed_text,
)


class SessionFile(Struct, gc=False):
    time: Times
    title: str | None = None
    directory: str | None = None
    parent: str | None = field(default=None, name="parentID")


class ProjectFile(Struct, gc=False):
    worktree: str | None = None


def read_session_file(path: Path) -> Iterator[Session]:
    store, session = path.parents[2], Session(_id(path), title_rank=FILE_TITLE)
    try:
        stored = decode_json(path.read_bytes(), SessionFile)
    except ValueError as error:
        session.gaps.append(str(error))
    else:
        session.directory, session.parent = stored.directory, stored.parent
        session.started_at, session.title = from_ms(stored.time.created), real_title(stored.title)
        with suppress(OSError, ValueError):  # The project only groups sessions, so the counts do not depend on it.
            project = store / "project" / f"{path.parent.name}.json"
            session.project = repository(decode_json(project.read_bytes(), ProjectFile).worktree)
        if not session.title and (first := min((store / "message" / session.id).glob("*.json"), default=None)):
            session.title = typed_text(_parts(first))
    yield session


def read_message_file(path: Path) -> Iterator[Session]:
    """Gives the start of the session with each message, so that a fork does not take over what it copied."""
    folder, session = path.parent, Session(_id(path.parent))
    stored = _stored_session(folder, folder.stat().st_mtime_ns)
    try:
        parts = list(_parts(path))
        session.requests += read_message(path.read_bytes()).requests(parts, is_subagent=bool(stored.parent))
        check_parts(parts)
    except ValueError as error:
        session.gaps.append(str(error))
    if session.requests or session.gaps:
        session.started_at = stored.started_at
        yield session


def _id(path: Path) -> str:
    """The id in the name of a file or folder, without what a sync tool adds to the name of a conflict copy."""
    return re.split(r"\W", path.name)[0] or path.name


def _parts(message: Path) -> Iterator[bytes]:
    files = {_id(path): path for path in sorted((message.parents[2] / "part" / _id(message)).glob("*.json"))}
    return (path.read_bytes() for path in files.values() if path.is_file())


@lru_cache(1024)
def _stored_session(folder: Path, _as_of: int) -> Session:
    files = folder.parents[1].glob(f"session/*/{_id(folder)}.json")
    return next((found for file in files for found in read_session_file(file)), Session(""))
