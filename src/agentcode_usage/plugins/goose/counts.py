"""How goose's counts become requests, wherever it stored them."""

import re
from datetime import datetime
from typing import Annotated

from msgspec import Meta, Struct

from agentcode_usage import Count, Request, from_ms

Timestamp = Annotated[int, Meta(ge=0, le=10**14)]
"""Unix seconds or, from `MILLISECONDS_FROM` on, milliseconds."""

MILLISECONDS_FROM = 10**10

UNNAMED_TITLE, LEGACY_TITLE, PROMPT_TITLE, STORED_TITLE = range(4)
"""The ranks of titles. The first prompt has the lowest where the name is empty, and the third for a placeholder."""

AGENT_PROVIDERS = {
    "claude-code": "claude",
    "claude-acp": "claude",
    "codex": "codex",
    "codex-acp": "codex",
    "gemini-cli": "gemini",
    "gemini-acp": "gemini",
    "copilot-acp": "copilot",
    "pi-acp": "pi",
}
"""The providers that run another agent program, and the harness of that program, which keeps logs of its own."""

_TIMED_NAME = re.compile(r"\d{8}_\d{6}(?=[ .(]|-[A-Z]|[_-]conflict)")
_COPY_SUFFIX = re.compile(
    r"(\.sync-conflict-.*|[_.]conflict[-_\d]*| \(.*conflict.*\)| \(\d+\)| (- )?copy.*| \d)$", re.I
)


class Counts(Struct, rename="camel", gc=False):
    input_tokens: Count | None = None
    """goose includes the cached tokens, for every provider."""
    output_tokens: Count | None = None
    cache_read_tokens: Count | None = None
    cache_write_tokens: Count | None = None
    cost: float | None = None

    def fingerprint(self) -> str:
        return f"{self.input_tokens} {self.output_tokens} {self.cache_read_tokens} {self.cache_write_tokens}"

    def request(self, key: str, at: datetime, model: str | None) -> Request:
        prompt, read, write = self.input_tokens, self.cache_read_tokens, self.cache_write_tokens
        if not prompt:  # No prompt is empty. Some gateways report zeros.
            return Request(key, at, model, None, self.output_tokens or None, None, None, cost_usd=self.cost)
        read, write = read or 0, write or 0  # goose leaves these out for a provider without such a cache.
        return Request(
            key, at, model, max(prompt - read - write, 0), self.output_tokens, read, write, cost_usd=self.cost
        )

    def sum(self, session: str, at: datetime, model: str | None = None) -> Request:
        """The key is the same for a legacy file and for the row that goose made of it."""
        total = self.request(f"sum {session}", at, model)
        total.is_sum = True
        if not (total.cache_read or total.cache_write):  # older versions did not count the cache apart
            total.cache_read = total.cache_write = None
        return total


def original_name(name: str) -> str:
    """The id of a legacy session, from the name of its file, which may be a sync tool's conflict copy."""
    timed = _TIMED_NAME.match(name)
    return timed[0] if timed else _COPY_SUFFIX.sub("", name)


def instant(timestamp: int) -> datetime:
    return from_ms(timestamp if timestamp >= MILLISECONDS_FROM else timestamp * 1000)
