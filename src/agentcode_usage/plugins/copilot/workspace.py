"""Takes two texts from a session's `workspace.yaml`, which does not justify a YAML library."""

import json
import re
from contextlib import suppress
from pathlib import Path

_FIELD = re.compile(r"^(name|client_name):[ \t]*(?:[|>][-+\d]*\s+)?(.*)", re.MULTILINE)


def read_workspace(log: Path) -> dict[str, str]:
    """The first line of each value. The file holds no counts, so what cannot be read is left out."""
    path, fields = log.with_name("workspace.yaml"), {}
    with suppress(OSError):
        for key, value in _FIELD.findall(path.read_text("utf-8-sig", "replace")) if path.is_file() else ():
            with suppress(ValueError):
                fields[key] = _unquoted(value.strip())
    return fields


def _unquoted(value: str) -> str:
    if value.startswith('"'):
        return str(json.loads(value))
    return value[1:].removesuffix("'").replace("''", "'") if value.startswith("'") else value
