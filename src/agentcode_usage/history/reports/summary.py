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
from agentcode_usage.history.reports.cells import Cell, Detail, read_cells
from agentcode_usage.history.reports.dimensions import PERIODS, PROFILE_KEYS
from agentcode_usage.history.reports.doubt import Reach, row_test
from agentcode_usage.history.reports.labels import LabelReader
from agentcode_usage.history.reports.lineage import Lineage, load_lineages
from agentcode_usage.history.reports.pricing import Tally, price_of, total
from agentcode_usage.history.reports.query import Query
from agentcode_usage.history.reports.results import Report, Row, Sums, row_fields

Keys = tuple[tuple[str, str | None], ...]
"""Some of a row's keys, each with its value."""


class _Placement(Struct, gc=False):
    """Where a session's requests go."""

    own: Keys | None
    """None where a filter leaves them out."""
    above: list[Keys] = []
    """The rows of the agents in whose subtrees they count."""
    agent: str | None = None


class Inputs(Struct):
    """One consistent reading of a ledger, with all that it takes to name and price its rows."""

    db: Connection
    profiles: Mapping[int, Profile]
    schedules: Mapping[int, Schedule]
    machine: str
    """This machine's name, which its own profiles may lack."""
    attribution: Attribution
    projects: Callable[[], ProjectNames]
    labels: LabelReader
    gaps: list[StoredGap] = []
    notes: list[str] = []

    def project_of(self, lineage: Lineage) -> str | None:
        return self.projects().of(lineage)

    def machine_of(self, profile: int) -> str:
        return self.profiles[profile].machine or self.machine

    def labels_of(self, label_set: int, session: int, profile: int, agent: str | None) -> dict[str, str]:
        of_agent = self.attribution.labels().get(agent or "", {})
        return self.labels.of(label_set, session, self.profiles[profile].harness, of_agent)


class Tallies(Struct):
    own: dict[Keys, Tally]
    below: dict[Keys, Tally]
    """For each agent's row, the sums of its descendants."""
    totals: Sums
    unpriced_models: list[str]
    incomplete_sums: int
    reaches: list[Reach]

    @property
    def gaps(self) -> list[Gap]:
        return sorted({id(reach.gap): reach.gap.public for reach in self.reaches}.values(), key=str)


def summarise(inputs: Inputs, query: Query) -> Report:
    found = add_up(inputs, query)
    rows = _rows(query, found)
    return Report(query.by, found.totals, rows, found.unpriced_models, found.gaps, inputs.notes, found.incomplete_sums)


def add_up(inputs: Inputs, query: Query) -> Tallies:
    profiles, schedules = inputs.profiles, inputs.schedules
    gaps = [gap for gap in inputs.gaps if _may_matter(gap, query)]
    detail, label_keys = _detail(inputs, query, gaps), query.label_keys
    cells = read_cells(inputs.db, query, schedules.values(), detail)
    by_profile = {id: _profile_keys(query, profile) for id, profile in profiles.items()}

    @cache
    def by_time(quarter: int) -> Keys:
        at = quarter * QUARTER_MS
        return tuple((period, query.calendar.period_at(period, at)) for period in PERIODS if period in query.by)

    @cache
    def by_labels(label_set: int, session: int, profile: int, agent: str | None) -> Keys | None:
        labels = inputs.labels_of(label_set, session, profile, agent)
        if not all(query.admits(key, labels.get(key)) for key in label_keys):
            return None
        return tuple((key, labels.get(key)) for key in label_keys if key in query.by)

    own: dict[Keys, Tally] = defaultdict(Tally)
    below: dict[Keys, Tally] = defaultdict(Tally)
    unpriced: set[str] = set()
    incomplete_sums = 0
    for cell, placement in _placed(inputs, query, cells, by_session=detail.sessions is None):
        quarter, session, profile_id, band, label_set = cell[:5]
        if (of_profile := by_profile[profile_id]) is None:
            continue
        if (of_labels := by_labels(label_set, session, profile_id, placement.agent) if label_keys else ()) is None:
            continue
        keys = by_time(quarter) + of_profile + of_labels
        tallies = [] if placement.own is None else [own[keys + placement.own]]
        if placement.above:
            tallies += [below[keys + above] for above in placement.above]
        profile, schedule, amounts = profiles[profile_id], schedules.get(profile_id), cell[5:]
        price = _, is_whole = price_of(profile, schedule, quarter * QUARTER_MS, band + 1, amounts)
        if not is_whole and tallies and schedule and len(profile.unknown) < len(COUNTS):
            unpriced.add(schedule.label)
        if profile.is_sum and not profile.is_exact and placement.own is not None:
            incomplete_sums += amounts[0]
        for tally in tallies:
            tally.add(profile, amounts, price)

    reaches = list(_reaches(inputs, query, gaps, cells))
    totals = total(list(own.values())).sums(Sums, bool(reaches))
    if reaches and not own:  # all that may have been spent is in the gaps
        totals.cost_usd = None
    return Tallies(own, below, totals, sorted(unpriced), incomplete_sums, reaches)


def _detail(inputs: Inputs, query: Query, gaps: list[StoredGap]) -> Detail:
    keys, with_gaps = query.label_keys, {session for gap in gaps for session in gap.sessions}
    label_sets = inputs.labels.alike_sets(keys) if keys else {}
    if query.needs_sessions or any(key in labels for labels in inputs.attribution.labels().values() for key in keys):
        return Detail(None, label_sets)
    return Detail(inputs.labels.alike_sessions(keys, with_gaps) if keys else {id: id for id in with_gaps}, label_sets)


def _placed(inputs: Inputs, query: Query, cells: list[Cell], *, by_session: bool) -> Iterator[tuple[Cell, _Placement]]:
    """The cells of a session that changes hands are replaced by its single requests."""
    lineages = load_lineages(inputs.db, {cell[1] for cell in cells}) if by_session else {}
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
                cell = dated // QUARTER_MS, id, spent.profile, spent.prompt - 1, spent.labels, *spent.amounts
                yield cell, by_line[line]
    yield from ((cell, placements.get(cell[1], anywhere)) for cell in cells if cell[1] not in shared)


def _rows(query: Query, found: Tallies) -> list[Row]:
    """Oldest first, then costliest first. An agent that spent nothing itself has a row for its subtree's sake."""
    own, below, periods = found.own, found.below, sum(period in query.by for period in PERIODS)
    by = (*query.by, "harness") if "session" in query.by else query.by
    has_gap, has_gap_below = (row_test(found.reaches, query, by, of_subtree=each) for each in (False, True))

    def order(keys: Keys) -> tuple[object, ...]:
        tally = own[keys]
        return keys[:periods], -tally.recorded - tally.estimated, [value or "" for _, value in keys]

    rows = []
    for keys in sorted(own.keys() | below.keys(), key=order) if query.by else ():
        values = dict(keys)
        rows.append(own[keys].sums(Row, has_gap(values), **row_fields(values)))
        if "agent" in query.by:
            rows[-1].subtree = total([own[keys], below[keys]]).sums(Sums, has_gap_below(values))
    return rows


def _profile_keys(query: Query, profile: Profile) -> Keys | None:
    """None where its requests are left out."""
    if not query.admits_profile(profile):
        return None
    return tuple((key, getattr(profile, key)) for key in PROFILE_KEYS if key in query.by)


def _place(inputs: Inputs, query: Query, lineage: Lineage, agents: Line) -> _Placement:
    top = lineage[-1]
    project = inputs.project_of(lineage) if query.mentions("project") or "session" in query.by else None
    if query.filters and not (query.admits("session", top.id) and query.admits("project", project)):
        return _Placement(None)
    keys: Keys = (("project", project),) if "project" in query.by else ()
    if "session" in query.by:  # an id is unique only within its harness
        keys = (("session", top.id), ("harness", top.harness), ("title", top.fact("title")), ("project", project))
    agent = agents[0] if agents else None
    if "agent" not in query.by:
        return _Placement(keys if query.admits("agent", agent) else None, agent=agent)
    above = [] if "session" in query.by else [name for name in agents[1:] if query.admits("agent", name)]
    own = (*keys, ("agent", agent)) if query.admits("agent", agent) else None
    return _Placement(own, [(*keys, ("agent", name)) for name in above], agent)


def _may_matter(gap: StoredGap, query: Query) -> bool:
    return (
        (gap.harness == STORE or query.admits("harness", gap.harness))
        and (gap.machine is None or query.admits("machine", gap.machine))
        and gap.since < query.until
        and gap.until >= query.since
    )


def _reaches(inputs: Inputs, query: Query, gaps: list[StoredGap], cells: list[Cell]) -> Iterator[Reach]:
    """One for each session of a gap that the query covers. What it hides is taken to be like that session's rest."""
    lineages = load_lineages(inputs.db, {session for gap in gaps for session in gap.sessions})
    kinds: dict[int, set[tuple[int, int]]] = defaultdict(set)
    for _, session, profile, _, label_set, *_ in cells if lineages else ():
        if session in lineages:
            kinds[session].add((profile, label_set))
    for gap in gaps:
        named = {"harness": None if gap.harness == STORE else gap.harness, "machine": gap.machine}
        values: dict[str, Collection[str | None]] = {key: [name] for key, name in named.items() if name}
        if not gap.sessions:
            yield Reach(gap, values)
        for session in gap.sessions:
            for placement in _possible_places(inputs, query, gap, session, lineages.get(session)):
                keys = [*(placement.own or ()), *chain.from_iterable(placement.above)]
                own = {key: [value] for key, value in keys} | {"agent": [dict(placement.own or ()).get("agent", "")]}
                seen = _values_seen(inputs, query, session, kinds[session], placement.agent)
                yield Reach(gap, values | own | seen, [value for key, value in keys if key == "agent"])


def _values_seen(
    inputs: Inputs, query: Query, session: int, kinds: set[tuple[int, int]], agent: str | None
) -> dict[str, set[str | None]]:
    """The models, providers and labels of a session's requests, which have these profiles and label sets."""
    seen, label_keys = defaultdict(set), query.label_keys
    for profile, label_set in kinds:
        for key in ("model", "provider"):
            seen[key].add(getattr(inputs.profiles[profile], key))
        labels = inputs.labels_of(label_set, session, profile, agent) if label_keys else {}
        for key in label_keys:
            seen[key].add(labels.get(key))
    return seen


def _possible_places(
    inputs: Inputs, query: Query, gap: StoredGap, session: int, lineage: Lineage | None
) -> list[_Placement]:
    """Where the requests that a gap hides in this session could have gone, as far as the query covers that."""
    if not lineage:
        return [_Placement(())]
    lines = inputs.attribution.possible(session, lineage, gap.machine or inputs.machine, gap.since, gap.until)
    placements = (_place(inputs, query, lineage, line) for line in lines)
    return [placement for placement in placements if placement.own is not None or placement.above]
