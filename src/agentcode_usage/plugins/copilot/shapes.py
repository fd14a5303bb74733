"""The lines of `events.jsonl`, and the counts that they share with the store."""

from datetime import datetime

from msgspec import Raw, Struct, field

from agentcode_usage import Count, Instant, Request

GITHUB, CUSTOM = "github-copilot", "custom"

_NANO_CREDITS_PER_USD = 10**11  # An AI credit costs a cent.


class Event(Struct, rename="camel", gc=False):
    type: str
    id: str
    timestamp: Instant
    data: Raw = Raw(b"{}")
    agent_id: str | None = None


class Context(Struct, rename="camel", gc=False):
    cwd: str | None = None
    branch: str | None = None

    def __post_init__(self) -> None:
        self.branch = None if self.branch == "HEAD" else self.branch


class Details(Struct, rename="camel", gc=False):
    """What is read of the data of lines that hold no counts."""

    session_id: str | None = None
    start_time: Instant | None = None
    copilot_version: str | None = None
    events_file_size_bytes: int | None = None
    selected_model: str | None = None
    context: Context | None = None
    agent_name: str | None = None
    agent_display_name: str | None = None


class Prompt(Struct, gc=False):
    content: str = ""
    source: str | None = None
    """It is set where a skill, an agent or Copilot itself wrote the prompt."""


class Credits(Struct, rename="camel", gc=False):
    total_nano_aiu: float | None = None


class Usage(Struct, rename="camel", gc=False):
    input_tokens: Count | None = None
    """This includes the cached tokens."""
    output_tokens: Count | None = None
    cache_read_tokens: Count | None = None
    cache_write_tokens: Count | None = None
    model: str | None = None
    is_byok: bool | None = None
    reasoning_effort: str | None = None
    request_count: int = 1
    copilot_usage: Credits = field(default_factory=Credits)

    @property
    def counts(self) -> tuple[int | None, ...]:
        return self.input_tokens, self.output_tokens, self.cache_read_tokens, self.cache_write_tokens

    def request(self, key: str | tuple[object, ...], at: datetime) -> Request:
        credits = self.copilot_usage.total_nano_aiu
        request = Request(key, at, self.model, None, None, None, None, labels={"effort": self.reasoning_effort})
        request.cost_usd = credits and credits / _NANO_CREDITS_PER_USD
        request.provider = GITHUB if credits or self.is_byok is False else CUSTOM if self.is_byok else None
        if any(self.counts):  # A gateway that does not count leaves zeros.
            request.cache_read, request.cache_write = self.cache_read_tokens or 0, self.cache_write_tokens or 0
            request.output = self.output_tokens
            if self.input_tokens is not None:
                request.input = max(self.input_tokens - request.cache_read - request.cache_write, 0)
        return request


class UsageRecord(Struct, gc=False):
    usage: Usage


class Compaction(Struct, rename="camel", gc=False):
    compaction_tokens_used: Usage | None = None


class RequestCount(Struct, gc=False):
    count: int = 0


class ModelTotals(Struct, rename="camel", gc=False):
    usage: Usage
    requests: RequestCount = field(default_factory=RequestCount)
    total_nano_aiu: float | None = None

    def since(self, earlier: "ModelTotals") -> "ModelTotals":
        pairs = zip(self.usage.counts, earlier.usage.counts, strict=True)
        input, output, read, write = (now and max(now - (then or 0), 0) for now, then in pairs)
        credits = (self.total_nano_aiu or 0) - (earlier.total_nano_aiu or 0)
        requests = RequestCount(self.requests.count - earlier.requests.count)
        return ModelTotals(Usage(input, output, read, write), requests, max(credits, 0))


class Shutdown(Struct, rename="camel", gc=False):
    model_metrics: dict[str, ModelTotals] = {}
    events_file_size_bytes: int | None = None
    accounting_snapshot: Struct | None = None
    """The versions that write it also write a record for each request."""
