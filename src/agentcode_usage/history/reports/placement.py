"""Works out which of a report's rows each session's requests go to: those of its project, its agents and itself."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache

from msgspec import Struct

from agentcode_usage.history.ledger.rollup import QUARTER_MS
from agentcode_usage.history.ledger.schema import AT
from agentcode_usage.history.ledger.spent import load_spent
from agentcode_usage.history.reports.attribution import Line, Timeline
from agentcode_usage.history.reports.cells import Cell
from agentcode_usage.history.reports.inputs import Inputs
from agentcode_usage.history.reports.lineage import Lineage
from agentcode_usage.history.reports.query import Query

Keys = tuple[tuple[str, str | None], ...]
"""Some of a row's keys, each with its value."""


class Placement(Struct, gc=False, eq=False):
    own: Keys | None
    """None where a filter leaves the requests out."""
    above: list[Keys] = []
    """The rows of the agents in whose subtrees they count."""
    agent: str | None = None

    @property
    def counts(self) -> bool:
        return self.own is not None or bool(self.above)


ANYWHERE, NOWHERE = Placement(()), Placement(None)

Placed = tuple[Cell, Placement]


class Placer:
    def __init__(self, inputs: Inputs, query: Query) -> None:
        self._inputs, self._query = inputs, query
        self._by_session, self._by_project = "session" in query.by, "project" in query.by
        self._needs_project = self._by_session or query.mentions("project")
        self._shared = cache(self._with_agents)

    def place(self, lineage: Lineage, agents: Line) -> Placement:
        """Sessions that go to the same rows get the same object."""
        query, top = self._query, lineage[-1]
        project = self._inputs.project_of(lineage) if self._needs_project else None
        if query.filters and not (query.admits("session", top.id) and query.admits("project", project)):
            return NOWHERE
        if not self._by_session:
            return self._shared((("project", project),) if self._by_project else (), agents)
        # An id is unique only within its harness.
        keys = (("session", top.id), ("harness", top.harness), ("title", top.fact("title")), ("project", project))
        return self._with_agents(keys, agents)

    def place_cells(self, cells: list[Cell]) -> Iterable[Placed]:
        """Those that count. Each is of one session, and those of one that changes hands give way to its requests."""
        lineages = self._inputs.lineages.of({cell[1] for cell in cells})
        if self._query.filters.keys() & {"session", "project"}:  # the others' agents need not be looked up
            chosen = {id: lineage for id, lineage in lineages.items() if self.place(lineage, ()) is not NOWHERE}
            cells, lineages = [cell for cell in cells if cell[1] in chosen], chosen
        placements, placed = dict[int, Placement](), list[Placed]()
        for id, timeline in self._inputs.attribution.timelines(lineages).items():
            if timeline.changes:
                placements[id] = NOWHERE
                placed += self._place_requests(id, lineages[id], timeline)
            else:
                placements[id] = self.place(lineages[id], timeline.first)
        placed += [(cell, placements.get(cell[1], ANYWHERE)) for cell in cells]
        placed = [each for each in placed if each[1].counts]
        return placed if self._by_session or self._query.label_keys else _joined(placed)

    def _place_requests(self, session: int, lineage: Lineage, timeline: Timeline) -> Iterator[Placed]:
        inputs, by_line = self._inputs, {line: self.place(lineage, line) for line in timeline.lines}
        for spent in load_spent(inputs.db, inputs.profiles, session):
            if self._query.since <= (dated := spent.record[AT]) < self._query.until:
                line = timeline.at(inputs.machine_of(spent.profile), spent.at)
                cell = dated // QUARTER_MS, session, spent.profile, spent.prompt - 1, spent.labels, *spent.amounts
                yield cell, by_line[line]

    def _with_agents(self, keys: Keys, agents: Line) -> Placement:
        query, agent = self._query, agents[0] if agents else None
        if "agent" not in query.by:
            return Placement(keys if query.admits("agent", agent) else None, agent=agent)
        above = [] if self._by_session else [name for name in agents[1:] if query.admits("agent", name)]
        own = (*keys, ("agent", agent)) if query.admits("agent", agent) else None
        return Placement(own, [(*keys, ("agent", name)) for name in above], agent)


def _joined(placed: list[Placed]) -> Iterator[Placed]:
    """Add up the cells that differ only in their sessions, which is quicker than to price each."""
    alike: dict[tuple[int, int, int, Placement], list[Cell]] = defaultdict(list)
    for cell, placement in placed:
        alike[cell[0], cell[2], cell[3], placement].append(cell[5:])
    for (quarter, profile, band, placement), amounts in alike.items():
        yield (quarter, 0, profile, band, 0, *map(sum, zip(*amounts, strict=True))), placement
