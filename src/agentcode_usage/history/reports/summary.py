"""Adds up the rollup by a query's keys, and makes a report of the sums."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import cache
from itertools import chain

from msgspec import Struct

from agentcode_usage.base.database import Connection
from agentcode_usage.history.gaps import Gap
from agentcode_usage.history.ledger.rollup import QUARTER_MS
from agentcode_usage.history.ledger.schema import AT, COUNTS, STORE, Profile, StoredGap
from agentcode_usage.history.ledger.spent import load_spent
from agentcode_usage.history.prices.schedule import Schedule
from agentcode_usage.history.projects import ProjectNames
from agentcode_usage.history.reports.attribution import Attribution, Line
from agentcode_usage.history.reports.calendar import PERIODS, period_of
from agentcode_usage.history.reports.cells import Cell, read_cells
from agentcode_usage.history.reports.doubt import Reach, row_test
from agentcode_usage.history.reports.lineage import Lineage, load_lineages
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


class Inputs(Struct):
    """One consistent reading of a ledger, with all that it takes to name and price its rows."""

    db: Connection
    profiles: Mapping[int, Profile]
    schedules: Mapping[int, Schedule]
    machine: str
    """This machine's name, which its own profiles may lack."""
    attribution: Attribution
    projects: Callable[[], ProjectNames]
    gaps: list[StoredGap] = []
    notes: list[str] = []

    def project_of(self, lineage: Lineage) -> str | None:
        return self.projects().of(lineage)

    def machine_of(self, profile: int) -> str:
        return self.profiles[profile].machine or self.machine


class Tallies(Struct):
    own: dict[Labels, Tally]
    below: dict[Labels, Tally]
    """For each agent's row, the sums of its descendants."""
    totals: Sums
    unpriced_models: list[str]
    reaches: list[Reach]

    @property
    def gaps(self) -> list[Gap]:
        return sorted({id(reach.gap): reach.gap.public for reach in self.reaches}.values(), key=str)


def summarise(inputs: Inputs, query: Query) -> Report:
    found = add_up(inputs, query)
    return Report(query.by, found.totals, _rows(query, found), found.unpriced_models, found.gaps, inputs.notes)


def add_up(inputs: Inputs, query: Query) -> Tallies:
    profiles, schedules = inputs.profiles, inputs.schedules
    gaps = [gap for gap in inputs.gaps if _may_matter(gap, query)]
    cells = read_cells(inputs.db, query, schedules.values(), {session for gap in gaps for session in gap.sessions})
    by_profile = {id: _profile_labels(query, profile) for id, profile in profiles.items()}

    @cache
    def by_time(quarter: int) -> Labels:
        day = query.calendar.day_of(quarter * QUARTER_MS)
        return tuple((period, period_of(period, day)) for period in PERIODS if period in query.by)

    own: dict[Labels, Tally] = defaultdict(Tally)
    below: dict[Labels, Tally] = defaultdict(Tally)
    unpriced: set[str] = set()
    for cell, placement in _placed(inputs, query, cells):
        quarter, _, profile_id, band = cell[:4]
        if (of_profile := by_profile[profile_id]) is None:
            continue
        labels = by_time(quarter) + of_profile
        tallies = [] if placement.own is None else [own[labels + placement.own]]
        if placement.above:
            tallies += [below[labels + above] for above in placement.above]
        profile, schedule, amounts = profiles[profile_id], schedules.get(profile_id), cell[4:]
        price = _, is_whole = price_of(profile, schedule, quarter * QUARTER_MS, band + 1, amounts)
        if not is_whole and tallies and schedule and len(profile.unknown) < len(COUNTS):
            unpriced.add(schedule.label)
        for tally in tallies:
            tally.add(profile, amounts, price)

    reaches = list(_reaches(inputs, query, gaps, cells))
    return Tallies(own, below, total(list(own.values())).sums(Sums, bool(reaches)), sorted(unpriced), reaches)


def _placed(inputs: Inputs, query: Query, cells: list[Cell]) -> Iterator[tuple[Cell, _Placement]]:
    """The cells of a session that changes hands are replaced by its single requests."""
    lineages = load_lineages(inputs.db, {cell[1] for cell in cells}) if query.needs_sessions else {}
    placements, anywhere, shared = {}, _Placement(()), set()
    for id, lineage in lineages.items():
        timeline = inputs.attribution.timeline(id, lineage)
        if not timeline.changes:
            placements[id] = _place(inputs, query, lineage, timeline.first)
            continue
        shared.add(id)
        by_line = {line: _place(inputs, query, lineage, line) for line in timeline.lines}
        for spent in load_spent(inputs.db, inputs.profiles, id):
            if query.since <= (dated := spent.record[AT]) < query.until:
                line = timeline.at(inputs.machine_of(spent.profile), spent.at)
                yield (dated // QUARTER_MS, id, spent.profile, spent.prompt - 1, *spent.amounts), by_line[line]
    yield from ((cell, placements.get(cell[1], anywhere)) for cell in cells if cell[1] not in shared)


def _rows(query: Query, found: Tallies) -> list[Row]:
    """Oldest first, then costliest first. An agent that spent nothing itself has a row for its subtree's sake."""
    own, below, periods = found.own, found.below, sum(period in query.by for period in PERIODS)
    by = (*query.by, "harness") if "session" in query.by else query.by
    has_gap, has_gap_below = (row_test(found.reaches, query, by, of_subtree=each) for each in (False, True))

    def order(labels: Labels) -> tuple[object, ...]:
        tally = own[labels]
        return labels[:periods], -tally.recorded - tally.estimated, [value or "" for _, value in labels]

    rows = []
    for labels in sorted(own.keys() | below.keys(), key=order) if query.by else ():
        keys = dict(labels)
        rows.append(own[labels].sums(Row, has_gap(keys), **keys))
        if "agent" in query.by:
            rows[-1].subtree = total([own[labels], below[labels]]).sums(Sums, has_gap_below(keys))
    return rows


def _profile_labels(query: Query, profile: Profile) -> Labels | None:
    """None where its requests are left out."""
    if not query.admits_profile(profile):
        return None
    return tuple((key, getattr(profile, key)) for key in PROFILE_KEYS if key in query.by)


def _place(inputs: Inputs, query: Query, lineage: Lineage, agents: Line) -> _Placement:
    top = lineage[-1]
    project = inputs.project_of(lineage) if query.mentions("project") or "session" in query.by else None
    if query.filters and not (query.admits("session", top.id) and query.admits("project", project)):
        return _Placement(None)
    labels: Labels = (("project", project),) if "project" in query.by else ()
    if "session" in query.by:  # an id is unique only within its harness
        labels = (("session", top.id), ("harness", top.harness), ("title", top.fact("title")), ("project", project))
    if not query.mentions("agent"):
        return _Placement(labels)
    agent = agents[0] if agents else None
    if "agent" not in query.by:
        return _Placement(labels if query.admits("agent", agent) else None)
    above = [] if "session" in query.by else [name for name in agents[1:] if query.admits("agent", name)]
    own = (*labels, ("agent", agent)) if query.admits("agent", agent) else None
    return _Placement(own, [(*labels, ("agent", name)) for name in above])


def _may_matter(gap: StoredGap, query: Query) -> bool:
    return (
        (gap.harness == STORE or query.admits("harness", gap.harness))
        and (gap.machine is None or query.admits("machine", gap.machine))
        and gap.since < query.until
        and gap.until >= query.since
    )


def _reaches(inputs: Inputs, query: Query, gaps: list[StoredGap], cells: list[Cell]) -> Iterator[Reach]:
    """One for each session of a gap that the query covers. A gap in a session is taken to be in one of its models."""
    lineages = load_lineages(inputs.db, {session for gap in gaps for session in gap.sessions})
    models: dict[int, set[str | None]] = defaultdict(set)
    for _, session, profile, *_ in cells if lineages else ():
        models[session].add(inputs.profiles[profile].model)
    for gap in gaps:
        named = {"harness": None if gap.harness == STORE else gap.harness, "machine": gap.machine}
        values: dict[str, Collection[str | None]] = {key: [name] for key, name in named.items() if name}
        if not gap.sessions:
            yield Reach(gap, values)
        for session in gap.sessions:
            for placement in _possible_places(inputs, query, gap, session, lineages.get(session)):
                labels = [*(placement.own or ()), *chain.from_iterable(placement.above)]
                own = {key: [value] for key, value in labels} | {"agent": [dict(placement.own or ()).get("agent", "")]}
                of_models = {"model": models[session]} if session in models else {}
                yield Reach(gap, values | own | of_models, [value for key, value in labels if key == "agent"])


def _possible_places(
    inputs: Inputs, query: Query, gap: StoredGap, session: int, lineage: Lineage | None
) -> list[_Placement]:
    """Where the requests that a gap hides in this session could have gone, as far as the query covers that."""
    if not lineage:
        return [_Placement(())]
    lines = inputs.attribution.possible(session, lineage, gap.machine or inputs.machine, gap.since, gap.until)
    placements = (_place(inputs, query, lineage, line) for line in lines)
    return [placement for placement in placements if placement.own is not None or placement.above]
