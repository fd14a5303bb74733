"""Reads `sessions.json`, for the names and parents of sessions. Its token counts are only of each one's last run."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PureWindowsPath

from msgspec import Struct

from agentcode_usage import AgentcodeError, Session, decode_json
from agentcode_usage.plugins.openclaw.transcript import STORED_TITLE, Line

HEADER_BYTES = 1 << 16


class Entry(Struct, rename="camel", gc=False):
    session_id: str | None = None
    session_file: str | None = None
    session_started_at: float | None = None
    updated_at: float | None = None
    spawned_by: str | None = None
    label: str | None = None
    display_name: str | None = None


def described(id: str, key: str, title: str | None, parent: str | None) -> Session:
    """A subagent's key is `agent:<agent>:subagent:<id>`. It has no type but that agent."""
    agent, is_subagent, _ = key.removeprefix("agent:").partition(":subagent:")
    labels = {"subagent": agent} if is_subagent else {}
    return Session(id, title=title, title_rank=STORED_TITLE, parent=parent, labels=labels, may_lack_requests=True)


def read_index(path: Path) -> Iterator[Session]:
    try:
        entries = decode_json(path.read_bytes(), dict[str, Entry])
    except ValueError as error:
        raise AgentcodeError(str(error)) from None
    for key, entry in entries.items():
        if entry.session_id:
            parent = entries.get(entry.spawned_by or "")
            # The parent's key stands for a new session after a reset, and the index forgets the earlier one.
            is_same = parent and _start(parent, path.parent) <= (entry.session_started_at or entry.updated_at or 0)
            title = entry.label or entry.display_name
            yield described(entry.session_id, key, title, parent.session_id if parent and is_same else None)


def _start(entry: Entry, folder: Path) -> float:
    """In milliseconds. The header decides, since a reset can leave the entry's own start as it was."""
    path = folder / (PureWindowsPath(entry.session_file or "").name or f"{entry.session_id}.jsonl")
    if path.is_file():
        with suppress(OSError, ValueError), path.open("rb") as file:
            if written := decode_json(file.readline(HEADER_BYTES), Line).timestamp:
                return written.timestamp() * 1000
    return entry.session_started_at or 0
