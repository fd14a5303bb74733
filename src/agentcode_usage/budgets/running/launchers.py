"""The harnesses that can be run, as the plugins' `launch` hooks give them."""

from pathlib import Path

from agentcode_usage.base.errors import AgentcodeError, InputError
from agentcode_usage.budgets.running.launcher import Launcher
from agentcode_usage.loading.registry import Registry


class Launchers:
    def __init__(self, registry: Registry) -> None:
        answers = registry.call_each("launch", Launcher)
        self.by_harness = {answer.plugin: answer.results[0] for answer in answers if answer.results}
        self._errors = registry.failures() | {answer.plugin: answer.error for answer in answers if answer.error}
        self._registry = registry

    def harness_of(self, program: str) -> str:
        name = Path(program).name
        harness = next((key for key, launcher in self.by_harness.items() if name in launcher.programs), None)
        if harness is None and name not in (plugin.name for plugin in self._registry.describe()):
            raise InputError(f"{name!r} is no harness's program; say which it is with --harness: {self._choices()}")
        return harness or name

    def get(self, harness: str) -> Launcher:
        if harness in self._errors:
            raise AgentcodeError(f"the {harness} plugin does not work: {self._errors[harness]}")
        if harness in self.by_harness:
            return self.by_harness[harness]
        if any(plugin.name == harness and not plugin.enabled for plugin in self._registry.describe()):
            raise InputError(f"the {harness} plugin is off; try `agentcode-usage plugins --enable {harness}`")
        raise InputError(
            f"`run` cannot run {harness!r}, only {self._choices()}; "
            "start it yourself, and count its spending with `agent add --dir`"
        )

    def _choices(self) -> str:
        return ", ".join(self.by_harness) or "none"
