"""The types of an export's lines."""

from datetime import datetime
from decimal import Decimal
from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from agentcode_usage.base.labels import clean_labels
from agentcode_usage.base.times import from_ms, to_ms
from agentcode_usage.history.gaps import Cause
from agentcode_usage.history.ledger.schema import (
    LAST_MS,
    Damage,
    Fact,
    HexId,
    Number,
    SessionEntry,
    StoredGap,
    StoredRetraction,
)
from agentcode_usage.history.records import Count, Instant, RunningTotal

FORMAT = 2

_FACTS = ("title", "directory", "project", "parent", "agent", "channel", "thread")


def checked_ms(instant: datetime | None, if_unknown: int = LAST_MS) -> int:
    milliseconds = if_unknown if instant is None else to_ms(instant)
    if not 0 <= milliseconds <= LAST_MS:
        raise ValueError("its time or its cost is out of range")
    return milliseconds


def known_time(milliseconds: int) -> datetime | None:
    return None if milliseconds == LAST_MS else from_ms(milliseconds)


class UnseenSpan(Struct):
    harness: str
    since: Instant
    until: Instant


class Header(Struct, tag="export"):
    format: int
    machines: list[str] = []
    unseen: list[UnseenSpan] = []


class End(Struct, tag="end"):
    """Without it, an export that was cut between two lines would pass for whole."""


class LogFile(Struct):
    started_at: Instant | None
    last_at: Instant


class Precedence(Struct):
    rank: Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)]
    file_started_at: Instant | None


class SessionLine(Struct, tag="session", omit_defaults=True):
    harness: str
    id: str
    started_at: Instant | None = None
    last_request_at: Instant | None = None
    title: str | None = None
    directory: str | None = None
    project: str | None = None
    parent: str | None = None
    agent: str | None = None
    channel: str | None = None
    thread: str | None = None
    labels: dict[str, str] = {}
    remote_hash: str = ""
    project_ignores_case: bool = False
    files: list[LogFile] = []
    running_total: RunningTotal | None = None
    precedence: dict[str, Precedence] = {}
    """For each field above that does not have rank 0 in a file that began with the session. A label is `labels.KEY`."""
    retractions: tuple[StoredRetraction, ...] = ()

    @classmethod
    def of(cls, entry: SessionEntry) -> "SessionLine":
        line = cls(entry.harness, entry.id, known_time(entry.first), from_ms(entry.last) if entry.last else None)
        line.retractions = entry.retractions
        line.files = [LogFile(known_time(began), from_ms(last)) for began, last in sorted(entry.last_lines.items())]
        for name, fact in sorted(entry.facts.items()):
            setattr(line, name, fact.text)
        line.running_total = entry.running_total
        line.labels = {key: fact.text for key, fact in entry.labels.items()}
        for name, fact in sorted((entry.facts | {f"labels.{key}": each for key, each in entry.labels.items()}).items()):
            if fact.rank or -fact.file_age != entry.first:
                line.precedence[name] = Precedence(fact.rank, known_time(-fact.file_age))
        if project := entry.project:
            line.remote_hash, line.project_ignores_case = project.remote, project.ignores_case
        return line

    def to_entry(self) -> SessionEntry:
        entry = SessionEntry(self.harness, self.id, checked_ms(self.started_at), checked_ms(self.last_request_at, 0))
        entry.retractions = tuple(sorted(set(self.retractions)))
        entry.last_lines = {checked_ms(file.started_at): checked_ms(file.last_at) for file in self.files}
        entry.running_total = self.running_total
        entry.facts = {name: self._fact(name, text) for name in _FACTS if (text := getattr(self, name))}
        entry.labels = {key: self._fact(f"labels.{key}", text) for key, text in clean_labels(self.labels).items()}
        if project := entry.facts.get("project"):
            project.remote, project.ignores_case = self.remote_hash, self.project_ignores_case
        return entry

    def _fact(self, name: str, text: str) -> Fact:
        precedence = self.precedence.get(name) or Precedence(0, self.started_at)
        return Fact(precedence.rank, -checked_ms(precedence.file_started_at), text)


class GapLine(Struct, tag="gap", omit_defaults=True):
    id: str
    harness: str
    reasons: list[str]
    machine: str | None = None
    path: str | None = None
    sessions: list[str] = []
    until: Instant | None = None
    cause: Cause = "damage"
    damage: Damage | None = None


class RequestLine(Struct, tag="request", omit_defaults=True):
    id: HexId
    harness: str
    session: str
    at: Instant
    model: str | None
    input: Count | None
    output: Count | None
    cache_read: Count | None
    cache_write: Count | None
    machine: str | None = None
    cache_write_1h: Count = 0
    web_searches: Count = 0
    recorded_usd: Decimal | None = None
    provider: str | None = None
    mode: str | None = None
    region: str | None = None
    is_copy: bool = False
    is_lower_bound: bool = False
    is_provisional: bool = False
    also_logged_by: str | None = None
    session_began: Instant | None = None
    source_version: Number = 1
    labels: dict[str, str] = {}


class SumLine(RequestLine, tag="sum"):
    pass


class DuplicateLine(RequestLine, tag="duplicate"):
    """A copy whose original is in the ledger too. Adding up the other types gives the totals."""

    of: Literal["request", "sum"] = "request"


class SessionLine1(SessionEntry, tag="session"):
    """Format 1 wrote sessions and gaps as the ledger stored them."""


class GapLine1(StoredGap, tag="gap", kw_only=True):
    row: HexId = field(name="id")


class DuplicateLine1(DuplicateLine, tag="echo"):
    pass
