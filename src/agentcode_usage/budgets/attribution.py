"""Which agent a session's requests belong to."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from agentcode_usage.base.times import from_ms
from agentcode_usage.history.reports.lineage import Attribution, Lineage, inherited, plugin_label

if TYPE_CHECKING:
    from agentcode_usage.access.model import Agent, Link


class ByName(Attribution):
    """For reports. The agents are read only once a report asks about one."""

    def __init__(self, list_agents: Callable[[], Iterable[Agent]]) -> None:
        self._list_agents = cache(list_agents)
        self._owners = cache(lambda: Owners(self._list_agents()))

    def agents_of(self, lineage: Lineage) -> Sequence[str]:
        return self._owners().agents_of(lineage)

    def names(self) -> list[str]:
        return [agent.name for agent in self._list_agents()]


class Owners:
    """By session link; else by the deepest directory link, if the agent lived when the session began; else by label."""

    def __init__(self, agents: Iterable[Agent]) -> None:
        self._agents = {agent.id: agent for agent in agents}
        self._linked_above = cache(self._linked_above_directory)  # thousands of sessions share a few directories
        self._by_session: dict[tuple[str, str], Link] = {}
        self._by_directory: dict[tuple[str, Path], list[Agent]] = defaultdict(list)
        self._by_name: dict[tuple[str, str], list[Agent]] = defaultdict(list)
        for agent in self._agents.values():
            self._by_name[agent.harness, agent.name].append(agent)
        links = [link for agent in self._agents.values() for link in agent.links]
        for link in sorted(links, key=lambda link: link.made_at):
            if link.session:
                self._by_session[link.harness, link.session] = link
            elif link.directory:
                self._by_directory[link.harness, link.directory].insert(0, self._agents[link.agent_id])

    def agents_of(self, lineage: Lineage) -> Sequence[str]:
        owner, _ = self._claims(lineage)
        return [agent.name for agent in self.line_of(owner)] or plugin_label(lineage)

    def line_of(self, agent: Agent | None) -> list[Agent]:
        """An agent, and then those above it."""
        return [agent, *self.line_of(self._agents.get(agent.parent_id or ""))] if agent else []

    def ids(self, lineage: Lineage) -> tuple[list[str], set[str]]:
        """For budgets, since a name can be used again once its agent has ended.

        Also the agents whose budgets may have paid for this session, though it does not count against them.
        """
        owner, rivals = self._claims(lineage)
        disputed = {id for rival in rivals if rival is not owner for id in self._budgets(rival) - self._budgets(owner)}
        return [agent.id for agent in self.line_of(owner)], disputed

    def _claims(self, lineage: Lineage) -> tuple[Agent | None, list[Agent]]:
        """Whose session it is, and all who have as good a claim to it."""
        if not self._agents:
            return None, []
        rivals = self._unnamed_claimants(lineage)
        owner = rivals[0] if rivals else None
        # Where a harness reuses ids, its plugin adds `@` and something unique.
        ids = [(session.harness, id) for session in lineage for id in (session.id, session.id.partition("@")[0])]
        for link in reversed([self._by_session[id] for id in ids if id in self._by_session]):
            claimant = self._agents[link.agent_id]
            if link.made_by is None:
                owner, rivals = claimant, []
            elif self._budgets(owner) <= self._budgets(claimant):
                owner = claimant
            else:  # only the owner of the host can take a session out from under a budget
                rivals.append(claimant)
        return owner, rivals

    def _budgets(self, agent: Agent | None) -> set[str]:
        return {each.id for each in self.line_of(agent) if each.budget_usd is not None}

    def _unnamed_claimants(self, lineage: Lineage) -> list[Agent]:
        """Whose it is if no link names it. Of several agents in one directory, the one linked last comes first."""
        harness, began = lineage[0].harness, min(session.first for session in lineage)
        labelled = [self._by_name.get((harness, label), []) for label in plugin_label(lineage)]
        for group in self._linked_above(harness, inherited(lineage, "directory")) + labelled:
            if living := [agent for agent in group if _lived_at(agent, began)]:
                return living
        return []

    def _linked_above_directory(self, harness: str, directory: str | None) -> list[list[Agent]]:
        return [group for folder in _folders(directory) if (group := self._by_directory.get((harness, folder)))]


def _folders(directory: str | None) -> list[Path]:
    """A directory and those above it, deepest first. A link holds a real path, and a harness may log another."""
    if not directory or "\0" in directory:
        return []
    spellings = [Path(os.path.realpath(directory))] if os.path.isabs(directory) else []
    return [folder for path in (*spellings, Path(directory)) for folder in (path, *path.parents)]


def _lived_at(agent: Agent, began: int) -> bool:
    # Some harnesses keep whole seconds, and a worker starts within a second of being added.
    created = agent.created_at.replace(microsecond=0) if began % 1000 == 0 else agent.created_at
    return created <= from_ms(began) and (agent.ended_at is None or from_ms(began) < agent.ended_at)
