"""Reads a session file from before the database: a line of sums, then a line per message."""

from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

from msgspec import Struct

from agentcode_usage import AgentcodeError, Count, Lines, LogParser, Session, from_ms, unknown_format
from agentcode_usage.plugins.goose.counts import LEGACY_TITLE, Counts, Timestamp, instant, original_name


class Line(Struct, gc=False):
    description: str | None = None
    working_dir: str | None = None
    message_count: int | None = None
    accumulated_input_tokens: Count | None = None
    accumulated_output_tokens: Count | None = None
    role: str | None = None
    created: Timestamp | None = None


class LegacyLog(LogParser):
    header: Line | None = None
    has_messages: bool = False
    started_at: datetime | None = None
    answered_at: datetime | None = None

    def parse(self, lines: Lines) -> tuple[()]:
        for line in lines.decode(Line):
            if line.role:
                self.has_messages = True
                if line.role not in ("user", "assistant"):
                    lines.skip_unknown(line.role)
                at = instant(line.created) if line.created else None
                self.started_at = self.started_at or at
                if line.role == "assistant":
                    self.answered_at = at or self.answered_at
            elif self.header or line == Line():
                lines.reject(unknown_format("neither a session's first line nor a message"))
            else:
                self.header = line
        return ()

    def finish(self, path: Path) -> Iterator[Session]:
        if not self.header and not self.has_messages:
            return
        header, id = self.header or Line(), self._id(path)
        counts = Counts(header.accumulated_input_tokens, header.accumulated_output_tokens)
        sums = []
        if counts.input_tokens or counts.output_tokens or self.answered_at:
            if header.message_count and not self.has_messages:
                raise AgentcodeError("it ends before its first message, so its sums have no time")
            at = self.answered_at or self.started_at or from_ms(path.stat().st_mtime_ns // 10**6)
            sums = [counts.sum(id, at)]
        yield Session(
            id,
            sums,
            title=header.description,
            title_rank=LEGACY_TITLE,
            directory=header.working_dir,
            started_at=self.started_at,
        )

    def _id(self, path: Path) -> str:
        """OneDrive adds only a machine's name to a copy, so there the first message shows that it is one."""
        name = original_name(path.stem)
        for end in (index for index, letter in enumerate(name) if letter == "-"):
            original = path.with_name(f"{name[:end]}.jsonl")
            if self.started_at and original.is_file() and _first_message(original) == _first_message(path):
                return name[:end]
        return name


def _first_message(path: Path) -> bytes:
    with path.open("rb") as file:
        file.readline()
        return file.readline().strip()
