"""Where Codex keeps its rollouts and the names of its threads."""

from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from agentcode_usage import Environment, JsonLines, Lines, LogParser, Session, Source
from agentcode_usage.plugins.codex.rollout import INDEXED_NAME, Rollout

FOLDERS = ("sessions", "archived_sessions")


def sources(environment: Environment, locations: list[Path]) -> list[Source]:
    homes = [environment.path("CODEX_HOME") or environment.home / ".codex"]
    homes += [path for path in locations if any((path / folder).is_dir() for folder in FOLDERS)]
    places = [home / folder for home in homes for folder in FOLDERS] + [path for path in locations if path not in homes]
    return [
        JsonLines(places=places, names=["*.jsonl", "*.jsonl.zst"], variables=["CODEX_HOME"], parser=Rollout),
        JsonLines(places=[home / "session_index.jsonl" for home in homes], parser=ThreadNames),
    ]


class Renaming(Struct):
    id: str
    thread_name: str


class ThreadNames(LogParser):
    def parse(self, lines: Lines) -> Iterator[Session]:
        for line in lines.decode(Renaming):
            yield Session(line.id, title=line.thread_name, title_rank=INDEXED_NAME)
