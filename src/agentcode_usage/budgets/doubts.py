"""Finds what may hide some of a tree's spending. Whatever cannot touch that tree is no doubt for it."""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cached_property

from msgspec import Struct

from agentcode_usage.access.refusals import Advice, Reason
from agentcode_usage.budgets import advice
from agentcode_usage.budgets.agents import Member
from agentcode_usage.budgets.index.gaps import Span
from agentcode_usage.budgets.index.tables import Tables
from agentcode_usage.budgets.targets import harness_target
from agentcode_usage.history.ledger.schema import StoredGap
from agentcode_usage.loading.switches import Switches


class Doubt(Struct):
    reason: Reason
    advice: Advice
    is_own: bool = True
    """It may hide the top agent's own spending, and not only its descendants'."""
    requests: int | None = None
    """How many requests it hides at most. None means any number, and only such a doubt refuses turns."""


class Readers(Struct):
    """Which harnesses' logs are read."""

    switches: Switches
    known: Callable[[], Collection[str]]
    """Those that this process has a plugin for, or that another has scanned."""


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
            yield Doubt("spending_unlinked", advice.suspected(members[note.agent], note), note.agent == top.id)
        for note in notes.find(top.id, "disputed", limit=1):
            yield Doubt("spending_disputed", advice.disputed(members[note.agent], top, note))

    def _of_prices(self, top: Member) -> Iterator[Doubt]:
        for note in self._tables.notes.find(top.id, "unpriced", limit=1):
            agent = self._tables.members[note.agent]
            yield Doubt("spending_unpriced", advice.unpriced(agent, note), agent.id == top.id)

    def _of_plugins(self, top: Member) -> Iterator[Doubt]:
        """A plugin that fails leaves a gap. One that is switched off or missing leaves nothing."""
        tables, switches = self._tables, self._readers.switches
        for note in tables.notes.one_for_each_harness(top.id, "uses"):
            if not self._switched.get(switch := f"plugins.{note.harness}", True):
                agent, is_locked = tables.members[note.agent], switches.is_locked(switch)
                yield Doubt("spending_unknown", advice.switched_off(agent, note.harness, is_locked=is_locked))
        for note in tables.notes.one_for_each_harness(top.id, "needs_plugin"):
            if note.harness not in self._known and not tables.sessions.has(harness_target(note.harness)):
                yield Doubt("spending_unknown", advice.no_plugin(tables.members[note.agent]), note.agent == top.id)

    def _of_gaps(self, top: Member) -> Iterator[Doubt]:
        tables = self._tables
        for gap in self._gaps:
            spans = Span.all_of(gap, tables.machine)
            if any(tables.gaps.touches(span, top.id) for span in spans):
                is_own = any(tables.gaps.touches(span, top.id, is_own=True) for span in spans)
                yield Doubt("spending_unknown", advice.unread(gap.public), is_own, gap.requests)
            elif self._may_be_anywhere_in(top, gap, spans):
                yield Doubt("spending_unknown", advice.unread(gap.public), True, gap.requests)

    def _may_be_anywhere_in(self, top: Member, gap: StoredGap, spans: list[Span]) -> bool:
        """A gap without sessions may be in any. A session without a directory may have lost it in the damage."""
        tables = self._tables
        where = gap.harness, gap.machine or tables.machine, gap.until
        if not spans:
            return tables.notes.covers(top.id, "uses", *where)
        return (
            gap.since < top.ends
            and tables.notes.covers(top.id, "uses_folder", *where)
            and any(map(self._is_unplaced, spans))
        )

    def _is_unplaced(self, span: Span) -> bool:
        session = self._tables.sessions.get(span.session)
        return not (session and session.targets.folders) and not any(self._tables.gaps.owners(span))

    @cached_property
    def _switched(self) -> dict[str, bool]:
        return self._readers.switches.all()

    @cached_property
    def _known(self) -> Collection[str]:
        return self._readers.known()
