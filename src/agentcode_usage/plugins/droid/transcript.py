"""Reads a session's `.jsonl`. It has no counts, but says when, where and with which model the session ran."""

from contextlib import suppress
from datetime import datetime
from pathlib import Path

from msgspec import Struct, field

from agentcode_usage import Instant, decode_json


class Header(Struct, rename="camel", gc=False):
    cwd: str | None = None
    title: str | None = None
    session_title: str | None = None
    parent: str | None = None
    forked_at_message_id: str | None = None
    calling_session_id: str | None = None


class Message(Struct, rename="camel", gc=False):
    role: str | None = None
    model_id: str | None = None
    reasoning_effort: str | None = None


class Line(Struct, gc=False):
    type: str
    id: str | None = None
    timestamp: Instant | None = None
    message: Message = field(default_factory=Message)


class Transcript(Struct):
    """All but the header is about the session's own messages, not those that a fork copied."""

    header: Header | None = None
    compacted: str | None = None
    """The session whose manual compaction started this one."""
    has_damaged_start: bool = False
    first_at: datetime | None = None
    last_at: datetime | None = None
    models: set[str | None] = set()
    efforts: set[str | None] = set()


def read_transcript(path: Path) -> Transcript:
    """Only the first two lines decide what is counted, so a later one that cannot be read is passed over."""
    transcript = Transcript()
    if not path.is_file():
        return transcript
    with path.open("rb") as file:
        lines = (raw for raw in file if not raw.isspace())
        first = next(lines, b"")
        with suppress(ValueError):
            if decode_json(first, Line).type == "session_start":
                transcript.header = decode_json(first, Header)
        header = transcript.header or Header()
        transcript.has_damaged_start = not transcript.header and first.endswith(b"\n")
        last_copied = header.forked_at_message_id
        for number, raw in enumerate(lines, 2):
            try:
                line = decode_json(raw, Line)
            except ValueError:
                transcript.has_damaged_start |= number == 2 and bool(header.parent) and raw.endswith(b"\n")
                continue
            if number == 2 and line.type == "compaction_state" and not header.forked_at_message_id:
                transcript.compacted = header.parent
            if last_copied:
                last_copied = None if line.id == last_copied else last_copied
            elif line.type == "message" and line.timestamp:
                transcript.first_at, transcript.last_at = transcript.first_at or line.timestamp, line.timestamp
                if line.message.role == "assistant":
                    transcript.models.add(line.message.model_id)
                    transcript.efforts.add(line.message.reasoning_effort)
    return transcript
