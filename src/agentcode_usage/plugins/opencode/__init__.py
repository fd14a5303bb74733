"""OpenCode: what it spent."""

from __future__ import annotations

from pathlib import Path

import agentcode_usage as core  # Its names load at first use, so a command that reads no history stays quick.

DATABASE = f"{__name__}.database:Database"


@core.hookimpl
def usage(environment: core.Environment, locations: list[Path]) -> list[core.Source]:
    data = environment.xdg_data / "opencode"
    places = [data, *(path / "opencode" if (path / "opencode").is_dir() else path for path in locations)]
    named = environment.variables.get("OPENCODE_DB", "")
    if named and named != ":memory:":
        places.append(data / named)  # an absolute path replaces `data`
    variables = ["OPENCODE_DB"] if Path(named).is_absolute() else []
    stores = [path if path.name == "storage" else path / "storage" for path in places]
    databases = ["opencode.db", "opencode-*.db"]
    sessions, messages = [store / "session" for store in stores], [store / "message" for store in stores]
    return [
        core.Sqlite(places=places, names=databases, depth=0, variables=variables, parser=DATABASE),
        core.Files(places=sessions, names=["*.json"], depth=1, parse=f"{__name__}.messages:read_session_file"),
        core.Files(places=messages, names=["*.json"], depth=1, parse=f"{__name__}.messages:read_message_file"),
    ]
