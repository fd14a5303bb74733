"""The messages that Pi's command line and its durable storage have in common."""

from datetime import datetime
from typing import Annotated, Any

from msgspec import Meta, Raw, Struct, field

from agentcode_usage import Count, Request, decode_json, unknown_format

Milliseconds = Annotated[int, Meta(ge=0, le=10**14)]

HARNESS = "pi"
UNCOUNTABLE = unknown_format("a model call without a time or token counts")
NOT_SERVED = ("error", "aborted", "deferred")
"""After these reasons to stop, counts of zero mean that nothing was served. Otherwise a gateway left them out."""


class Cost(Struct, gc=False):
    total: float | None = None
    """Not always the sum of the parts: it may be what the provider billed."""


class Usage(Struct, rename="camel", gc=False):
    input: Count | None = None
    output: Count | None = None
    cache_read: Count | None = None
    cache_write: Count | None = None
    cache_write_1h: Count | None = field(default=None, name="cacheWrite1h")
    cost: Cost | float | None = None

    @property
    def usd(self) -> float | None:
        return self.cost.total if isinstance(self.cost, Cost) else self.cost

    @property
    def has_tokens(self) -> bool:
        return bool(self.input or self.output or self.cache_read or self.cache_write)

    @property
    def lacks_a_count(self) -> bool:
        return self.input is None or self.output is None or self.cache_read is None or self.cache_write is None

    @property
    def is_unknown(self) -> bool:
        return not self.has_tokens and self.input is None and self.output is None

    def request(self, identity: tuple[object, ...], at: datetime, model: str | None, provider: str | None) -> Request:
        """The key includes the counts, since a response id may be missing, or the same for every answer."""
        input, output, read, write = self.input, self.output, self.cache_read, self.cache_write
        key = (identity, input, output, read, write)
        if not self.has_tokens:
            input = output = read = write = None
        return Request(key, at, model, input, output, read, write, self.cache_write_1h or 0, 0, self.usd, provider)


class Part(Struct, gc=False):
    text: str | None = None


class Message(Struct, rename="camel", gc=False):
    role: str | None = None
    timestamp: Milliseconds | None = None
    usage: Usage | None = None
    provider: str | None = None
    model: str | None = None
    response_model: str | None = None
    response_id: str | None = None
    stop_reason: str | None = None
    tool_call_id: str | None = None
    tool_name: str | None = None
    thinking_level: Any = None
    content: Raw = Raw(b"null")
    sections: Raw = Raw(b"null")

    @property
    def served_model(self) -> str | None:
        return self.response_model or self.model

    def request(self, usage: Usage, identity: tuple[object, ...], at: datetime) -> Request | None:
        if not usage.has_tokens and (self.role != "assistant" or self.stop_reason in NOT_SERVED):
            return None
        request = usage.request(identity, at, self.served_model, self.provider)
        request.labels = {"effort": self.thinking_level}
        if self.role == "toolResult":  # The tool may have run a subagent that keeps a session of its own.
            request.also_logged_by = HARNESS
        return request

    def text(self) -> str:
        try:
            content = decode_json(bytes(self.content), str | list[Part])  # type: ignore[arg-type]
        except ValueError:  # The text is used only for titles.
            return ""
        return content if isinstance(content, str) else "\n".join(part.text for part in content if part.text)
