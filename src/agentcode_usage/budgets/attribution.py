"""Tells reports whose requests are whose, by name."""

from collections.abc import Sequence
from functools import cache

from agentcode_usage.base.agent_names import distinct_names
from agentcode_usage.budgets.index.gaps import NOBODY, Span
from agentcode_usage.budgets.index.index import Index
from agentcode_usage.history.reports.attribution import Attribution, Line, Timeline, plugin_label
from agentcode_usage.history.reports.lineage import Lineage


class AgentAttribution(Attribution):
    """Agents that have had one name are each called `NAME#ID`."""

    def __init__(self, index: Index) -> None:
        self._index = index
        members, starts = index.ask(lambda tables, _: (tables.members.all(), tables.segments.starts()))
        self._members = {member.id: member for member in members}
        self._names = distinct_names({member.id: member.name for member in members})
        self._labels = {self._names[member.id]: member.labels for member in members if member.labels}
        self._line = cache(self._names_on_line)
        self._starts: dict[int, list[tuple[str, int, str | None]]] = {}
        for session, machine, first, agent in starts:
            self._starts.setdefault(session, []).append((machine, first, agent))

    def timeline(self, session: int, lineage: Lineage) -> Timeline:
        label, starts = plugin_label(lineage), self._starts.get(session, ())
        lines = [self._line(agent) or label for _, _, agent in starts]
        timeline = Timeline(lines[0] if lines else label)
        if len(set(lines)) > 1:
            for (machine, first, _), line in zip(starts, lines, strict=True):
                times, of_machine = timeline.changes.setdefault(machine, ([], []))
                times.append(first)
                of_machine.append(line)
        return timeline

    def possible(self, session: int, lineage: Lineage, machine: str, since: int, until: int) -> Sequence[Line]:
        with self._index.as_it_is() as tables:
            owners = tables.gaps.owners(Span(session, machine, since, until))
            if not owners and (indexed := tables.sessions.get(session)):
                owners = [each.agent or NOBODY for _, each in tables.possible_owners(indexed, machine, since, until)]
        return list(dict.fromkeys(self._line(agent) or plugin_label(lineage) for agent in owners or [NOBODY]))

    def names(self) -> list[str]:
        return list(dict.fromkeys(member.name for member in self._members.values()))

    def labels(self) -> dict[str, dict[str, str]]:
        return self._labels

    def select(self, given: str, *, subtree: bool) -> set[str]:
        name, _, id_prefix = given.partition("#")
        chosen = {id for id, member in self._members.items() if member.name == name and id.startswith(id_prefix)}
        members = self._members.values()
        return {self._names[each.id] for each in members if not chosen.isdisjoint(each.line if subtree else [each.id])}

    def _names_on_line(self, agent: str | None) -> Line:
        member = self._members.get(agent or "")
        return tuple(self._names[id] for id in member.line) if member else ()
