"""The part of the migration from format 1 that SQL cannot do. It reads rows as format 1 wrote them."""

from collections.abc import Callable
from contextlib import suppress

import msgspec

from agentcode_usage.base.database import Connection
from agentcode_usage.history.secrets import clean_title, mask_state


def upgrade_format_1(db: Connection, identify: Callable[[object], int]) -> None:
    """Mask the secrets in titles and bookmarks, and list the projects."""
    paths, leaks = set[str](), set[str]()
    for id, body in db.execute("SELECT id, body FROM sessions").fetchall():
        session = msgspec.json.decode(body)
        facts = session.get("facts", {})
        if "project" in facts:
            paths.add(facts["project"][2])
        if "title" in facts and (title := clean_title(facts["title"][2])) != facts["title"][2]:
            leaks.add(facts["title"][2])
            facts["title"][2] = title
            db.execute("UPDATE sessions SET body = ? WHERE id = ?", (msgspec.json.encode(session).decode(), id))
    projects = [{"path": path} for path in paths]
    rows = [(identify(project), msgspec.json.encode(project).decode()) for project in projects]
    db.executemany("INSERT INTO projects VALUES (?, ?)", rows)
    for id, body in db.execute("SELECT id, body FROM bookmarks").fetchall():
        with suppress(msgspec.DecodeError):
            if (masked := mask_state(body, leaks)) != body:
                db.execute("UPDATE bookmarks SET body = ? WHERE id = ?", (masked, id))
