"""Adds up the rollup by a query's keys, and makes a report of the sums."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import cache
from itertools import chain, repeat

from msgspec import Struct

from agentcode_usage.base.times import from_ms
from agentcode_usage.history.gaps import Gap
from agentcode_usage.history.ledger.rollup import QUARTER_MS
from agentcode_usage.history.ledger.schema import COUNTS, STORE, Profile, StoredGap
from agentcode_usage.history.reports.cells import Cell, Detail, read_cells
from agentcode_usage.history.reports.dimensions import PROFILE_KEYS
from agentcode_usage.history.reports.doubt import Reach, row_test
from agentcode_usage.history.reports.inputs import Inputs
from agentcode_usage.history.reports.lineage import Lineage
from agentcode_usage.history.reports.placement import ANYWHERE, Keys, Placement, Placer
from agentcode_usage.history.reports.pricing import Tally, price_of, total
from agentcode_usage.history.reports.query import Query
from agentcode_usage.history.reports.results import Report, Row, Sums, row_fields


class Tallies(Struct):
    own: dict[Keys, Tally]
    below: dict[Keys, Tally]
    """For each agent's row, the sums of its descendants."""
    last: dict[Keys, int]
    """For each session's row, its latest quarter-hour."""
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
    periods = query.periods

    @cache
    def by_time(quarter: int) -> Keys:
        return tuple([(period, query.calendar.period_at(period, quarter * QUARTER_MS)) for period in periods])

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
    last: dict[Keys, int] = {}
    by_session = "session" in query.by
    placed = Placer(inputs, query).place_cells(cells) if detail.sessions is None else zip(cells, repeat(ANYWHERE))
    for cell, placement in placed:
        quarter, session, profile_id, band, label_set = cell[:5]
        if (of_profile := by_profile[profile_id]) is None:
            continue
        if (of_labels := by_labels(label_set, session, profile_id, placement.agent) if label_keys else ()) is None:
            continue
        keys = (by_time(quarter) if periods else ()) + of_profile + of_labels
        profile, schedule, amounts = profiles[profile_id], schedules.get(profile_id), cell[5:]
        price = _, is_whole = price_of(profile, schedule, quarter * QUARTER_MS, band + 1, amounts)
        if not is_whole and schedule and len(profile.unknown) < len(COUNTS):
            unpriced.add(schedule.label)
        for above in placement.above:
            below[keys + above].add(profile, amounts, price)
        if placement.own is not None:
            own[keys := keys + placement.own].add(profile, amounts, price)
            if by_session:
                last[keys] = max(quarter, last.get(keys, 0))
            if profile.is_sum and not profile.is_exact:
                incomplete_sums += amounts[0]

    reaches = list(_reaches(inputs, query, gaps, cells))
    totals = total(list(own.values())).sums(Sums, bool(reaches))
    if reaches and not own:  # all that may have been spent is in the gaps
        totals.cost_usd = None
    return Tallies(own, below, last, totals, sorted(unpriced), incomplete_sums, reaches)


def _detail(inputs: Inputs, query: Query, gaps: list[StoredGap]) -> Detail:
    keys, with_gaps = query.label_keys, {session for gap in gaps for session in gap.sessions}
    label_sets = inputs.labels.alike_sets(keys) if keys else {}
    if query.needs_sessions or any(key in labels for labels in inputs.attribution.labels().values() for key in keys):
        return Detail(None, label_sets)
    return Detail(inputs.labels.alike_sessions(keys, with_gaps) if keys else {id: id for id in with_gaps}, label_sets)


def _rows(query: Query, found: Tallies) -> list[Row]:
    """Oldest first, then costliest first. An agent that spent nothing itself has a row for its subtree's sake."""
    own, below, periods = found.own, found.below, len(query.periods)
    by = (*query.by, "harness") if "session" in query.by else query.by
    has_gap, has_gap_below = (row_test(found.reaches, query, by, of_subtree=each) for each in (False, True))

    def order(keys: Keys) -> tuple[object, ...]:
        tally = own[keys]
        return keys[:periods], -tally.recorded - tally.estimated, [value or "" for _, value in keys]

    rows = []
    for keys in sorted(own.keys() | below.keys(), key=order) if query.by else ():
        values = dict(keys)
        rows.append(own[keys].sums(Row, has_gap(values), **row_fields(values)))
        if found.last:
            rows[-1].last_at = from_ms(found.last[keys] * QUARTER_MS)
        if "agent" in query.by:
            rows[-1].subtree = total([own[keys], below[keys]]).sums(Sums, has_gap_below(values))
    return rows


def _profile_keys(query: Query, profile: Profile) -> Keys | None:
    """None where its requests are left out."""
    if not query.admits_profile(profile):
        return None
    return tuple((key, getattr(profile, key)) for key in PROFILE_KEYS if key in query.by)


def _may_matter(gap: StoredGap, query: Query) -> bool:
    return (
        (gap.harness == STORE or query.admits("harness", gap.harness))
        and (gap.machine is None or query.admits("machine", gap.machine))
        and gap.since < query.until
        and gap.until >= query.since
    )


def _reaches(inputs: Inputs, query: Query, gaps: list[StoredGap], cells: list[Cell]) -> Iterator[Reach]:
    """One for each session of a gap that the query covers. What it hides is taken to be like that session's rest."""
    lineages = inputs.lineages.of({session for gap in gaps for session in gap.sessions})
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
) -> list[Placement]:
    """Where the requests that a gap hides in this session could have gone, as far as the query covers that."""
    if not lineage:
        return [ANYWHERE]
    lines = inputs.attribution.possible(session, lineage, gap.machine or inputs.machine, gap.since, gap.until)
    placer = Placer(inputs, query)
    return [placement for line in lines if (placement := placer.place(lineage, line)).counts]
