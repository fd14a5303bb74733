"""The whole ledger as JSON Lines, and back."""

import os
from collections.abc import Iterator
from decimal import Decimal
from typing import Annotated, BinaryIO, Literal

import msgspec
from msgspec import Meta, Struct

from agentcode_usage.base.database import Connection
from agentcode_usage.base.errors import InputError
from agentcode_usage.base.times import from_ms, to_ms
from agentcode_usage.history.ledger.batch import BATCH_SIZE, Batch
from agentcode_usage.history.ledger.merge import merge
from agentcode_usage.history.ledger.schema import (
    COUNTS,
    LAST_MS,
    MAX_NANO_USD,
    NANO,
    SIGN,
    Profile,
    RecordGroup,
    SessionEntry,
    StoredGap,
    printed_id,
)
from agentcode_usage.history.ledger.tables import among, load_bodies
from agentcode_usage.history.records import Count, Instant
from agentcode_usage.history.reports.pricing import PICO_PER_NANO, usd

FORMAT = 1
MAX_LINE_BYTES = 1 << 20

Id = Annotated[str, Meta(pattern=r"^[0-9a-f]{16}\Z")]
Version = Annotated[int, Meta(ge=0, le=10**9)]


class Header(Struct, tag="export"):
    format: int


class End(Struct, tag="end"):
    """Without it, an export that was cut between two lines would pass for whole."""


class SessionLine(SessionEntry, tag="session"):
    pass


class GapLine(StoredGap, tag="gap", kw_only=True):
    id: Id


class RequestLine(Struct, omit_defaults=True, tag="request"):
    id: Id
    harness: str
    session: str
    at: Instant
    model: str | None
    input: Count | None
    output: Count | None
    cache_read: Count | None
    cache_write: Count | None
    cache_write_1h: Count = 0
    web_searches: Count = 0
    recorded_usd: Decimal | None = None
    provider: str | None = None
    mode: str | None = None
    region: str | None = None
    is_copy: bool = False
    is_lower_bound: bool = False
    session_began: Instant | None = None
    source_version: Version = 1


class SumLine(RequestLine, tag="sum"):
    pass


class DuplicateLine(RequestLine, tag="echo"):
    """A copy whose original is in the ledger too. Adding up the other types gives the totals."""

    of: Literal["request", "sum"] = "request"


def export_ledger(db: Connection) -> Iterator[bytes]:
    encode = msgspec.json.Encoder(decimal_format="number").encode
    return (encode(line) + b"\n" for line in _lines(db))


def _lines(db: Connection) -> Iterator[Struct]:
    yield Header(FORMAT)
    names = {}
    for id, body in db.execute("SELECT id, body FROM sessions ORDER BY id"):
        line = msgspec.json.decode(body, type=SessionLine)
        names[id] = line.id
        yield msgspec.structs.replace(
            line, facts=dict(sorted(line.facts.items())), last_lines=dict(sorted(line.last_lines.items()))
        )
    for id, gap in sorted(load_bodies(db, "gaps", StoredGap).items()):
        yield GapLine(**msgspec.structs.asdict(gap), id=printed_id(id))
    profiles = load_bodies(db, "profiles", Profile)
    rows = db.execute(
        "SELECT records.*, session, profile, began, is_copy, version, is_duplicate FROM records"
        " JOIN record_groups ON record_groups.id = group_id LEFT JOIN copies ON copies.id = records.id"
        " ORDER BY at, records.id"
    )
    for id, _, at, input, output, read, write, hour, searches, recorded, *of_group, is_duplicate in rows:
        session, profile_id, began, is_copy, version = of_group
        profile = profiles[profile_id]
        record = (DuplicateLine if is_duplicate else SumLine if profile.is_sum else RequestLine)(
            printed_id(id),
            profile.harness,
            names[session],
            from_ms(at),
            profile.model,
            input,
            output,
            read,
            write,
            cache_write_1h=hour,
            web_searches=searches,
            recorded_usd=usd(recorded * PICO_PER_NANO) if recorded else None,
            provider=profile.provider,
            mode=profile.mode,
            region=profile.region,
            is_copy=bool(is_copy),
            is_lower_bound=profile.is_lower_bound,
            session_began=None if began == LAST_MS else from_ms(began),
            source_version=version,
        )
        for name in profile.unknown:
            setattr(record, name, None)
        if isinstance(record, DuplicateLine) and profile.is_sum:
            record.of = "sum"
        yield record
    yield End()


def import_ledger(db: Connection, file: BinaryIO) -> int:
    """Merge an export within the caller's transaction. Returns how many records were new."""
    name = os.fsdecode(name) if isinstance(name := getattr(file, "name", None), str | bytes) else "the export"
    decode = msgspec.json.Decoder(Header | End | SessionLine | GapLine | RequestLine | SumLine | DuplicateLine).decode
    imported_gaps = load_bodies(db, "gaps", StoredGap)
    for (id,) in among(db, "SELECT id FROM files WHERE id IN", imported_gaps):
        del imported_gaps[id]
    new, is_open, batch = 0, None, Batch()
    for number, raw in enumerate(iter(lambda: file.readline(MAX_LINE_BYTES), b""), 1):
        try:
            if len(raw) == MAX_LINE_BYTES:
                raise ValueError("it is longer than 1 MiB")
            if not (text := raw.decode("utf-8-sig").strip()):
                continue
            match decode(text):
                case Header(format):
                    if format != FORMAT:
                        raise ValueError(f"its format is version {format}, not {FORMAT}; upgrade agentcode-usage")
                    is_open = True
                case _ if is_open is None:
                    raise ValueError('an export begins with a line of "type":"export"')
                case RequestLine() as line:
                    _add_record(batch, line)
                case End():
                    is_open = False
                case SessionLine() as line:
                    _add_session(db, batch, msgspec.convert(line, SessionEntry, from_attributes=True), imported_gaps)
                case GapLine() as line:
                    _add_gap(db, batch, line)
        except UnicodeDecodeError:
            raise InputError(f"{name}, line {number}: not UTF-8 text; nothing was imported") from None
        except (ValueError, ArithmeticError, RecursionError) as error:
            raise InputError(f"{name}, line {number}: {error}; nothing was imported") from None
        if len(batch) >= BATCH_SIZE:
            new, batch = new + merge(db, batch), Batch()
    if is_open is not False:
        fault = 'is cut short: its last line is not {"type":"end"}' if is_open else "is empty"
        raise InputError(f"{name} {fault}; nothing was imported")
    return new + merge(db, batch)


def _add_session(db: Connection, batch: Batch, entry: SessionEntry, imported_gaps: dict[int, StoredGap]) -> None:
    id = batch.add_session(entry)
    held = load_bodies(db, "sessions", SessionEntry, [id]).get(id)
    if held and held.latest > entry.latest:  # an old backup must not undo a renaming
        batch.add_session(held)
        return
    # A gap from an earlier export is cleared, unless this export lists it again further down.
    for gap_id, gap in list(imported_gaps.items()):
        if id in gap.sessions or (not gap.sessions and gap.harness == entry.harness):
            batch.gaps[gap_id] = None
            del imported_gaps[gap_id]


def _add_gap(db: Connection, batch: Batch, line: GapLine) -> None:
    id = int(line.id, 16) - SIGN
    if not among(db, "SELECT 1 FROM files WHERE id IN", [id]):  # of a file that is here, the scan knows better
        batch.gaps[id] = msgspec.convert(line, StoredGap, from_attributes=True)


def _add_record(batch: Batch, line: RequestLine) -> None:
    at, recorded = to_ms(line.at), round((line.recorded_usd or 0) * NANO)
    if not 0 <= at <= LAST_MS or not 0 <= recorded <= MAX_NANO_USD:
        raise ValueError("its time or its cost is out of range")
    counts = input, output, read, write = line.input, line.output, line.cache_read, line.cache_write
    profile = Profile(
        *(line.harness, line.model, line.provider, line.mode, line.region),
        is_sum=line.of == "sum" if isinstance(line, DuplicateLine) else isinstance(line, SumLine),
        is_lower_bound=line.is_lower_bound,
        has_cost=recorded > 0,
        unknown=tuple(name for name in COUNTS if getattr(line, name) is None) if None in counts else (),
    )
    began = to_ms(line.session_began) if line.session_began else LAST_MS
    session = batch.add_session(SessionEntry(line.harness, line.session, at if began == LAST_MS else began, at))
    profile_id = batch.add_profile(profile)
    group = batch.add_group(RecordGroup(session, profile_id, began, int(line.is_copy), 0, line.source_version))
    id, hour = int(line.id, 16) - SIGN, min(line.cache_write_1h, write or 0)
    batch.records.append(
        (id, group, at, input or 0, output or 0, read or 0, write or 0, hour, line.web_searches, recorded)
    )
