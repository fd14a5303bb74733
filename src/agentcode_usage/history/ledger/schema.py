"""The ledger's rows as Python sees them. `migrations.py` creates the tables, and `docs/ledger.md` explains each.

A record is ten integers, because storing it is the hottest path there is. Each text is stored once, in a
session or a profile. Ids are hashes of content, so any process or machine can make them without asking. Where rows
are long the id is a BIGINT, which makes SQLite append them rather than scatter them by id.
"""

import os
from typing import Annotated

import msgspec
from msgspec import Meta, Struct, field
from xxhash import xxh3_64_intdigest

from agentcode_usage.base.database import Connection, Schema
from agentcode_usage.base.labels import MAX_LABELS, clean_labels
from agentcode_usage.base.secrets import mask
from agentcode_usage.base.text import printable
from agentcode_usage.base.times import from_ms
from agentcode_usage.history.gaps import Cause, Gap
from agentcode_usage.history.ledger.label_migration import label_format_1
from agentcode_usage.history.ledger.migrations import FORMAT_1, FORMAT_2, convert_format_1
from agentcode_usage.history.records import Count, RunningTotal


def _convert_format_1(db: Connection) -> None:
    convert_format_1(db, identify)
    label_format_1(db, identify, label_set_id)


LEDGER = Schema(
    "ledger",
    [FORMAT_1, FORMAT_2],
    durable=False,  # a commit that a power cut undoes takes its bookmarks with it, so it is read again
    lock_seconds=120,
    page_bytes=16 << 10,  # a first scan writes a tenth faster
    checkpoint_seconds=0,
    convert_rows=lambda db, version: _convert_format_1(db) if version == 1 else None,
)

COUNTS = ("input", "output", "cache_read", "cache_write")
AMOUNTS = (*COUNTS, "cache_write_1h", "web_searches", "recorded")

NANO = 10**9
MAX_NANO_USD = 100_000 * NANO
LAST_MS = 253_370_764_800_000  # the year 9999, so that no zone can push a time off the calendar

Milliseconds = Annotated[int, Meta(ge=0, le=LAST_MS)]
NanoUsd = Annotated[int, Meta(ge=0, le=MAX_NANO_USD)]
HexId = Annotated[str, Meta(pattern=r"^[0-9a-f]{16}\Z")]
Number = Annotated[int, Meta(ge=0, le=10**12)]

Record = tuple[int, int, Milliseconds, Count, Count, Count, Count, Count, Count, NanoUsd]
"""A row of `records`. A count that its profile calls unknown is 0 here."""

LabelSet = dict[str, str]
_LABEL_HASH_BITS = 56

ID, GROUP, AT = 0, 1, 2
FOUR_COUNTS = slice(3, 7)

SIGN = 1 << 63  # hashes are unsigned, and database integers are not


class Profile(Struct, frozen=True, omit_defaults=True, gc=False):
    """Everything that decides how a record is priced and shown, except its counts and its time."""

    harness: str
    model: str | None = None
    provider: str | None = None
    mode: str | None = None
    region: str | None = None
    is_sum: bool = False
    is_lower_bound: bool = False
    has_cost: bool = False
    unknown: tuple[str, ...] = ()
    machine: str | None = None
    """None stands for the ledger's own machine."""
    also_logged_by: str | None = None
    is_forgotten: bool = False
    """Reports leave its records out, and budgets still count them."""
    is_provisional: bool = False

    @property
    def own_id(self) -> int:
        """An id that is the same on every machine, and stays when its records are forgotten."""
        return identify(msgspec.structs.replace(self, machine=None, is_forgotten=False))

    @property
    def is_exact(self) -> bool:
        return not (self.unknown or self.is_lower_bound)


class RecordGroup(Struct, frozen=True, array_like=True, gc=False):
    """What the records of one session, profile and file have in common."""

    session: int
    profile: int
    began: int
    is_copy: int
    origin: int
    """Identifies the file content that the records were read from. It is 0 for imported records."""
    version: int
    labels: int = 0
    """The id of the records' set of labels. It is 0 if they have none."""


class Project(Struct, frozen=True, omit_defaults=True, gc=False):
    """One spelling of a project's folder."""

    path: str
    remote: str = ""
    """A hash of the address of its repository's origin."""
    ignores_case: bool = False


class Fact(Struct, array_like=True, omit_defaults=True, gc=False):
    """A session's title, directory or the like. Where files disagree, the higher rank wins, then the older file."""

    rank: int
    file_age: int
    """The negated time at which the file began."""
    text: str
    remote: str = ""
    ignores_case: bool = False
    """This and `remote` are set only for a project."""


class ResolvedDirectory(Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    """What a session's directory was on disk when it was first seen. A later change there does not move its cost."""

    file_age: int
    path: str
    worktree: str = ""
    repository: str = ""
    """Where the path is in a git worktree, these are that worktree's root and its main checkout."""


class StoredRetraction(Struct, frozen=True, order=True, omit_defaults=True, gc=False):
    """The record with this id, or else all of a session's records in a span of time."""

    id: Annotated[str, Meta(pattern=r"^([0-9a-f]{16})?\Z")] = ""
    since_ms: Milliseconds = 0
    until_ms: Milliseconds = LAST_MS


class SessionEntry(Struct, omit_defaults=True, gc=False):
    """What is known of a session. Merging gives the same result in any order of files."""

    harness: str
    id: str
    first: Milliseconds = LAST_MS
    last: Milliseconds = 0
    """The time of its latest request."""
    last_lines: dict[int, Milliseconds] = field(default={}, name="endings")
    """The time of the last line in each of its files, by the time at which that file began."""
    facts: dict[str, Fact] = {}
    is_forgotten: bool = False
    """Lists leave it out, unless it has records that were logged after it was forgotten."""
    resolved: ResolvedDirectory | None = None
    labels: dict[str, Fact] = {}
    running_total: RunningTotal | None = None
    retractions: tuple[StoredRetraction, ...] = ()

    def merge(self, other: "SessionEntry") -> None:
        self.first = min(self.first, other.first)
        self.last = max(self.last, other.last)
        self.last_lines |= other.last_lines
        if other.resolved and (not self.resolved or other.resolved.file_age > self.resolved.file_age):
            self.resolved = other.resolved
        if other.running_total:
            totals = (other.running_total, self.running_total or other.running_total)
            self.running_total = max(totals, key=lambda total: (total.tokens, pack(total)))
        for ours, theirs in (self.facts, other.facts), (self.labels, other.labels):
            for name, fact in theirs.items():
                known = ours.get(name, fact)
                if (fact.rank, fact.file_age) >= (known.rank, known.file_age):
                    ours[name] = fact
        if other.labels:
            self.labels = dict(sorted(self.labels.items())[:MAX_LABELS])
        if other.retractions:
            self.retractions = tuple(sorted({*self.retractions, *other.retractions}))

    def fact(self, name: str) -> str | None:
        return self.facts[name].text if name in self.facts else None

    @property
    def label_set(self) -> dict[str, str]:
        """Its labels, of which its channel and its thread are two."""
        facts = {name: self.facts[name] for name in ("channel", "thread") if name in self.facts} | self.labels
        return clean_labels({key: fact.text for key, fact in facts.items()}) if facts else {}

    @property
    def project(self) -> Project | None:
        fact = self.facts.get("project")
        return Project(fact.text, fact.remote, fact.ignores_case) if fact else None

    @property
    def latest(self) -> int:
        return max(self.last, *self.last_lines.values(), 0)


class Damage(Struct, omit_defaults=True):
    """How much of a file or session could not be read. An acceptance covers a gap until its damage grows."""

    scope: HexId
    """Identifies what is damaged."""
    notes: list[HexId] = []
    """Hashes of the faults other than damaged lines."""
    version: Number = 0
    """The version of the source that found it."""
    lines: Number = 0
    last_line: Number = 0
    requests: Number | None = None
    """How many requests it hides at most."""
    is_at_end: bool = False
    """It may hide any number of requests after the last one that was read."""
    blocks: tuple[Number, Number] | None = None
    """How many damaged lines may hide any number of requests, and the number of the last of them."""
    beside_blocks: Number = 0
    """Where there are such blocks, how many requests the other damaged lines hide at most."""


class StoredGap(Struct, omit_defaults=True):
    """Something that could not be read."""

    harness: str
    reasons: list[str]
    path: str | None = None
    sessions: list[int] = []
    """The sessions that it touches. With none, it may touch any of the harness."""
    until: Milliseconds = LAST_MS
    """What is missing is no later than this."""
    machine: str | None = None
    cause: Cause = "damage"
    damage: Damage | None = None
    is_gone: bool = False
    """Its file no longer exists."""
    is_imported: bool = False
    # The other fields are filled in when gaps are loaded.
    since: Milliseconds = 0
    session_names: list[str] = []
    requests: int | None = None
    is_of_other_member: bool = False

    def __post_init__(self) -> None:
        # Errors and paths can hold anything, also bytes that no database or JSON takes.
        self.reasons = [printable(mask(reason)) for reason in self.reasons]
        self.path = self.path and printable(self.path)

    @property
    def is_stored(self) -> bool:
        """The other gaps are looked for again by each scan."""
        return self.cause in ("damage", "format", "unreadable")

    @property
    def wording(self) -> str:
        return digest(self.harness, self.path, self.sessions, self.reasons)

    @property
    def extent(self) -> Damage:
        """Its damage. A gap of format 1 has only its wording."""
        return self.damage or Damage(self.wording)

    @property
    def id(self) -> str:
        damage = self.extent
        return digest(damage.scope, damage.notes, damage.lines, damage.last_line)[:8]

    @property
    def _situation(self) -> str:
        if self.harness == STORE:
            return "server"
        if self.is_gone or self.is_imported:
            return "gone" if self.is_gone else "import"
        has_no_source = self.cause == "format" and self.extent.notes and not self.extent.version
        return "other_file" if has_no_source else self.cause

    @property
    def public(self) -> Gap:
        from agentcode_usage.history.remedies import remedy_for

        return Gap(
            None if self.harness == STORE else self.harness,
            tuple(self.reasons),
            self.path,
            self.machine,
            self.id,
            tuple(self.session_names),
            from_ms(self.since) if self.since else None,
            from_ms(self.until) if self.until < LAST_MS else None,
            self.requests,
            remedy_for(
                self._situation, self.id, self.harness, self.path, self.machine if self.is_of_other_member else None
            ),
        )


STORE = "store"
"""Stands for the harness in the gap that a fleet's server leaves while it is away. That gap touches everything."""


pack = msgspec.msgpack.Encoder().encode


def identify(*content: object) -> int:
    return xxh3_64_intdigest(pack(content)) - SIGN


def label_set_id(labels: LabelSet) -> int:
    """The id begins with the number of labels, so that a merge can prefer the better described of two records."""
    return len(labels) << _LABEL_HASH_BITS | identify(sorted(labels.items())) % (1 << _LABEL_HASH_BITS) if labels else 0


def size_only(id: int) -> int:
    """An id that ranks like this one in a merge, and names no set."""
    return id >> _LABEL_HASH_BITS << _LABEL_HASH_BITS


def random_id() -> int:
    return int.from_bytes(os.urandom(8), signed=True)


def key_seed(harness: str) -> int:
    """A record's id is the hash of its key under this seed."""
    return xxh3_64_intdigest(harness.encode())


def printed_id(id: int) -> str:
    return f"{id + SIGN:016x}"


def parsed_id(printed: str) -> int:
    return int(printed, 16) - SIGN


def digest(*content: object) -> str:
    return printed_id(identify(*content))
