"""Kilo's database is OpenCode's, but for where a request's cost is."""

from collections.abc import Iterable
from typing import ClassVar

from agentcode_usage import decode_json
from agentcode_usage.plugins.opencode import database, messages
from agentcode_usage.plugins.opencode.messages import Step, is_step


class Message(messages.Message, gc=False):
    def steps(self, parts: Iterable[bytes]) -> list[Step]:
        """A message's cost includes that of the subagents that it ran, so only a step's cost is used."""
        steps = [decode_json(part, Step) for part in parts if is_step(part)]
        return steps if len(steps) > 1 else [Step(tokens=self.tokens, cost=steps[0].cost if steps else None)]


class Database(database.Database):
    message_shape: ClassVar[type[messages.Message]] = Message
