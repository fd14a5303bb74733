"""What Buzz adds to a conversation: framed prompts, the agent's identity, and places."""

import re
from collections.abc import Iterator

import msgspec
from msgspec import Struct

from agentcode_usage import decode_json

_EVENTS = ("buzz-event", "new-message-arrived-while-you-were-working")
_opening = re.compile(r"<([a-z][a-z0-9-]*)(?: [^>]*)?>").fullmatch
_identity = re.compile(r"<identity>\s*You are ([^\n]{1,200}?) \(pubkey [0-9a-f]+\)").search


class Place(Struct):
    conversation: int


class Sections(Struct):
    instructions: str | None = None


def title_of(prompt: str) -> str:
    """The first line that a person wrote. A framed prompt without an event, such as a timer's, has none."""
    lines = prompt.strip().replace("\r\n", "\n").split("\n")
    is_framed = False
    for start, tag, body in _sections(lines):
        if tag in _EVENTS:
            return _event_text(body).strip().partition("\n")[0]
        is_framed = is_framed or start == 0
    return "" if is_framed else lines[0]


def _sections(lines: list[str]) -> Iterator[tuple[int, str, list[str]]]:
    """Sections do not nest, so an event that is quoted among earlier messages is not one."""
    last_closing = {line: index for index, line in enumerate(lines) if line.startswith("</")}
    end = -1
    for start, line in enumerate(lines):
        if start > end and (match := _opening(line)) and last_closing.get(f"</{match[1]}>", 0) > start:
            end = lines.index(f"</{match[1]}>", start)
            yield start, match[1], lines[start + 1 : end]


def _event_text(lines: list[str]) -> str:
    for index, line in enumerate(lines):
        label, _, text = line.partition(":")
        if label == "Content":
            whole = "\n".join([text, *lines[index + 1 :]])
            return whole.rsplit("\nTags: ", 1)[0]
        if label == "Request":
            try:
                return decode_json(text, str)
            except ValueError:
                return text
    return ""


def agent_of(sections: bytes) -> str | None:
    """The agent's name, from the sections of a system message."""
    try:
        match = _identity(decode_json(sections, Sections).instructions or "")
    except ValueError:  # another host's
        return None
    return match[1] if match else None


def places_of(document: object) -> Iterator[tuple[int, str, str | None]]:
    """Each conversation with its channel and thread."""
    for key, place in msgspec.convert(document, dict[str, Place]).items():
        channel, _, thread = key.partition("/")
        yield place.conversation, channel, thread or None
