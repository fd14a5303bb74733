"""What the logs of Kimi Code and kimi-cli have in common."""

from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Annotated, TypeVar

from msgspec import Meta, Raw, Struct

from agentcode_usage import Request, decode_json

T = TypeVar("T")

Milliseconds = Annotated[float, Meta(ge=0, le=10**14)]
Counts = tuple[int, int, int, int]
"""Input without the cache, output, cache reads and cache writes."""


class Part(Struct, gc=False):
    text: str = ""


def request(key: tuple[object, ...], at: datetime, model: str | None, counts: Counts) -> Request:
    """An answer whose counts are all zero is one of unknown size."""
    if any(counts):
        return Request((key, counts), at, model, *counts)
    return Request((key, counts), at, model, None, None, None, None)


def prompt_text(content: Raw) -> str | None:
    with suppress(ValueError):  # The text is used only for titles.
        parts: str | list[Part] = decode_json(bytes(content), str | list[Part])  # type: ignore[arg-type]
        return (parts if isinstance(parts, str) else "\n".join(part.text for part in parts)).strip()
    return None


def peek(path: Path, shape: type[T]) -> T | None:
    """A small file beside a log. No count depends on it, so the log is read without it."""
    with suppress(OSError, ValueError):
        if path.is_file():
            return decode_json(path.read_bytes(), shape)
    return None
