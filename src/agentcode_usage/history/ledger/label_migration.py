"""Gives the rows of a format-1 ledger the labels that follow from what it holds."""

import os
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress

import msgspec

from agentcode_usage.base.database import Connection
from agentcode_usage.base.labels import clean_labels


def label_format_1(db: Connection, identify: Callable[..., int], set_id: Callable[[dict[str, str]], int]) -> None:
    """The next scan drops the paths of deleted logs, so each session's requests get their folder now."""
    sets: dict[int, dict[str, str]] = {}

    def id_of(labels: dict[str, str], sign: int = 1) -> int:
        sets[id := sign * set_id(labels)] = labels
        return id

    sessions = []
    for id, body in db.execute("SELECT id, body FROM sessions").fetchall():
        session = msgspec.json.decode(body)
        facts = {name: fact[2] for name, fact in session.get("facts", {}).items()}
        labels = clean_labels({key: facts.get(key) for key in ("channel", "thread")})
        parent = identify(session["harness"], facts["parent"]) if "parent" in facts else None
        if labels or parent:
            sessions.append((id, parent, id_of(labels, -1)))
    db.executemany("INSERT INTO session_labels VALUES (?, ?, ?)", sessions)
    if folders := [(id_of(clean_labels({}, folder)), id) for id, folder in _folders_of_sessions(db).items()]:
        db.executemany("UPDATE record_groups SET labels = ? WHERE session = ?", folders)
        of_session = "SELECT COALESCE(MAX(labels), 0) FROM record_groups WHERE session = rollup.session"
        db.execute(f"UPDATE rollup SET labels = ({of_session})")
    rows = [(id, msgspec.json.encode(labels).decode()) for id, labels in sets.items() if id]
    db.executemany("INSERT INTO label_sets VALUES (?, ?)", rows)


def _folders_of_sessions(db: Connection) -> dict[int, str]:
    """The deepest folder that holds all the files from which a session's requests were read."""
    by_origin: dict[int, set[str]] = defaultdict(set)
    for path, bookmark in db.execute("SELECT path, body FROM files JOIN bookmarks USING (id)").fetchall():
        with suppress(msgspec.DecodeError):  # a hook's row has no bookmark
            origin = msgspec.msgpack.decode(bookmark, type=list[msgspec.Raw])[0]
            by_origin[msgspec.msgpack.decode(origin, type=int)].add(os.path.dirname(os.fsdecode(path)))
    by_session: dict[int, set[str]] = defaultdict(set)
    for session, origin in db.execute("SELECT DISTINCT session, origin FROM record_groups").fetchall():
        by_session[session] |= by_origin[origin]
    found = {}
    for session, folders in by_session.items():
        with suppress(ValueError):  # there is none, or they are on several drives
            found[session] = os.path.commonpath(list(folders))
    return found
