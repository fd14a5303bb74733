"""Finds the folder for session data that `settings.json` names."""

import json
import re
from pathlib import Path
from string import Template

from agentcode_usage import Environment

# The file may have comments, and holds API keys. So it is not decoded, and only this value is taken from it.
_RUNTIME_FOLDER = re.compile(r'^(?![ \t]*//).*?"runtimeOutputDir"\s*:\s*("(?:[^"\\]|\\.)+")', re.MULTILINE)


def runtime_folders(settings: Path, environment: Environment, *, has_locations: bool) -> tuple[list[Path], list[str]]:
    """The folders to read, and why there may be more. What ran before the setting was made is beside `settings`."""
    usual = [settings.parent]
    try:
        found = _RUNTIME_FOLDER.search(settings.read_text("utf-8-sig", "replace"))
        named = Template(json.loads(found[1])).safe_substitute(environment.variables) if found else None
    except (OSError, ValueError) as error:
        return usual, [f"{settings} may name another folder for sessions, but cannot be read ({type(error).__name__})"]
    if named is None:
        return usual, []
    if named.startswith("~") or Path(named).is_absolute():
        return [*usual, environment.expand(named)], []
    reason = f"{settings} keeps sessions in {named} within each project; list those folders as qwen under [locations]"
    return usual, [] if has_locations else [reason]
