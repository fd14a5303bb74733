"""Stand-ins for a model, two providers and Claude Code, so that Crew can be tried without a key or a bill."""

import shlex
import sys
from pathlib import Path

from pydantic_ai.messages import ModelMessage, ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import AgentInfo, FunctionModel
from pydantic_ai.usage import RequestUsage

from agentcode_usage import QuotaProvider, QuotaSource, Reading, Window, hookimpl
from crew.team import Team


def answer(messages: list[ModelMessage], _: AgentInfo) -> ModelResponse:
    """It takes a note and then answers. Each of the two requests costs $0.045."""
    part = ToolCallPart("note", {"text": "Begun."}) if len(messages) == 1 else TextPart("Done.")
    return ModelResponse([part], usage=RequestUsage(input_tokens=10_000, output_tokens=1000))


class Plan:
    """A plugin whose provider has used that share of its week."""

    def __init__(self, name: str, percent: float) -> None:
        self.name = name
        self.reading = Reading([Window(percent, seconds=7 * 86400)])

    @hookimpl
    def quota(self) -> QuotaProvider:
        sources = [QuotaSource("Rehearsal", lambda _: self.reading)]
        return QuotaProvider(name=self.name, label=self.name.title(), sources=sources, login=lambda: "rehearsal")


def rehearse(home: Path, *, claude_used: float = 40, codex_used: float = 100) -> Team:
    """A team that sees nothing outside `home`."""
    program = home / "bin/claude"
    program.parent.mkdir()
    stand_in = shlex.join([sys.executable, str(Path(__file__).with_name("claude_stand_in.py"))])
    program.write_text(f'#!/bin/sh\nexec {stand_in} "$@"\n', "utf-8")
    program.chmod(0o755)
    plans = {"claude_plan": Plan("claude", claude_used), "codex_plan": Plan("codex", codex_used)}
    model = FunctionModel(answer, model_name="claude-sonnet-4-6")
    return Team(model, home=home, env={"PATH": str(program.parent)}, plugins=plans)
