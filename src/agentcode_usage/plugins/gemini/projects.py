"""Finds the directory in which a chat was held. The chat itself has only a hash of it."""

from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from agentcode_usage import decode_json


class Registry(Struct):
    projects: dict[str, str]
    """The name of each directory's folder."""


def directory_of(folder: Path) -> str | None:
    """The directory for which `folder`, below `tmp`, was made. Early versions left no record of it."""
    with suppress(OSError):
        return (folder / ".project_root").read_text("utf-8-sig", "replace").strip()
    from hashlib import sha256

    with suppress(OSError, ValueError):
        registry = decode_json((folder.parent.parent / "projects.json").read_bytes(), Registry)
        for directory, name in registry.projects.items():
            if folder.name in (name, sha256(directory.encode()).hexdigest()):
                return directory
    return None
