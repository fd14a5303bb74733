"""Reads `session_index.jsonl`: a line for each time that a thread was named."""

from collections.abc import Iterator

from msgspec import Struct

from agentcode_usage import Lines, LogParser, Session
from agentcode_usage.plugins.codex.rollout import INDEXED_NAME


class Renaming(Struct):
    id: str
    thread_name: str


class ThreadNames(LogParser):
    def parse(self, lines: Lines) -> Iterator[Session]:
        for line in lines.decode(Renaming):
            yield Session(line.id, title=line.thread_name, title_rank=INDEXED_NAME)
