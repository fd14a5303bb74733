"""Turns the sessions that plugins return into the ledger's rows."""

import sys
from collections.abc import Mapping
from datetime import datetime
from functools import cache, lru_cache, partial
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace
from xxhash import xxh3_64_intdigest

from agentcode_usage.base.errors import AgentcodeError
from agentcode_usage.base.labels import clean_labels
from agentcode_usage.base.secrets import clean_title
from agentcode_usage.base.times import EPOCH, MILLISECOND, to_ms
from agentcode_usage.history.ledger.coverage import Unseen
from agentcode_usage.history.ledger.decisions import Decision
from agentcode_usage.history.ledger.growth import SumValue
from agentcode_usage.history.ledger.repositories import find_worktree, locate, resolved
from agentcode_usage.history.ledger.schema import (
    AT,
    COUNTS,
    LAST_MS,
    MAX_NANO_USD,
    NANO,
    SIGN,
    Fact,
    LabelSet,
    Profile,
    Record,
    RecordGroup,
    ResolvedDirectory,
    SessionEntry,
    StoredGap,
    StoredRetraction,
    identify,
    key_seed,
    label_set_id,
    pack,
    printed_id,
)
from agentcode_usage.history.records import COUNT_BITS, Request, Retraction, RunningTotal, Session

BATCH_SIZE = 30_000
NAME_LENGTH = 4096
_REMEMBERED = 1000

_IMPOSSIBLE = "a request has an impossible key, count or cost, or a time that is out of range or lacks a zone"


class FileState(Struct, array_like=True):
    id: int
    harness: str
    path: bytes
    stamp: str
    bookmark: bytes


class Correction(Struct, array_like=True):
    """Removes the rows that a source older than `version` read from `origin`, only within `sessions` if given."""

    origin: int
    version: int
    sessions: list[int] | None


class Batch(Struct, array_like=True):
    """What one transaction adds to the ledger. Scans, imports and other machines all send these."""

    records: list[Record] = []
    groups: dict[int, RecordGroup] = {}
    profiles: dict[int, Profile] = {}
    sessions: dict[int, SessionEntry] = {}
    gaps: dict[int, StoredGap | None] = {}
    """By the id of the file or session. None removes its gap."""
    files: list[FileState] = []
    corrections: list[Correction] = []
    decisions: list[Decision] = []
    unseen: list[Unseen] = []
    sum_values: list[SumValue] = []
    """Those that another ledger has seen. For any other sum, the merge notes the value."""
    label_sets: dict[int, LabelSet] = {}

    def extend(self, other: "Batch") -> None:
        self.records += other.records
        self.groups |= other.groups
        self.profiles |= other.profiles
        self.label_sets |= other.label_sets
        self.gaps |= other.gaps
        self.files += other.files
        self.corrections += other.corrections
        self.decisions += other.decisions
        self.unseen += other.unseen
        self.sum_values += other.sum_values
        for id, entry in other.sessions.items():
            self.add_session(entry, id)

    def add_session(self, entry: SessionEntry, id: int | None = None) -> int:
        id = identify(entry.harness, entry.id) if id is None else id
        known = self.sessions.setdefault(id, entry)
        if known is not entry:
            known.merge(entry)
        return id

    def add_profile(self, profile: Profile) -> int:
        id = identify(profile)
        self.profiles[id] = profile
        return id

    def add_labels(self, labels: LabelSet) -> int:
        if id := label_set_id(labels):
            self.label_sets[id] = labels
        return id

    def add_group(self, group: RecordGroup) -> int:
        id = identify(group)
        self.groups[id] = group
        return id

    def __len__(self) -> int:
        """About how many records would take as much memory."""
        return len(self.records) + 5 * (len(self.sessions) + len(self.files)) + len(self.gaps)


class BatchBuilder:
    """Checks plugins' sessions and collects them in a batch."""

    def __init__(self, home: Path, platform: str = sys.platform) -> None:
        self._locate = cache(partial(locate, home=home, platform=platform))
        self._resolve = cache(partial(_resolve, home=home))
        self._profile = lru_cache(_REMEMBERED)(_profile)
        self._label_sets: dict[tuple[str | None, str], tuple[int, LabelSet]] = {}
        self.batch = Batch()

    def take(self) -> Batch:
        batch, self.batch = self.batch, Batch()
        if len(self._label_sets) > _REMEMBERED:
            self._label_sets.clear()
        return batch

    def add(
        self, harness: str, session: Session, origin: int = 0, version: int = 1, folder: str | None = None
    ) -> tuple[int, list[str]]:
        """Add a session whose log lies in `folder`. Returns its id in the ledger, and its gaps."""
        if not isinstance(session, Session):
            raise AgentcodeError(f"its parser gave a {type(session).__name__} instead of a Session")
        started = _plausible_ms(session.started_at)
        began = LAST_MS if started is None else started
        entry = SessionEntry(harness, _name(session.id), began, facts=self._facts(session, began))
        if directory := entry.fact("directory"):
            entry.resolved = ResolvedDirectory(-began, *self._resolve(directory))
        if (last_line := _plausible_ms(session.last_at)) is not None:
            entry.last_lines[began] = last_line
        if session.labels:
            entry.labels = {key: Fact(0, -began, text) for key, text in clean_labels(session.labels).items()}
        if session.running_total:
            entry.running_total = _checked_total(session.running_total)
        if session.retractions:
            entry.retractions = tuple(sorted({_retraction(harness, each) for each in session.retractions}))
        id = identify(harness, entry.id)
        shared = RecordGroup(id, 0, began, 0, origin, version)
        records = self._records(harness, session.requests, shared, folder) if session.requests else []
        if records:
            times = [record[AT] for record in records]
            # A fork's copies are older than the fork.
            entry.first, entry.last = min(times) if started is None else started, max(times)
            self.batch.records += records
        self.batch.add_session(entry, id)
        gaps = list(map(_name, session.gaps))
        return id, gaps if len(records) == len(session.requests) else [*gaps, _IMPOSSIBLE]

    def _records(self, harness: str, requests: list[Request], shared: RecordGroup, folder: str | None) -> list[Record]:
        """The rows of the valid requests. This loop is the hottest code of a scan, so it makes few calls."""
        seed = key_seed(harness)
        groups: dict[tuple[object, ...], int] = {}
        records, previous = [], None
        labels, label_set = requests[0].labels, self._label_set(requests[0].labels, folder)
        for r in requests:
            input, output, read, write = r.input, r.output, r.cache_read, r.cache_write
            hour, searches = r.cache_write_1h, r.web_searches
            unknown: tuple[str, ...] = ()
            if input is None or output is None or read is None or write is None:
                unknown = tuple(name for name in COUNTS if getattr(r, name) is None)
                input, output, read, write = input or 0, output or 0, read or 0, write or 0
            try:
                id = _record_id(r.key, seed)
                at = (r.at - EPOCH) // MILLISECOND
                cost = round(r.cost_usd * NANO) if r.cost_usd and r.cost_usd > 0 else 0
                if (input | output | read | write | hour | searches) >> COUNT_BITS:  # negative, or too large
                    continue
            except (TypeError, OverflowError, UnicodeError):
                continue
            if not 0 <= at <= LAST_MS or cost > MAX_NANO_USD:
                continue
            if r.labels is not labels and r.labels != labels:
                labels, label_set = r.labels, self._label_set(r.labels, folder)
            names = (r.model, r.provider, r.mode, r.region, r.also_logged_by)
            kind = (names, unknown, r.is_sum, r.is_lower_bound, r.is_provisional, not cost, r.is_copy, label_set)
            if kind != previous:
                if kind not in groups:
                    profile_id, profile = self._profile(harness, *kind[:-2])
                    self.batch.profiles[profile_id] = profile
                    new = replace(shared, profile=profile_id, is_copy=int(r.is_copy), labels=label_set)
                    groups[kind] = self.batch.add_group(new)
                previous, group = kind, groups[kind]
            records.append((id, group, at, input, output, read, write, hour if hour < write else write, searches, cost))
        return records

    def _label_set(self, labels: Mapping[str, object] | None, folder: str | None) -> int:
        given = (folder, repr(labels and dict(labels)))  # a value from a log may be a list, which has no hash
        if (known := self._label_sets.get(given)) is None:
            cleaned = clean_labels(labels or {}, folder)
            known = self._label_sets[given] = label_set_id(cleaned), cleaned
        id, cleaned = known
        if id:
            self.batch.label_sets[id] = cleaned
        return id

    def _facts(self, session: Session, began: int) -> dict[str, Fact]:
        texts = {name: getattr(session, name) for name in ("directory", "parent", "agent", "channel", "thread")}
        facts = {name: Fact(0, -began, _name(text)) for name, text in texts.items() if text}
        if title := session.title and clean_title(_name(session.title)):
            facts["title"] = Fact(int(session.title_rank), -began, title)
        if session.directory or session.project:
            places = (_name(text) if text else None for text in (session.directory, session.project, session.remote))
            project, is_repository = self._locate(*places)
            # What git said outranks a guess, so a project stays right once its worktree is removed.
            facts["project"] = Fact(
                int(is_repository), -began, _name(project.path), project.remote, project.ignores_case
            )
        return facts


def _resolve(directory: str, home: Path) -> list[str]:
    path = resolved(directory)
    return [_name(text) for text in (path, *find_worktree(path, home))]


def _profile(
    harness: str,
    names: tuple[str | None, ...],
    unknown: tuple[str, ...],
    is_sum: bool,
    is_lower_bound: bool,
    is_provisional: bool,
    lacks_cost: bool,
) -> tuple[int, Profile]:
    model, provider, mode, region, other = (_name(name) if name else None for name in names)
    profile = Profile(
        *(harness, model, provider, mode, region, bool(is_sum), bool(is_lower_bound), not lacks_cost, unknown),
        also_logged_by=other,
        is_provisional=bool(is_provisional),
    )
    return identify(profile), profile


def _checked_total(total: RunningTotal) -> RunningTotal | None:
    """A wrong one is left out, since it must not cost the session's requests."""
    try:
        return msgspec.msgpack.decode(pack(total), type=RunningTotal)
    except (TypeError, ValueError, OverflowError):
        return None


def _record_id(key: str | tuple[object, ...], seed: int) -> int:
    return xxh3_64_intdigest(pack(key) if isinstance(key, tuple) else str.encode(key, "utf-8", "replace"), seed) - SIGN


def _retraction(harness: str, retraction: Retraction) -> StoredRetraction:
    key, since, until = retraction.key, retraction.since, retraction.until
    if key is not None:
        if since or until:
            raise AgentcodeError("a Retraction takes a key or a span of time, and not both")
        return StoredRetraction(printed_id(_record_id(key, key_seed(harness))))
    first, last = to_ms(since) if since else 0, to_ms(until) if until else LAST_MS
    return StoredRetraction("", min(max(first, 0), LAST_MS), min(max(last, 0), LAST_MS))


def _plausible_ms(instant: datetime | None) -> int | None:
    return milliseconds if instant and 0 <= (milliseconds := to_ms(instant)) <= LAST_MS else None


def _name(text: str) -> str:
    if not isinstance(text, str):
        raise AgentcodeError(f"{text!r} should be text")
    text = text[:NAME_LENGTH]
    return text if text.isascii() else text.encode("utf-8", "replace").decode()  # no database takes a lone surrogate
