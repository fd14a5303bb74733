"""Merges an export of any format into a ledger."""

import os
from functools import lru_cache
from typing import BinaryIO

import msgspec
from msgspec.structs import replace

from agentcode_usage.base.database import Connection
from agentcode_usage.base.errors import InputError
from agentcode_usage.base.labels import LOG_FOLDER, clean_labels
from agentcode_usage.base.secrets import clean_title
from agentcode_usage.base.text import printable
from agentcode_usage.history.ledger.batch import BATCH_SIZE, Batch
from agentcode_usage.history.ledger.decisions import Acceptance, Forgetting
from agentcode_usage.history.ledger.merge import merge
from agentcode_usage.history.ledger.schema import (
    COUNTS,
    LAST_MS,
    MAX_NANO_USD,
    NANO,
    LabelSet,
    Profile,
    RecordGroup,
    SessionEntry,
    StoredGap,
    identify,
    parsed_id,
)
from agentcode_usage.history.ledger.tables import among, load_bodies
from agentcode_usage.history.scan.changes import file_id
from agentcode_usage.history.transfer.lines import (
    FORMAT,
    DuplicateLine,
    DuplicateLine1,
    End,
    GapLine,
    GapLine1,
    Header,
    RequestLine,
    SessionLine,
    SessionLine1,
    SumLine,
    checked_ms,
)

MAX_LINE_BYTES = 16 << 20

_COMMON = Header | End | RequestLine | SumLine
LINE_TYPES = {
    1: _COMMON | SessionLine1 | GapLine1 | DuplicateLine1,
    2: _COMMON | SessionLine | GapLine | DuplicateLine | Acceptance | Forgetting,
}
_DECODERS = {format: msgspec.json.Decoder(types) for format, types in LINE_TYPES.items()}


def import_ledger(db: Connection, file: BinaryIO, machine: str) -> int:
    """Merge an export within the caller's transaction. Returns how many records were new."""
    name = os.fsdecode(name) if isinstance(name := getattr(file, "name", None), str | bytes) else "the export"
    importer, new = _Importer(db, machine), 0
    for number, raw in enumerate(iter(lambda: file.readline(MAX_LINE_BYTES), b""), 1):
        try:
            if len(raw) == MAX_LINE_BYTES:
                raise ValueError(f"it is longer than {MAX_LINE_BYTES >> 20} MiB")
            if text := raw.decode("utf-8-sig").strip():
                importer.add_line(text)
        except UnicodeDecodeError:
            raise InputError(f"{name}, line {number}: not UTF-8 text; nothing was imported") from None
        except (ValueError, ArithmeticError, RecursionError) as error:
            advice = "" if importer.format else ". Give it a file just as `agentcode-usage export` printed it"
            raise InputError(f"{name}, line {number}: {error}; nothing was imported{advice}") from None
        if len(importer.batch) >= BATCH_SIZE:
            new, importer.batch = new + merge(db, importer.batch, is_import=True), Batch()
    if not importer.has_ended:
        fault = 'is cut short: its last line is not {"type":"end"}' if importer.format else "is empty"
        raise InputError(f"{name} {fault}; nothing was imported")
    return new + merge(db, importer.batch, is_import=True)


@lru_cache(maxsize=256)
def _cleaned(*items: tuple[str, str]) -> LabelSet:
    labels = dict(items)
    return clean_labels(labels, labels.get(LOG_FOLDER))


class _Importer:
    def __init__(self, db: Connection, machine: str) -> None:
        self._db = db
        self._machine = machine
        self._replaceable_gaps: dict[int, StoredGap] = {}
        self.batch = Batch()
        self.format = 0
        self.has_ended = False

    def add_line(self, text: str) -> None:
        match line := _DECODERS[self.format or FORMAT].decode(text):
            case Header():
                self._begin(line)
            case _ if not self.format:
                raise ValueError('an export begins with a line of "type":"export"')
            case RequestLine():
                self._add_record(line)
            case SessionLine():
                self._add_session(line.to_entry())
            case SessionLine1():
                self._add_session(msgspec.convert(line, SessionEntry, from_attributes=True))
            case GapLine():
                self._add_gap(line)
            case GapLine1():
                self._put_gap(
                    parsed_id(line.row), StoredGap(line.harness, line.reasons, line.path, line.sessions, line.until)
                )
            case Acceptance() | Forgetting():
                self.batch.decisions.append(line)
            case End():
                self.has_ended = True

    def _begin(self, header: Header) -> None:
        if header.format not in _DECODERS:
            raise ValueError(
                f"its format is version {header.format}, and this release reads up to {FORMAT}; upgrade it"
            )
        self.format, self.has_ended = header.format, False
        self.batch.unseen += [(span.harness, checked_ms(span.since), checked_ms(span.until)) for span in header.unseen]
        machines = {self._other_machine(name) for name in header.machines or [self._machine]}
        gaps = load_bodies(self._db, "gaps", StoredGap)
        # A gap of format 1 has no `damage`, and does not say whether it was imported.
        imported = {
            id: gap for id, gap in gaps.items() if gap.machine in machines and (gap.is_imported or not gap.damage)
        }
        self._replaceable_gaps = {id: gap for id, gap in imported.items() if not gap.is_gone and not self._has_file(id)}

    def _add_session(self, entry: SessionEntry) -> None:
        if title := entry.facts.get("title"):
            title.text = clean_title(title.text)
        id = self.batch.add_session(entry)
        held = load_bodies(self._db, "sessions", SessionEntry, [id]).get(id)
        if held and held.latest > entry.latest:  # an old backup must not undo a renaming
            self.batch.add_session(held)
            return
        # A gap from an earlier export is cleared, unless this export lists it again further down.
        for row, gap in list(self._replaceable_gaps.items()):
            if id in gap.sessions or (not gap.sessions and gap.harness == entry.harness):
                self.batch.gaps[row] = None
                del self._replaceable_gaps[row]

    def _add_gap(self, line: GapLine) -> None:
        sessions = sorted(identify(line.harness, name) for name in line.sessions)
        machine, until = self._other_machine(line.machine), checked_ms(line.until)
        gap = StoredGap(line.harness, line.reasons, line.path, sessions, until, machine, line.cause, line.damage)
        row = file_id(line.harness, line.path) if line.path else sessions[0] if sessions else identify(line.id)
        self._put_gap(identify(machine, row) if machine else row, gap)

    def _put_gap(self, row: int, gap: StoredGap) -> None:
        """What this ledger found itself is at least as new as an export."""
        held = load_bodies(self._db, "gaps", StoredGap, [row]).get(row)
        if not self._has_file(row) and not (held and held.damage and not held.is_imported):
            self.batch.gaps[row] = replace(gap, is_imported=True)

    def _add_record(self, line: RequestLine) -> None:
        at, recorded = checked_ms(line.at), round((line.recorded_usd or 0) * NANO)
        if not 0 <= recorded <= MAX_NANO_USD:
            raise ValueError("its time or its cost is out of range")
        counts = input, output, read, write = line.input, line.output, line.cache_read, line.cache_write
        profile = Profile(
            *(line.harness, line.model, line.provider, line.mode, line.region),
            is_sum=line.of == "sum" if isinstance(line, DuplicateLine) else isinstance(line, SumLine),
            is_lower_bound=line.is_lower_bound,
            has_cost=recorded > 0,
            unknown=tuple(name for name in COUNTS if getattr(line, name) is None) if None in counts else (),
            machine=self._other_machine(line.machine),
            also_logged_by=line.also_logged_by,
            is_provisional=line.is_provisional,
        )
        batch, began = self.batch, checked_ms(line.session_began)
        session = batch.add_session(SessionEntry(line.harness, line.session, at if began == LAST_MS else began, at))
        profile_id, labels = batch.add_profile(profile), batch.add_labels(_cleaned(*line.labels.items()))
        version = line.source_version
        group = batch.add_group(RecordGroup(session, profile_id, began, int(line.is_copy), 0, version, labels))
        amounts = input or 0, output or 0, read or 0, write or 0, min(line.cache_write_1h, write or 0)
        batch.records.append((parsed_id(line.id), group, at, *amounts, line.web_searches, recorded))

    def _other_machine(self, name: str | None) -> str | None:
        return printable(name) if name and name != self._machine else None

    def _has_file(self, id: int) -> bool:
        return bool(among(self._db, "SELECT 1 FROM files WHERE id IN", [id]))
