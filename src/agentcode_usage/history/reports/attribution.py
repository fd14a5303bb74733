"""What a report asks about agents. The base class knows only the names that plugins give; `budgets` knows more."""

from bisect import bisect_right
from collections.abc import Collection, Mapping, Sequence

from msgspec import Struct

from agentcode_usage.history.reports.lineage import Lineage, inherited

Line = tuple[str, ...]
"""An agent's name, and then the names of those above it. It is empty for nobody."""


class Timeline(Struct, gc=False):
    """Whose a session's requests are."""

    first: Line
    changes: dict[str, tuple[list[int], list[Line]]] = {}
    """By machine, the times from which each line has the session. It is empty where `first` has all of it."""

    @property
    def lines(self) -> set[Line]:
        return {self.first}.union(*(lines for _, lines in self.changes.values()))

    def at(self, machine: str, at: int) -> Line:
        times, lines = self.changes.get(machine, ((), ()))
        return lines[max(bisect_right(times, at) - 1, 0)] if lines else self.first


class Attribution:
    def timelines(self, lineages: Mapping[int, Lineage]) -> dict[int, Timeline]:
        return {session: Timeline(plugin_label(lineage)) for session, lineage in lineages.items()}

    def possible(self, session: int, lineage: Lineage, machine: str, since: int, until: int) -> Sequence[Line]:
        """Whose a request could be that the session made at an unknown time from `since` to `until`."""
        return [plugin_label(lineage)]

    def names(self) -> Collection[str]:
        """The names of the agents that exist, whether or not they have spent anything."""
        return ()

    def labels(self) -> Mapping[str, dict[str, str]]:
        """By the names in rows, the labels that agents have, with those that they inherit."""
        return {}

    def select(self, given: str, *, subtree: bool) -> set[str]:
        """The names in rows of the agents that `NAME` or `NAME#ID` stands for, with their descendants' if wanted."""
        return set()


def plugin_label(lineage: Lineage) -> Line:
    return (label,) if (label := inherited(lineage, "agent")) else ()
