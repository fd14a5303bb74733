"""OpenCode's JSON: the message in a database row, and the files of the store from before the database."""

from collections.abc import Iterator
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct, field

from agentcode_usage import Count, Request, Session, decode_json, from_ms

Milliseconds = Annotated[float, Meta(ge=0, le=10**14)]


class Cache(Struct, gc=False):
    read: Count | None = None
    write: Count | None = None


class Tokens(Struct, gc=False):
    input: Count | None = None
    output: int | None = None
    """Negative where OpenCode took off reasoning that the provider had not included."""
    reasoning: Count | None = None
    total: int | None = None
    cache: Cache = field(default_factory=Cache)


class Times(Struct, gc=False):
    created: Milliseconds
    completed: Milliseconds | None = None


class Message(Struct, gc=False):
    role: str
    time: Times | None = None
    model: str | None = field(default=None, name="modelID")
    provider: str | None = field(default=None, name="providerID")
    cost: float | None = None
    tokens: Tokens | None = None

    @property
    def is_unfinished(self) -> bool:
        return self.role == "assistant" and not (self.time and self.time.completed)

    def requests(self) -> list[Request]:
        """One for an answer, and none for a prompt, a refusal or an answer that has no counts yet."""
        if self.role != "assistant":
            return []
        if not self.time or not self.tokens:
            raise ValueError("an answer without a time or token counts")
        tokens = self.tokens
        counts = [tokens.input, tokens.output, tokens.cache.read, tokens.cache.write]
        if not any(counts) and not tokens.reasoning:
            return []
        input, output, read, write = counts
        # Versions differ in whether `output` holds the reasoning, and one session may have been used with both.
        if output is not None and tokens.total != sum(filter(None, counts)):
            output += tokens.reasoning or 0
        # A fork copies messages under new ids.
        key = f"{self.time.created:.0f} {self.provider} {self.model} {input} {output} {read} {write}"
        at = from_ms(self.time.created)
        return [Request(key, at, self.model, input, output, read, write, cost_usd=self.cost, provider=self.provider)]


class SessionFile(Struct, gc=False):
    time: Times
    title: str | None = None
    directory: str | None = None
    parent: str | None = field(default=None, name="parentID")


def read_session_file(path: Path) -> Iterator[Session]:
    try:
        stored = decode_json(path.read_bytes(), SessionFile)
    except ValueError as error:
        yield Session(path.stem, gaps=[str(error)])
    else:
        started_at = from_ms(stored.time.created)
        yield Session(
            path.stem, title=stored.title, directory=stored.directory, parent=stored.parent, started_at=started_at
        )


def read_message_file(path: Path) -> Iterator[Session]:
    """Gives the start of the session with each message, so that a fork does not take over what it copied."""
    folder = path.parent
    try:
        requests = decode_json(path.read_bytes(), Message).requests()
    except ValueError as error:
        yield Session(folder.name, gaps=[str(error)])
        return
    if requests:
        yield Session(folder.name, requests, started_at=_start(folder, folder.stat().st_mtime_ns))


@lru_cache(1024)
def _start(folder: Path, _as_of: int) -> datetime | None:
    files = folder.parents[1].glob(f"session/*/{folder.name}.json")
    return next((found.started_at for file in files for found in read_session_file(file)), None)
