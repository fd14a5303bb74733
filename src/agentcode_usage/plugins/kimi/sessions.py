"""Reads the files that describe sessions: their titles, directories and subagents."""

from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

from msgspec import Struct, field

from agentcode_usage import Instant, Lines, LogParser, Session, decode_json, from_ms
from agentcode_usage.plugins.kimi.shapes import Milliseconds

STATE = "state.json"
MAIN = "main"


class Labels(Struct, rename="camel", gc=False):
    profile_name: str | None = None


class Agent(Struct, gc=False):
    labels: Labels | None = None


class State(Struct, rename="camel", gc=False):
    """The `state.json` of either program."""

    title: str | None = None
    custom_title: str | None = field(default=None, name="custom_title")
    cwd: str | None = None
    created_at: Milliseconds | Instant | None = None
    forked_from: str | None = None
    client_kind: str | None = None
    agents: dict[str, Agent] = {}

    @property
    def created(self) -> datetime | None:
        return from_ms(self.created_at) if isinstance(self.created_at, float | int) else self.created_at


class SubagentFile(Struct, gc=False):
    subagent_type: str | None = None


class IndexLine(Struct, rename="camel", gc=False):
    session_id: str
    work_dir: str | None = None


def session_of(id: str, agent: str | None) -> Session:
    """Subagents have names such as `agent-0`, which start again in each session."""
    return Session(id) if agent in (None, MAIN) else Session(f"{id}/{agent}", parent=id)


def read_state(path: Path) -> Iterator[Session]:
    session = Session(path.parent.name, title_rank=1)
    try:
        state = decode_json(path.read_bytes(), State)
    except ValueError as error:
        session.gaps.append(str(error))
    else:
        session.title = None if state.title == "New Session" else state.title or state.custom_title
        session.directory, session.labels = state.cwd, {"entry": state.client_kind}
        for name, agent in state.agents.items():
            if name != MAIN and agent.labels:
                subagent = session_of(session.id, name)
                subagent.labels = {"subagent": agent.labels.profile_name}
                yield subagent
    yield session


def read_subagent_file(path: Path) -> Iterator[Session]:
    """kimi-cli's `meta.json`."""
    if path.parent.parent.name == "subagents":
        session = session_of(path.parents[2].name, path.parent.name)
        try:
            session.labels = {"subagent": decode_json(path.read_bytes(), SubagentFile).subagent_type}
        except ValueError as error:
            session.gaps.append(str(error))
        yield session


class Index(LogParser):
    """Early versions of Kimi Code keep a session's directory only in `session_index.jsonl`."""

    def parse(self, lines: Lines) -> Iterator[Session]:
        for line in lines.decode(IndexLine, matters=None):
            yield Session(line.session_id, directory=line.work_dir)
