"""Turns the five counts that Qwen Code logs into a request."""

from datetime import datetime

from msgspec import Struct

from agentcode_usage import Count, Request


class Counts(Struct, gc=False):
    input: Count = 0
    """This includes the cached tokens, and Anthropic's cache writes."""
    output: Count = 0
    cached: Count = 0
    thoughts: Count = 0
    total: Count = 0

    def request(self, key: str, at: datetime, model: str | None) -> Request:
        if not (self.input or self.output or self.cached or self.thoughts):
            # A gateway that does not count leaves zeros. So does an answer that broke off, so it counts as no request.
            return Request(key, at, model, None, None, None, None, is_sum=True)
        # Thinking is inside the output with OpenAI's protocol, and beside it with Gemini's.
        thoughts = self.thoughts if self.total == self.input + self.output + self.thoughts else 0
        return Request(key, at, model, max(self.input - self.cached, 0), self.output + thoughts, self.cached)
