"""Builds a report."""

from collections.abc import Mapping
from functools import cache

from agentcode_usage.history.ledger.rollup import QUARTER_MS
from agentcode_usage.history.ledger.schema import Gap, Profile
from agentcode_usage.history.prices import Schedule
from agentcode_usage.history.reports.calendar import PERIODS, label
from agentcode_usage.history.reports.cells import read_cells
from agentcode_usage.history.reports.lineage import Attribution, Lineage, inherited, load_lineages
from agentcode_usage.history.reports.pricing import Tally, total
from agentcode_usage.history.reports.query import PROFILE_KEYS, SESSION_KEYS, Query
from agentcode_usage.history.reports.results import Report, Row, Sums
from agentcode_usage.storage import Connection

Labels = tuple[tuple[str, str | None], ...]


def summarise(
    db: Connection,
    query: Query,
    profiles: Mapping[int, Profile],
    schedules: Mapping[int, Schedule],
    gaps: list[Gap],
    attribution: Attribution,
) -> Report:
    gaps = _within(db, query, gaps, attribution)
    gapped_sessions = {session for gap in gaps for session in gap.sessions}
    gapped_harnesses = {gap.harness for gap in gaps if not gap.sessions}
    cells = read_cells(db, query, schedules.values(), gapped_sessions)
    lineages = load_lineages(db, {cell[1] for cell in cells}) if query.needs_sessions else {}
    by_session = {id: _session_labels(query, lineage, attribution) for id, lineage in lineages.items()}
    by_profile = {id: _profile_labels(query, profile) for id, profile in profiles.items()}

    @cache
    def by_time(quarter: int) -> Labels:
        day = query.calendar.day_of(quarter * QUARTER_MS)
        return tuple((period, label(period, day)) for period in PERIODS if period in query.by)

    tallies: dict[Labels, Tally] = {}
    unpriced: set[str] = set()
    for cell in cells:
        quarter, session, profile_id, band = cell[:4]
        of_profile, of_session = by_profile[profile_id], by_session.get(session, ())
        if of_profile is None or of_session is None:
            continue
        key = by_time(quarter) + of_profile + of_session
        tally = tallies.get(key) or tallies.setdefault(key, Tally())
        profile = profiles[profile_id]
        if not tally.add(profile, schedules.get(profile_id), quarter * QUARTER_MS, band + 1, cell[4:]):
            unpriced.add(schedules[profile_id].label)
        if gaps and (session in gapped_sessions or profile.harness in gapped_harnesses):
            tally.has_gap = True

    overall = total(list(tallies.values()))
    overall.has_gap = bool(gaps)
    rows = [tally.sums(Row, **dict(key)) for key, tally in sorted(tallies.items(), key=_order)] if query.by else []
    return Report(query.by, overall.sums(Sums), rows, sorted(unpriced), sorted(map(str, gaps)))


def _order(item: tuple[Labels, Tally]) -> tuple[object, ...]:
    """Oldest first, then costliest first."""
    labels, tally = item
    periods = [value for key, value in labels if key in PERIODS]
    return periods, -tally.recorded - tally.estimated, -tally.output, [value or "" for _, value in labels]


def _profile_labels(query: Query, profile: Profile) -> Labels | None:
    """None where a filter leaves it out."""
    values = {"harness": profile.harness, "model": profile.model}
    if not all(query.admits(key, values[key]) for key in PROFILE_KEYS):
        return None
    return tuple((key, values[key]) for key in PROFILE_KEYS if key in query.by)


def _session_labels(query: Query, lineage: Lineage, attribution: Attribution) -> Labels | None:
    top = lineage[-1]
    values = {"session": top.id, "project": inherited(lineage, "project")}
    if "agent" in query.by or "agent" in query.filters:
        values["agent"] = attribution(lineage)
    if query.filters and not all(query.admits(key, values.get(key)) for key in SESSION_KEYS):
        return None
    labels = tuple((key, values[key]) for key in SESSION_KEYS if key in query.by)
    if "session" in query.by:  # an id is unique only within its harness
        return (*labels, ("harness", top.harness), ("title", top.fact("title")), ("project", values["project"]))
    return labels


def _within(db: Connection, query: Query, gaps: list[Gap], attribution: Attribution) -> list[Gap]:
    """The gaps that may hide something that the query covers."""
    lineages = load_lineages(db, {session for gap in gaps for session in gap.sessions})
    covered = {id for id, lineage in lineages.items() if _session_labels(query, lineage, attribution) is not None}
    return [
        gap
        for gap in gaps
        if query.admits("harness", gap.harness)
        and gap.until >= query.since
        and (not gap.sessions or not covered.isdisjoint(gap.sessions))
    ]
