"""The files that prices are read from and kept in."""

import os
from importlib.util import find_spec
from pathlib import Path

from agentcode_usage.environment import Environment
from agentcode_usage.errors import AgentcodeError


def bundled_file() -> Path:
    spec = find_spec("genai_prices")
    if spec is None or spec.origin is None:
        raise AgentcodeError("genai-prices is not installed; reinstall agentcode-usage")
    return Path(spec.origin).with_name("data.py")


def downloaded_file(environment: Environment) -> Path:
    return environment.data_folder / "prices.json"


def write_whole(path: Path, content: bytes) -> None:
    """Replace a file in one step, with one that only its owner can read."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    draft = path.with_name(f"{path.name}.{os.urandom(8).hex()}")
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
