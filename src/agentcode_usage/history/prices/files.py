"""The files that prices are read from and kept in."""

from importlib.util import find_spec
from pathlib import Path

from agentcode_usage.base.environment import Environment
from agentcode_usage.base.errors import AgentcodeError


def bundled_file() -> Path:
    spec = find_spec("genai_prices")
    if spec is None or spec.origin is None:
        raise AgentcodeError("genai-prices is not installed; reinstall agentcode-usage")
    return Path(spec.origin).with_name("data.py")


def downloaded_file(environment: Environment) -> Path:
    return environment.data_folder / "prices.json"
