"""What a session's messages add to its sums: a title and a time. They hold no counts."""

import re
from contextlib import suppress
from sqlite3 import Connection

from msgspec import Struct

from agentcode_usage import decode_json
from agentcode_usage.plugins.hermes.rows import LAST_SECOND

_PARTS = "\0json:"
_SKILL = re.compile(r'\[IMPORTANT: The user has invoked the "([^"]*)"')
_AFTER_SKILL = "alongside the skill invocation: "
_INSTRUCTIONS = re.compile(r"\A\[(?:IMPORTANT|SYSTEM|System note|Note): .*?\](?:\n\n|\Z)", re.DOTALL)
_SUMMARIES = ("[CONTEXT COMPACTION", "[CONTEXT SUMMARY]")


class Part(Struct, gc=False):
    text: str = ""


def first_prompt(db: Connection, session: str) -> str | None:
    sql = "SELECT content FROM messages WHERE session_id = ? AND role = 'user' ORDER BY timestamp, id LIMIT 3"
    texts = (_typed(content) for (content,) in db.execute(sql, [session]).fetchall() if isinstance(content, str))
    return next(filter(None, texts), None)


def last_answer(db: Connection, session: str, before: float | None) -> float | None:
    sql = (
        "SELECT max(timestamp) FROM messages WHERE session_id = ? AND role = 'assistant' AND timestamp BETWEEN 0 AND ?"
    )
    seconds: float | None = db.execute(sql, [session, before or LAST_SECOND]).fetchone()[0]
    return seconds


def _typed(content: str) -> str:
    """What the person typed, or else the name of the skill that they chose."""
    if content.startswith(_PARTS):
        with suppress(ValueError):
            return "\n".join(part.text for part in decode_json(content.removeprefix(_PARTS), list[Part])).strip()
        return ""
    if skill := _SKILL.match(content):
        return content.partition(_AFTER_SKILL)[2].strip() or skill[1]
    return "" if content.startswith(_SUMMARIES) else _INSTRUCTIONS.sub("", content).strip()
