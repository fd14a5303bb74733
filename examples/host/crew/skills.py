"""Crew's own plugins, which know nothing of agentcode-usage, and the one plugin that offers them to it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import pluggy

import agentcode_usage

hookspec = pluggy.HookspecMarker("crew")
hookimpl = pluggy.HookimplMarker("crew")


@dataclass
class Skill:
    name: str
    functions: list[Callable[..., object]]


class Hooks:
    @hookspec
    def crew_skill(self) -> Skill:
        """Give workers something to do."""


class Notes:
    def __init__(self) -> None:
        self.notes: list[str] = []

    def note(self, text: str) -> list[str]:
        """Add a note for the crew, and read them all."""
        self.notes.append(text)
        return self.notes

    @hookimpl
    def crew_skill(self) -> Skill:
        return Skill("notes", [self.note])


def load_plugins() -> pluggy.PluginManager:
    manager = pluggy.PluginManager("crew")
    manager.add_hookspecs(Hooks)
    manager.register(Notes())
    manager.load_setuptools_entrypoints("crew")
    return manager


class SkillsAsDomains:
    def __init__(self, manager: pluggy.PluginManager) -> None:
        self.manager = manager

    @agentcode_usage.hookimpl
    def mcp_domains(self) -> Iterator[agentcode_usage.Domain]:
        for skill in self.manager.hook.crew_skill():
            yield agentcode_usage.Domain(id=skill.name, title=skill.name.title(), tools=skill.functions)
