"""Tells reports whose requests are whose, by name."""

from collections.abc import Mapping, Sequence

from agentcode_usage.base.agent_names import distinct_names
from agentcode_usage.budgets.agents import Member
from agentcode_usage.budgets.index.gaps import NOBODY, Span
from agentcode_usage.budgets.index.index import Index
from agentcode_usage.budgets.index.tables import Tables
from agentcode_usage.history.reports.attribution import Attribution, Line, Timeline, plugin_label
from agentcode_usage.history.reports.lineage import Lineage

Start = tuple[str, int, Line]
"""From which time a line has a session's requests on a machine."""


class AgentAttribution(Attribution):
    """Agents that have had one name are each called `NAME#ID`."""

    def __init__(self, index: Index) -> None:
        self._index = index
        self._members: dict[str, Member] = {}
        self._names: dict[str, str] = {}
        self._labels: dict[str, dict[str, str]] = {}
        self._lines: dict[str | None, Line] = {None: (), NOBODY: ()}
        index.ask(lambda tables, _: self._learn_members(tables))

    def timelines(self, lineages: Mapping[int, Lineage]) -> dict[int, Timeline]:
        starts: dict[int, list[Start]] = {}
        with self._index.as_it_is() as tables:
            for session, machine, first, agent in tables.segments.starts(lineages):
                line = self._line(agent, tables) or plugin_label(lineages[session])
                starts.setdefault(session, []).append((machine, first, line))
        unowned = {session: lineage for session, lineage in lineages.items() if session not in starts}
        return super().timelines(unowned) | {session: _timeline(each) for session, each in starts.items()}

    def possible(self, session: int, lineage: Lineage, machine: str, since: int, until: int) -> Sequence[Line]:
        with self._index.as_it_is() as tables:
            owners = tables.gaps.owners(Span(session, machine, since, until))
            if not owners and (indexed := tables.sessions.get(session)):
                owners = [each.agent or NOBODY for _, each in tables.possible_owners(indexed, machine, since, until)]
            lines = [self._line(agent, tables) or plugin_label(lineage) for agent in owners or [NOBODY]]
        return list(dict.fromkeys(lines))

    def names(self) -> list[str]:
        return list(dict.fromkeys(member.name for member in self._members.values()))

    def labels(self) -> dict[str, dict[str, str]]:
        return self._labels

    def select(self, given: str, *, subtree: bool) -> set[str]:
        name, _, id_prefix = given.partition("#")
        chosen = {id for id, member in self._members.items() if member.name == name and id.startswith(id_prefix)}
        members = self._members.values()
        return {self._names[each.id] for each in members if not chosen.isdisjoint(each.line if subtree else [each.id])}

    def _line(self, agent: str | None, tables: Tables) -> Line:
        if agent not in self._lines:  # another process has added it since the question began
            self._learn_members(tables)
        return self._lines.get(agent, ())

    def _learn_members(self, tables: Tables) -> None:
        """Those that are known keep their names, which a query's filters may hold."""
        members = tables.members.all()
        self._members |= {member.id: member for member in members}
        self._names = distinct_names({member.id: member.name for member in members}) | self._names
        self._labels |= {self._names[member.id]: member.labels for member in members if member.labels}
        self._lines |= {member.id: tuple(self._names[id] for id in member.line) for member in members}


def _timeline(starts: list[Start]) -> Timeline:
    timeline = Timeline(starts[0][2])
    if len(starts) > 1 and any(line != timeline.first for _, _, line in starts):
        for machine, first, line in starts:
            times, lines = timeline.changes.setdefault(machine, ([], []))
            times.append(first)
            lines.append(line)
    return timeline
