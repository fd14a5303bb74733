"""Finds what may hide some of a tree's spending. Whatever cannot touch that tree is no doubt for it."""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cached_property

from msgspec import Struct

from agentcode_usage.access.refusals import Advice, Reason
from agentcode_usage.budgets import advice
from agentcode_usage.budgets.agents import Member
from agentcode_usage.budgets.index.tables import Tables
from agentcode_usage.budgets.targets import harness_target
from agentcode_usage.history.ledger.schema import StoredGap
from agentcode_usage.loading.switches import Switches


class Doubt(Struct):
    reason: Reason
    advice: Advice
    agents: Collection[str] | None = None
    """Whose own spending it may hide. None means that of any agent in the tree."""
    requests: int | None = None
    """How many requests it hides at most. None means any number, and only such a doubt refuses turns."""


class Readers(Struct):
    """Which harnesses' logs are read."""

    switches: Switches
    known: Callable[[], Collection[str]]
    """Those that this process has a plugin for, or that another has scanned."""


class _Reach(Struct):
    """The agents whose requests a gap may hide."""

    gap: StoredGap
    machine: str
    owners: set[str] = set()
    trees: set[str] = set()
    has_no_directory: bool = False
    """A session's directory may be among what was lost, so it may be any."""


class Doubts:
    def __init__(self, tables: Tables, gaps: Sequence[StoredGap], readers: Readers) -> None:
        self._tables = tables
        self._gaps = gaps
        self._readers = readers

    def of(self, top: Member) -> list[Doubt]:
        """For the tree under this agent. Of doubts that are settled one by one, only the first is given."""
        return [*self._of_ownership(top), *self._of_plugins(top), *self._of_gaps(top), *self._of_prices(top)]

    def _of_ownership(self, top: Member) -> Iterator[Doubt]:
        members, notes = self._tables.members, self._tables.notes
        for note in notes.find(top.id, "suspected", limit=1):
            yield Doubt("spending_unlinked", advice.suspected(members[note.agent], note), [note.agent])
        for note in notes.find(top.id, "disputed", limit=1):
            yield Doubt("spending_disputed", advice.disputed(members[note.agent], top, note))

    def _of_prices(self, top: Member) -> Iterator[Doubt]:
        for note in self._tables.notes.find(top.id, "unpriced", limit=1):
            agent = self._tables.members[note.agent]
            yield Doubt("spending_unpriced", advice.unpriced(agent, note), [agent.id])

    def _of_plugins(self, top: Member) -> Iterator[Doubt]:
        """A plugin that fails leaves a gap. One that is switched off or missing leaves nothing."""
        tables, switches = self._tables, self._readers.switches
        for note in tables.notes.one_for_each_harness(top.id, "uses"):
            if not self._switched.get(switch := f"plugins.{note.harness}", True):
                agent, is_locked = tables.members[note.agent], switches.is_locked(switch)
                yield Doubt("spending_unknown", advice.switched_off(agent, note.harness, is_locked=is_locked))
        for note in tables.notes.one_for_each_harness(top.id, "needs_plugin"):
            if note.harness not in self._known and not tables.sessions.has(harness_target(note.harness)):
                yield Doubt("spending_unknown", advice.no_plugin(tables.members[note.agent]), [note.agent])

    def _of_gaps(self, top: Member) -> Iterator[Doubt]:
        notes = self._tables.notes
        for reach in self._reaches:
            gap = reach.gap
            where = gap.harness, reach.machine, gap.until
            if top.id in reach.trees:
                yield Doubt("spending_unknown", advice.unread(gap.public), reach.owners, gap.requests)
            elif (not gap.sessions and notes.covers(top.id, "uses", *where)) or (
                reach.has_no_directory and gap.since < top.ends and notes.covers(top.id, "uses_folder", *where)
            ):
                yield Doubt("spending_unknown", advice.unread(gap.public), None, gap.requests)

    @cached_property
    def _reaches(self) -> list[_Reach]:
        return [self._reach(gap) for gap in self._gaps]

    def _reach(self, gap: StoredGap) -> _Reach:
        tables = self._tables
        reach = _Reach(gap, gap.machine or tables.machine)
        for session in map(tables.sessions.get, gap.sessions):
            owners = tables.possible_owners(session, reach.machine, gap.since, gap.until) if session else set()
            agents = {ownership.agent for ownership in owners if ownership.agent}
            reach.owners |= agents
            reach.trees.update(*(tables.members[agent].line for agent in agents), *(each.disputed for each in owners))
            reach.has_no_directory |= not agents and not (session and session.targets.folders)
        return reach

    @cached_property
    def _switched(self) -> dict[str, bool]:
        return self._readers.switches.all()

    @cached_property
    def _known(self) -> Collection[str]:
        return self._readers.known()
