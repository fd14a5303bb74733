"""OpenCode: what it spent."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING

from agentcode_usage import Environment, hookimpl

if TYPE_CHECKING:
    from agentcode_usage import Source


@hookimpl
def usage(environment: Environment, locations: list[Path]) -> list[Source]:
    from agentcode_usage import Source

    data = environment.xdg_data / "opencode"
    places = [data, *(path / "opencode" if (path / "opencode").is_dir() else path for path in locations)]
    named = environment.variables.get("OPENCODE_DB", "")
    if named and named != ":memory:":
        places.append(data / named)  # an absolute path replaces `data`
    variables = ["OPENCODE_DB"] if Path(named).is_absolute() else []
    if not any(map(os.path.lexists, places)):  # spares every report the parsers' import
        return [Source(places=places, variables=variables)]

    from agentcode_usage import Files, Sqlite
    from agentcode_usage.plugins.opencode.database import Database
    from agentcode_usage.plugins.opencode.json_store import MessageFiles, read_session_file

    stores = [path if path.name == "storage" else path / "storage" for path in places]
    return [
        Sqlite(places=places, names=["opencode.db", "opencode-*.db"], depth=0, variables=variables, parser=Database),
        Files(places=[store / "session" for store in stores], names=["*.json"], depth=1, parse=read_session_file),
        Files(places=[store / "message" for store in stores], names=["*.json"], depth=1, parse=MessageFiles().read),
    ]
