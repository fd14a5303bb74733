"""Reads a month's list of requests, which stands in for chats that were deleted."""

from collections.abc import Iterator

from msgspec import Struct

from agentcode_usage import Count, Instant, Lines, LogParser, Session, holds_usage
from agentcode_usage.plugins.qwen.counts import Counts


class Line(Struct, rename="camel", gc=False):
    id: str
    timestamp: Instant
    session_id: str
    input_tokens: Count
    output_tokens: Count
    cached_tokens: Count = 0
    thoughts_tokens: Count = 0
    total_tokens: Count = 0
    model: str = "unknown"
    source: str = "main"


class MonthlyLog(LogParser):
    def parse(self, lines: Lines) -> Iterator[Session]:
        sessions: dict[str, Session] = {}
        for line in lines.decode(Line, matters=holds_usage):
            counts = Counts(
                line.input_tokens, line.output_tokens, line.cached_tokens, line.thoughts_tokens, line.total_tokens
            )
            request = counts.request(line.id, line.timestamp, None if line.model == "unknown" else line.model)
            request.is_copy = True  # Its id is random, and appears in no chat.
            if line.source != "main":
                request.labels = {"subagent": line.source}
            sessions.setdefault(line.session_id, Session(line.session_id)).requests.append(request)
        yield from sessions.values()
