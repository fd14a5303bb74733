"""Reads a task of the editor extension from before version 7. Its events name no model."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct

from agentcode_usage import Count, Request, Session, decode_json, from_ms, holds_usage, unknown_format


class Event(Struct, gc=False):
    ts: Annotated[int, Meta(ge=0, le=10**14)]
    say: str | None = None
    text: str | None = None


class Usage(Struct, rename="camel", gc=False):
    tokens_in: Count = 0
    tokens_out: Count = 0
    cache_reads: Count = 0
    cache_writes: Count = 0
    cost: float | None = None
    usage_missing: bool = False


def read_task(path: Path) -> Iterator[Session]:
    session = Session(path.parent.name, may_lack_requests=True)  # Restoring a checkpoint deletes events.
    try:
        events = decode_json(path.read_bytes(), list[Event])
    except ValueError as error:
        events = []
        session.gaps.append(str(error))
    if events and events[0].say == "text":
        session.title, session.started_at = events[0].text, from_ms(events[0].ts)
    for event in events:
        try:
            session.requests += _requests(session.id, event) if event.say == "api_req_started" else ()
        except ValueError as error:
            session.gaps.append(unknown_format(f"the request at {event.ts} cannot be read: {error}"))
    yield session


def _requests(task: str, event: Event) -> Iterator[Request]:
    usage, key, at = decode_json(event.text or "{}", Usage), (task, event.ts), from_ms(event.ts)
    cached = usage.cache_reads + usage.cache_writes
    if usage.tokens_in or usage.tokens_out or cached:
        # The input includes the cache, except on Anthropic's API in early versions, where it is then the smaller.
        input = usage.tokens_in - cached if usage.tokens_in >= cached else usage.tokens_in
        yield Request(
            key, at, None, input, usage.tokens_out, usage.cache_reads, usage.cache_writes, cost_usd=usage.cost
        )
    elif holds_usage(event.text):
        raise ValueError("it has token counts under unknown names")
    elif usage.usage_missing:
        yield Request(key, at, None, None, None, None, None)
