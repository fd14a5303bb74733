"""Crew's lead and workers. Some call a model in this process, others are programs, and one budget covers them all."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from subprocess import DEVNULL

from pydantic_ai import Agent
from pydantic_ai.models import Model

from agentcode_usage import Host, NewAgent, RunResult
from agentcode_usage.frameworks.pydantic_ai import DomainToolset, GatedModel
from crew.providers import COMMANDS, roomiest
from crew.skills import SkillsAsDomains, load_plugins

MOST_OUTPUT_TOKENS = 2000
RESERVE_USD = "0.05"
"""What one request of a worker should cost at most. Parallel requests then cannot overspend together."""


@dataclass
class Worker:
    badge: NewAgent
    """Its token, and the domains that the clamp granted and dropped."""
    agent: Agent


class Team:
    def __init__(
        self,
        model: Model | str,
        *,
        home: Path | None = None,
        env: Mapping[str, str] | None = None,
        plugins: Mapping[str, object] | None = None,
    ) -> None:
        self.model = model
        self.workers: dict[str, Worker] = {}
        self.host = Host(home=home, env=env, plugins={"crew": SkillsAsDomains(load_plugins()), **(plugins or {})})

    def hire(
        self,
        name: str,
        skills: list[str],
        *,
        boss: Worker | None = None,
        budget_usd: float | None = None,
        max_uses: int | None = None,
    ) -> Worker:
        """A worker in this process. It gets no skill that its boss lacks, and every limit above it binds it."""
        agents = self.host.access.agents
        if boss:
            agents = agents.acting_as(boss.badge.token)
        badge = agents.add(
            name, harness="crew", in_process=True, domains=skills, budget_usd=budget_usd, max_uses=max_uses
        )
        agent = Agent(
            GatedModel(self.model, self.host, badge.caller, reserve_usd=RESERVE_USD),
            toolsets=[DomainToolset(self.host, badge.caller)],
            model_settings={"max_tokens": MOST_OUTPUT_TOKENS},
        )
        self.workers[name] = Worker(badge, agent)
        return self.workers[name]

    async def ask(self, worker: Worker, prompt: str) -> str:
        """Raises `RefusedError`, and sends no more requests, once the worker has ended or is past a limit."""
        return (await worker.agent.run(prompt)).output

    async def delegate(self, boss: Worker, prompt: str, directory: Path) -> RunResult:
        """Give a task to the program whose provider has the most room. It is stopped at the boss's limits."""
        command = [*COMMANDS[await roomiest(self.host)], prompt]
        return await self.host.arun(
            command, parent=boss.badge.reference, domains=[], cwd=directory, stdin=DEVNULL, capture_output=True
        )
