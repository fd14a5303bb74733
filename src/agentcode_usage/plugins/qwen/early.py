"""Reads the chats of early versions, such as 0.1, which kept each as one document below `tmp`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec import Struct

from agentcode_usage import Instant, Session, decode_json
from agentcode_usage.plugins.qwen.counts import Counts


class Message(Struct):
    id: str
    timestamp: Instant
    type: str
    content: Any = None
    model: str | None = None
    tokens: Counts | None = None


class Document(Struct, rename="camel"):
    session_id: str
    messages: list[Message]
    start_time: Instant | None = None


def read_document(path: Path) -> Iterator[Session]:
    chat = decode_json(path.read_bytes(), Document)
    requests = [each.tokens.request(each.id, each.timestamp, each.model) for each in chat.messages if each.tokens]
    prompts = (each.content for each in chat.messages if each.type == "user" and isinstance(each.content, str))
    yield Session(chat.session_id, requests, title=next(prompts, None), started_at=chat.start_time)
