"""OpenCode: what it spent."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from agentcode_usage import Environment, hookimpl

if TYPE_CHECKING:
    from agentcode_usage import Source


@hookimpl
def usage(environment: Environment, locations: list[Path]) -> list[Source]:
    from agentcode_usage import Files, Sqlite

    data = environment.xdg_data / "opencode"
    places = [data, *(path / "opencode" if (path / "opencode").is_dir() else path for path in locations)]
    named = environment.variables.get("OPENCODE_DB", "")
    if named and named != ":memory:":
        places.append(data / named)  # an absolute path replaces `data`
    variables = ["OPENCODE_DB"] if Path(named).is_absolute() else []
    stores = [path if path.name == "storage" else path / "storage" for path in places]
    databases = ["opencode.db", "opencode-*.db"]
    return [
        Sqlite(places=places, names=databases, depth=0, variables=variables, parser=f"{__name__}.database:Database"),
        *(
            Files(places=[store / kind for store in stores], names=["*.json"], depth=1, parse=f"{__name__}.{parse}")
            for kind, parse in (
                ("session", "json_store:read_session_file"),
                ("message", "json_store:read_message_file"),
            )
        ),
    ]
