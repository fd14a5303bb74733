"""Which agent a session's requests belong to."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from agentcode_usage.history.reports.lineage import Lineage, inherited, plugin_label
from agentcode_usage.times import from_ms

if TYPE_CHECKING:
    from agentcode_usage.access import Agent, Link


class Owners:
    """By session link; else by the deepest directory link, if the agent lived when the session began; else by label."""

    def __init__(self, agents: Iterable[Agent]) -> None:
        self._agents = {agent.id: agent for agent in agents}
        self._by_session: dict[tuple[str, str], Link] = {}
        self._by_directory: dict[tuple[str, Path], list[Agent]] = defaultdict(list)
        self._by_name: dict[tuple[str, str], list[Agent]] = defaultdict(list)
        for agent in self._agents.values():
            self._by_name[agent.harness, agent.name].append(agent)
        for link in sorted(
            (link for agent in self._agents.values() for link in agent.links), key=lambda it: it.made_at
        ):
            if link.session:
                self._by_session[link.harness, link.session] = link
            elif link.directory:
                self._by_directory[link.harness, link.directory].insert(0, self._agents[link.agent_id])

    def names(self, lineage: Lineage) -> Sequence[str]:
        return [agent.name for agent in self.line_of(self._owner(lineage))] or plugin_label(lineage)

    def ids(self, lineage: Lineage) -> Sequence[str]:
        """For budgets, since a name can be used again once its agent has ended."""
        return [agent.id for agent in self.line_of(self._owner(lineage))]

    def line_of(self, agent: Agent | None) -> list[Agent]:
        """An agent, and then those above it."""
        return [agent, *self.line_of(self._agents.get(agent.parent_id or ""))] if agent else []

    def _owner(self, lineage: Lineage) -> Agent | None:
        # Where a harness reuses ids, its plugin adds `@` and something unique.
        ids = [(session.harness, id) for session in lineage for id in (session.id, session.id.partition("@")[0])]
        owner = self._unnamed_owner(lineage)
        for link in reversed([self._by_session[id] for id in ids if id in self._by_session]):
            claimant = self._agents[link.agent_id]
            # Only the owner of the host can take a session out from under a budget.
            if link.made_by is None or self._budgets(owner) <= self._budgets(claimant):
                owner = claimant
        return owner

    def _budgets(self, agent: Agent | None) -> set[str]:
        return {each.id for each in self.line_of(agent) if each.budget_usd is not None}

    def _unnamed_owner(self, lineage: Lineage) -> Agent | None:
        """Whose it is if no link names it."""
        harness = lineage[0].harness
        candidates: list[Agent] = []
        if self._by_directory and (directory := inherited(lineage, "directory")):
            for folder in (Path(directory), *Path(directory).parents):
                candidates += self._by_directory.get((harness, folder), ())
        for label in plugin_label(lineage):
            candidates += self._by_name.get((harness, label), ())
        began = min(session.first for session in lineage)
        return next((agent for agent in candidates if _lived_at(agent, began)), None)


def _lived_at(agent: Agent, began: int) -> bool:
    # Some harnesses keep whole seconds, and a worker starts within a second of being added.
    created = agent.created_at.replace(microsecond=0) if began % 1000 == 0 else agent.created_at
    return created <= from_ms(began) and (agent.ended_at is None or from_ms(began) < agent.ended_at)
