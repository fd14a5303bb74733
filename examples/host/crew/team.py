"""Crew's workers. Each holds a grant, and every turn passes the gate."""

from dataclasses import dataclass, field
from pathlib import Path

from agentcode_usage import Host, NewAgent
from crew.skills import SkillsAsDomains, load_plugins


@dataclass
class Worker:
    name: str
    badge: NewAgent
    """Its token, and the domains that the clamp granted and dropped."""
    transcript: list[str] = field(default_factory=list)


class Team:
    def __init__(self, home: Path | None = None) -> None:
        self.workers: dict[str, Worker] = {}
        self.host = Host(home=home, plugins={"crew": SkillsAsDomains(load_plugins())})

    def hire(self, name: str, skills: list[str], *, boss: Worker | None = None, max_uses: int | None = None) -> Worker:
        """A worker gets no skill that its boss lacks, and its uses count against every boss above it."""
        agents = self.host.access.agents
        if boss:
            agents = agents.acting_as(boss.badge.token)
        self.workers[name] = Worker(name, agents.add(name, harness="crew", domains=skills, max_uses=max_uses))
        return self.workers[name]

    def take_turn(self, worker: Worker, prompt: str) -> None:
        """Raises `RefusedError`, and runs nothing, once the worker has ended or is past a limit."""
        with self.host.access.gate.enter(worker.badge.caller, "turn"):
            worker.transcript.append(prompt)  # a real application calls its model here
