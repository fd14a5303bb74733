"""Adds up the rollup by a query's keys, and makes a report of the sums."""

from collections import defaultdict
from collections.abc import Mapping
from functools import cache

from msgspec import Struct

from agentcode_usage.base.database import Connection
from agentcode_usage.history.gaps import Gap
from agentcode_usage.history.ledger.rollup import QUARTER_MS
from agentcode_usage.history.ledger.schema import COUNTS, LAST_MS, STORE, Profile, StoredGap
from agentcode_usage.history.prices.schedule import Schedule
from agentcode_usage.history.reports.calendar import PERIODS, period_of
from agentcode_usage.history.reports.cells import read_cells
from agentcode_usage.history.reports.lineage import Attribution, Lineage, inherited, load_lineages
from agentcode_usage.history.reports.pricing import Tally, price_of, total
from agentcode_usage.history.reports.query import PROFILE_KEYS, Query
from agentcode_usage.history.reports.results import Report, Row, Sums

Labels = tuple[tuple[str, str | None], ...]
"""Some of a row's keys, each with its value."""


class _Placement(Struct, gc=False):
    """Where a session's requests go."""

    own: Labels | None
    """None where a filter leaves them out."""
    above: list[Labels] = []
    """The rows of the agents in whose subtrees they count."""


class View(Struct):
    """One consistent reading of a ledger, with all that it takes to name and price its rows."""

    db: Connection
    profiles: Mapping[int, Profile]
    schedules: Mapping[int, Schedule]
    attribution: Attribution
    gaps: list[StoredGap] = []
    notes: list[str] = []


class Tallies(Struct):
    own: dict[Labels, Tally]
    below: dict[Labels, Tally]
    """For each agent's row, the sums of its descendants."""
    totals: Sums
    unpriced_models: list[str]
    gaps: list[Gap]


def summarise(view: View, query: Query) -> Report:
    found = add_up(view, query)
    rows = _rows(query, found.own, found.below)
    return Report(query.by, found.totals, rows, found.unpriced_models, found.gaps, view.notes)


def add_up(view: View, query: Query) -> Tallies:
    db, profiles, schedules, attribution = view.db, view.profiles, view.schedules, view.attribution
    gaps = _within(db, query, view.gaps, attribution)
    gapped_sessions = {session for gap in gaps for session in gap.sessions}
    wide = [gap for gap in gaps if not gap.sessions]
    gapped_profiles = {id for id, profile in profiles.items() if any(_touches(gap, profile) for gap in wide)}
    cells = read_cells(db, query, schedules.values(), gapped_sessions)
    lineages = load_lineages(db, {cell[1] for cell in cells}) if query.needs_sessions else {}
    placements = {id: _place(query, lineage, attribution) for id, lineage in lineages.items()}
    anywhere = _Placement(())
    by_profile = {id: _profile_labels(query, profile) for id, profile in profiles.items()}

    @cache
    def by_time(quarter: int) -> Labels:
        day = query.calendar.day_of(quarter * QUARTER_MS)
        return tuple((period, period_of(period, day)) for period in PERIODS if period in query.by)

    own: dict[Labels, Tally] = defaultdict(Tally)
    below: dict[Labels, Tally] = defaultdict(Tally)
    unpriced: set[str] = set()
    for cell in cells:
        quarter, session, profile_id, band = cell[:4]
        if (of_profile := by_profile[profile_id]) is None:
            continue
        labels, placement = by_time(quarter) + of_profile, placements.get(session, anywhere)
        tallies = [] if placement.own is None else [own[labels + placement.own]]
        if placement.above:
            tallies += [below[labels + above] for above in placement.above]
        profile, schedule, amounts = profiles[profile_id], schedules.get(profile_id), cell[4:]
        price = _, is_whole = price_of(profile, schedule, quarter * QUARTER_MS, band + 1, amounts)
        if not is_whole and tallies and schedule and len(profile.unknown) < len(COUNTS):
            unpriced.add(schedule.label)
        for tally in tallies:
            tally.add(profile, amounts, price)
            if gaps and (session in gapped_sessions or profile_id in gapped_profiles):
                tally.has_gap = True

    overall = total(list(own.values()))
    overall.has_gap = bool(gaps)
    return Tallies(own, below, overall.sums(Sums), sorted(unpriced), sorted((gap.public for gap in gaps), key=str))


def _rows(query: Query, own: dict[Labels, Tally], below: dict[Labels, Tally]) -> list[Row]:
    """Oldest first, then costliest first. An agent that spent nothing itself has a row for its subtree's sake."""
    periods = sum(period in query.by for period in PERIODS)

    def order(labels: Labels) -> tuple[object, ...]:
        tally = own[labels]
        return labels[:periods], -tally.recorded - tally.estimated, [value or "" for _, value in labels]

    rows = []
    for labels in sorted(own.keys() | below.keys(), key=order) if query.by else ():
        rows.append(own[labels].sums(Row, **dict(labels)))
        if "agent" in query.by:
            rows[-1].subtree = total([own[labels], below[labels]]).sums(Sums)
    return rows


def _profile_labels(query: Query, profile: Profile) -> Labels | None:
    """None where a filter leaves it out."""
    if not all(query.admits(key, getattr(profile, key)) for key in PROFILE_KEYS):
        return None
    return tuple((key, getattr(profile, key)) for key in PROFILE_KEYS if key in query.by)


def _place(query: Query, lineage: Lineage, attribution: Attribution) -> _Placement:
    top, project = lineage[-1], inherited(lineage, "project")
    if query.filters and not (query.admits("session", top.id) and query.admits("project", project)):
        return _Placement(None)
    labels: Labels = (("project", project),) if "project" in query.by else ()
    if "session" in query.by:  # an id is unique only within its harness
        labels = (("session", top.id), ("harness", top.harness), ("title", top.fact("title")), ("project", project))
    if not query.mentions("agent"):
        return _Placement(labels)
    agents = attribution(lineage)
    agent = agents[0] if agents else None
    if "agent" not in query.by:
        return _Placement(labels if query.admits("agent", agent) else None)
    above = [] if "session" in query.by else [name for name in agents[1:] if query.admits("agent", name)]
    own = (*labels, ("agent", agent)) if query.admits("agent", agent) else None
    return _Placement(own, [(*labels, ("agent", name)) for name in above])


def _touches(gap: StoredGap, profile: Profile) -> bool:
    return gap.harness in (profile.harness, STORE) and gap.machine in (profile.machine, None)


def _within(db: Connection, query: Query, gaps: list[StoredGap], attribution: Attribution) -> list[StoredGap]:
    """The gaps that may hide something that the query covers."""
    lineages = load_lineages(db, {session for gap in gaps for session in gap.sessions})
    placements = {id: _place(query, lineage, attribution) for id, lineage in lineages.items()}
    covered = {
        id
        for id, placement in placements.items()
        if (placement.own is not None or placement.above) and not query.until <= lineages[id][0].first < LAST_MS
    }
    return [
        gap
        for gap in gaps
        if (gap.harness == STORE or query.admits("harness", gap.harness))
        and (gap.machine is None or query.admits("machine", gap.machine))
        and gap.until >= query.since
        and (not gap.sessions or not covered.isdisjoint(gap.sessions))
    ]
