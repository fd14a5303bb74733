"""How each program is started and configured: one module each."""

import pytest

from live.programs.claude import Claude
from live.programs.cline import Cline
from live.programs.codex import Codex
from live.programs.copilot import Copilot
from live.programs.droid import Droid
from live.programs.gemini import Gemini
from live.programs.goose import Goose
from live.programs.opencode import OpenCode, OpenCode2
from live.programs.pi import Pi
from live.programs.pydantic_ai import PydanticAi
from live.programs.qwen import Qwen

__all__ = [
    "Claude",
    "Cline",
    "Codex",
    "Copilot",
    "Droid",
    "Gemini",
    "Goose",
    "OpenCode",
    "OpenCode2",
    "Pi",
    "PydanticAi",
    "Qwen",
    "each_of",
]


def each_of(*programs):
    """Run a test once for each, as its `program` fixture."""
    return pytest.mark.parametrize("program", programs, indirect=True)
