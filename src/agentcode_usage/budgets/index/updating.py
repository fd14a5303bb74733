"""Applies changes of agents and of sessions to the index, and works out which requests they may give to another."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from agentcode_usage.base.database import Connection
from agentcode_usage.budgets.agents import NEVER, Binding, Member, bindings_of, member_of
from agentcode_usage.budgets.index.charging import Charger
from agentcode_usage.budgets.index.gaps import NOBODY, Span
from agentcode_usage.budgets.index.notes import ALL_MACHINES, Note
from agentcode_usage.budgets.index.sessions import IndexedSession
from agentcode_usage.budgets.index.tables import Tables
from agentcode_usage.budgets.rules import ROUNDING_MS
from agentcode_usage.budgets.targets import RECORDED_PREFIX, TargetFinder, session_target
from agentcode_usage.history.ledger.schema import StoredGap, identify
from agentcode_usage.history.reports.lineage import load_lineages

if TYPE_CHECKING:
    from agentcode_usage.access.model import Agent


class Update:
    """One round of changes: the sessions first, then the agents, then `charge`, and last the gaps."""

    def __init__(self, tables: Tables, platform: str) -> None:
        self._tables = tables
        self._platform = platform
        self._outdated: dict[int, int] = {}  # for each target, the time from which its sessions must be charged anew

    def save_sessions(self, ledger: Connection, changed: Mapping[int, int] | None) -> None:
        """`changed` is as the ledger's feed gives it."""
        sessions, finder = self._tables.sessions, TargetFinder(self._platform)
        pending = None if changed is None else set(changed)
        while pending is None or pending:
            lineages, pending = load_lineages(ledger, pending), set()
            for id, lineage in lineages.items():
                before, session = sessions.get(id), IndexedSession(id, lineage[0].latest, finder.of(lineage))
                target = session_target(lineage[0].harness, lineage[0].id)  # its subagents have this target too
                if session != before:
                    sessions.save(session, before)
                if before and before.targets == session.targets:
                    self._outdate(target, (changed or {}).get(id, NEVER))
                    continue
                self._outdate(target, 0)
                if changed is not None:
                    pending.update(other for other in sessions.active_since(target, 0) if other not in lineages)
                    self._note_as_seen(session)

    def save_agents(self, agents: Sequence[Agent]) -> None:
        """Parents must come before their children."""
        members = self._tables.members
        for agent in agents:
            before, old_bindings = members.get(agent.id), members.bindings(agent.id)
            position = before.position if before else members.next_position()
            member = member_of(agent, position, members.get(agent.parent_id or ""))
            bindings = list(bindings_of(agent, member, self._platform))
            if member == before and bindings == old_bindings:
                continue
            members.save(member)
            members.save_bindings(agent.id, bindings)
            self._outdate_bindings(old_bindings, bindings)
            self._outdate_tree(before, member)
            self._save_notes(agent, member, old_bindings, bindings)

    def charge(self, charger: Charger) -> None:
        sessions, starts = self._tables.sessions, dict[int, int]()
        for target, since in self._outdated.items():
            for id in sessions.active_since(target, since):
                starts[id] = min(since, starts.get(id, since))
        for session in sorted(filter(None, map(sessions.get, starts)), key=lambda each: len(each.targets.ids)):
            charger.charge(session, starts[session.id])
        self._tables.accounts.save()

    def save_gaps(self, gaps: Sequence[StoredGap]) -> None:
        tables, known = self._tables, self._tables.gaps.ends()
        spans = [span for gap in gaps for span in Span.all_of(gap, tables.machine)]
        for span in {span.id: span for span in sorted(spans, key=lambda span: span.until)}.values():
            until = known.pop(span.id, -1)
            if (until >= span.until and not self._outdated) or not (session := tables.sessions.get(span.session)):
                continue
            start = max(
                span.since, min(until + 1, *(self._outdated.get(each, NEVER) for each in session.targets.all()))
            )
            if start <= max(until, span.until):
                tables.gaps.cut(span.id, start)
                tables.gaps.add(span, self._trees_reached(session, span, start))
        for id in known:
            tables.gaps.remove(id)

    def _trees_reached(self, session: IndexedSession, span: Span, start: int) -> Iterator[tuple[int, str, bool]]:
        for at, ownership in self._tables.possible_owners(session, span.machine, start, span.until):
            yield at, ownership.agent or NOBODY, True
            above = self._tables.members[ownership.agent].line[1:] if ownership.agent else ()
            yield from ((at, tree, False) for tree in (*above, *ownership.disputed))

    def _outdate(self, target: int, since: int) -> None:
        self._outdated[target] = min(since, self._outdated.get(target, since))

    def _outdate_bindings(self, before: list[Binding], after: list[Binding]) -> None:
        """A binding that only ends at another time changes nothing before the earlier of its two ends."""
        old, new = ({replace(each, until=0): each.until for each in bindings} for bindings in (before, after))
        for binding in old.keys() | new.keys():
            if binding not in old or binding not in new:
                self._outdate(binding.target, binding.since - ROUNDING_MS)
            elif old[binding] != new[binding]:
                self._outdate(binding.target, min(old[binding], new[binding]))

    def _outdate_tree(self, before: Member | None, member: Member) -> None:
        """Whether a token may take a session depends on which live budgets are above the agent that has it."""
        members = self._tables.members
        if not before:
            self._outdate(session_target(member.harness, f"{RECORDED_PREFIX}{member.id}"), 0)
        elif (before.budget_usd is None) != (member.budget_usd is None):
            for each in members.subtree(member.id):
                self._outdate_bindings([], members.bindings(each.id))
        elif before.ends != member.ends and member.budget_usd is not None:
            for each in members.subtree(member.id):
                for binding in members.bindings(each.id):
                    self._outdate(binding.target, min(before.ends, member.ends))

    def _save_notes(self, agent: Agent, member: Member, old_bindings: list[Binding], bindings: list[Binding]) -> None:
        notes, source = self._tables.notes, identify(agent.id)
        notes.remove(source)
        for note in set(self._notes_on(agent, member, bindings)):
            notes.add(source, note, member.line)
        for link in old_bindings:
            if link.kind == "link":
                notes.remove(identify(agent.id, link.target))
        for link in bindings:
            if link.kind == "link" and not self._tables.sessions.has(link.target):
                note = Note("not_yet_seen", agent.id, link.harness, link.session)
                notes.add(identify(agent.id, link.target), note, member.line)

    def _note_as_seen(self, session: IndexedSession) -> None:
        for binding in self._tables.members.bindings_on(session.targets.of_sessions(), 0, 0):
            self._tables.notes.remove(identify(binding.agent, binding.target))

    def _notes_on(self, agent: Agent, member: Member, bindings: list[Binding]) -> Iterator[Note]:
        if member.is_unlinked and not member.spends_nothing_else:
            yield Note("unlinked", agent.id, agent.harness)
        if not (agent.has_plugin or agent.in_process or member.spends_nothing_else):
            yield Note("needs_plugin", agent.id, agent.harness)
        for binding in bindings:
            if binding.kind == "directory":
                use = Note("uses", agent.id, binding.harness, "", binding.machine or ALL_MACHINES, member.created)
                yield from (use, replace(use, kind="uses_folder"))
            elif binding.kind != "name":
                machine = binding.machine or self._tables.machine
                yield Note("uses", agent.id, binding.harness, "", machine, member.created)
