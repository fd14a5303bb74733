"""Reads the log of a session or a subagent of kimi-cli, the forerunner of Kimi Code. It names no models."""

from collections.abc import Iterator
from datetime import datetime
from hashlib import md5
from pathlib import Path
from typing import Annotated

from msgspec import Meta, Raw, Struct

from agentcode_usage import Count, Lines, LogParser, Request, Session, decode_json, from_ms, holds_usage, unknown_format
from agentcode_usage.plugins.kimi.sessions import STATE, State, session_of
from agentcode_usage.plugins.kimi.shapes import peek, prompt_text, request

_WITHOUT_REQUESTS = ("ContentPart", "ToolCall", "ToolCallPart", "ToolResult", "TurnBegin", "SteerInput", "Notification")


class Message(Struct, gc=False):
    type: str
    payload: Raw = Raw(b"{}")


class Line(Struct, gc=False):
    timestamp: Annotated[float, Meta(ge=0, le=10**11)]
    message: Message


class Wrapper(Struct, gc=False):
    """A parent's log repeats the events of a subagent that it waits for."""

    event: Message
    agent_id: str | None = None
    subagent_type: str | None = None


class Usage(Struct, gc=False):
    input_other: Count
    output: Count
    input_cache_read: Count = 0
    input_cache_creation: Count = 0


class Status(Struct, gc=False):
    token_usage: Usage | None
    message_id: str | None = None


class Prompt(Struct, gc=False):
    user_input: Raw = Raw(b"null")


class Directory(Struct, gc=False):
    path: str


class Directories(Struct, gc=False):
    work_dirs: list[Directory] = []


class CliLog(LogParser, omit_defaults=True):
    has_begun: bool = False
    started_at: datetime | None = None
    has_title: bool = False
    has_directory: bool = False

    def parse(self, lines: Lines) -> Iterator[Session]:
        folder, agent = lines.path.parent, None
        if folder.parent.name == "subagents":
            folder, agent = folder.parents[1], folder.name
        for line in lines.decode(Line, matters=holds_usage):
            if not self.has_begun:
                self.has_begun, self.started_at = True, None if _is_fork(folder) else from_ms(line.timestamp * 1000)
            try:
                yield from self._read(line, lines, folder.name, agent)
            except ValueError as error:
                if holds_usage(lines.raw):
                    lines.reject(unknown_format(f"of an unknown shape: {error}"))
        if not agent and not self.has_directory and (directory := _directory(folder)):
            self.has_directory = True
            yield Session(folder.name, directory=directory)

    def _read(self, line: Line, lines: Lines, id: str, agent: str | None) -> Iterator[Session]:
        message, wrapper = line.message, None
        while message.type == "SubagentEvent":
            wrapper = decode_json(bytes(message.payload), Wrapper)
            message, agent = wrapper.event, wrapper.agent_id
        session = session_of(id, agent)
        session.started_at = self.started_at
        if message.type == "StatusUpdate":
            # The two copies of a subagent's answer have different times, while a fork's copy keeps its time.
            session.requests += _requests(decode_json(bytes(message.payload), Status), line, agent or line.timestamp)
            session.labels = {"subagent": wrapper.subagent_type} if wrapper and agent else {}
        elif message.type == "TurnBegin" and not wrapper and not self.has_title:
            session.title = prompt_text(decode_json(bytes(message.payload), Prompt).user_input)
            self.has_title = bool(session.title)
        elif message.type not in _WITHOUT_REQUESTS:
            lines.skip_unknown(message.type)
        if session.requests or session.title:
            yield session


def _requests(status: Status, line: Line, scope: object) -> Iterator[Request]:
    """The key has a `scope`, because a gateway may give many answers one id."""
    at, usage = from_ms(line.timestamp * 1000), status.token_usage
    if usage:
        counts = usage.input_other, usage.output, usage.input_cache_read, usage.input_cache_creation
        yield request((status.message_id, scope), at, None, counts)
    elif status.message_id:  # The provider sent no counts.
        yield Request((status.message_id, scope), at, None, None, None, None, None, is_sum=True)


def _is_fork(folder: Path) -> bool:
    """Only its title shows it. A fork is given no start, so that the requests that it copied stay with their source."""
    state = peek(folder / STATE, State)
    return bool(state and (state.custom_title or "").startswith(("Fork: ", "Undo: ")))


def _directory(folder: Path) -> str | None:
    """A session lies in `sessions/<hash of its directory>/`, and `kimi.json` lists the directories."""
    known = peek(folder.parent.parent.parent / "kimi.json", Directories) or Directories()
    paths = (directory.path for directory in known.work_dirs)
    hashes = {md5(path.encode("utf-8", "replace"), usedforsecurity=False).hexdigest(): path for path in paths}
    return hashes.get(folder.parent.name.rpartition("_")[2])
