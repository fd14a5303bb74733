"""Writes a ledger as an export."""

from collections.abc import Iterator, Mapping
from typing import Any

import msgspec
from msgspec import Struct

from agentcode_usage.base.database import Connection
from agentcode_usage.base.times import from_ms
from agentcode_usage.history.ledger.coverage import load_unseen
from agentcode_usage.history.ledger.decisions import load_decisions
from agentcode_usage.history.ledger.rollup import wholly_forgotten
from agentcode_usage.history.ledger.schema import AT, ID, LabelSet, Profile, SessionEntry, StoredGap, printed_id
from agentcode_usage.history.ledger.tables import load_bodies
from agentcode_usage.history.reports.pricing import PICO_PER_NANO, usd
from agentcode_usage.history.transfer.lines import (
    FORMAT,
    DuplicateLine,
    End,
    GapLine,
    Header,
    RequestLine,
    SessionLine,
    SumLine,
    UnseenSpan,
    known_time,
)

_PAGE_ROWS = 50_000


def export_ledger(db: Connection, gaps: list[StoredGap], machine: str, *, in_pages: bool = False) -> Iterator[bytes]:
    """`machine` is this machine's name. A server must be read `in_pages`, since it sends each result whole."""
    encode = msgspec.json.Encoder(decimal_format="number").encode
    return (encode(line) + b"\n" for line in _lines(db, gaps, machine, in_pages))


def _lines(db: Connection, gaps: list[StoredGap], machine: str, in_pages: bool) -> Iterator[Struct]:
    profiles = {id: profile for id, profile in load_bodies(db, "profiles", Profile).items() if not profile.is_forgotten}
    gaps = [gap for gap in gaps if gap.is_stored]
    machines = {each.machine or machine for each in profiles.values()} | {gap.machine or machine for gap in gaps}
    unseen = [UnseenSpan(harness, from_ms(since), from_ms(until)) for harness, since, until in load_unseen(db)]
    yield Header(FORMAT, sorted(machines), unseen)
    yield from (decision for _, decision in sorted(load_decisions(db).items()))
    entries = load_bodies(db, "sessions", SessionEntry)
    hidden = wholly_forgotten(db, entries, profiles)
    yield from (SessionLine.of(entry) for id, entry in sorted(entries.items()) if id not in hidden)
    for gap in sorted(gaps, key=lambda gap: (gap.id, gap.machine or machine)):
        where = gap.machine or machine, gap.path, gap.session_names, known_time(gap.until)
        yield GapLine(gap.id, gap.harness, gap.reasons, *where, gap.cause, gap.damage)
    yield from _requests(_rows(db, in_pages), profiles, entries, load_bodies(db, "label_sets", LabelSet), machine)
    yield End()


def _rows(db: Connection, in_pages: bool) -> Iterator[Any]:
    select = (
        "SELECT records.*, session, profile, began, is_copy, version, labels, is_duplicate FROM records"
        " JOIN record_groups ON record_groups.id = group_id LEFT JOIN copies ON copies.id = records.id"
    )
    if not in_pages:
        yield from db.execute(f"{select} ORDER BY at, records.id")
        return
    after = ""
    while rows := db.execute(f"{select} {after} ORDER BY at, records.id LIMIT {_PAGE_ROWS}").fetchall():
        yield from rows
        after = f"WHERE at >= {rows[-1][AT]} AND (at > {rows[-1][AT]} OR records.id > {rows[-1][ID]})"


def _requests(
    rows: Iterator[Any],
    profiles: Mapping[int, Profile],
    entries: Mapping[int, SessionEntry],
    label_sets: Mapping[int, LabelSet],
    machine: str,
) -> Iterator[RequestLine]:
    for id, _, at, input, output, read, write, hour, searches, recorded, *of_group, is_duplicate in rows:
        session, profile_id, began, is_copy, version, labels = of_group
        if not (profile := profiles.get(profile_id)):
            continue
        line = (DuplicateLine if is_duplicate else SumLine if profile.is_sum else RequestLine)(
            printed_id(id),
            profile.harness,
            entries[session].id,
            from_ms(at),
            profile.model,
            input,
            output,
            read,
            write,
            machine=profile.machine or machine,
            cache_write_1h=hour,
            web_searches=searches,
            recorded_usd=usd(recorded * PICO_PER_NANO) if recorded else None,
            provider=profile.provider,
            mode=profile.mode,
            region=profile.region,
            is_copy=bool(is_copy),
            is_lower_bound=profile.is_lower_bound,
            is_provisional=profile.is_provisional,
            also_logged_by=profile.also_logged_by,
            session_began=known_time(began),
            source_version=version,
            labels=label_sets.get(labels, {}),
        )
        for name in profile.unknown:
            setattr(line, name, None)
        if isinstance(line, DuplicateLine) and profile.is_sum:
            line.of = "sum"
        yield line
