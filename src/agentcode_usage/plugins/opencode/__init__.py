"""OpenCode: what it spent."""

from __future__ import annotations

from pathlib import Path

import agentcode_usage as core  # Its names load at first use, so a command that reads no history stays quick.

VERSION = 2

KNOWN_TABLES = (
    *("session", "message", "part", "session_v2", "session_message", "project"),
    *("event", "session_part", "blob", "instruction_*", "todo", "session_input", "session_inbox"),  # copies, or text
    *("account", "account_state", "control_account", "credential", "session_share", "kv"),  # These may hold secrets.
)
IGNORED = ("storage", "snapshot", "worktree", "repos", "log", "bin", "tool-output", "shell", "*auth*", "account*")


@core.hookimpl
def usage(environment: core.Environment, locations: list[Path]) -> list[core.Source]:
    return sources("opencode", "OPENCODE_DB", environment, locations, parser=f"{__name__}.database:Database")


def sources(
    program: str, variable: str, environment: core.Environment, locations: list[Path], *, parser: str
) -> list[core.Source]:
    """A program that is built on OpenCode has the same stores under its own name. `variable` names a database."""
    data = environment.xdg_data / program
    places = [data, *(path / program if (path / program).is_dir() else path for path in locations)]
    named = environment.variables.get(variable, "")
    if named and named != ":memory:":
        places.append(data / named)  # an absolute path replaces `data`
    variables = [variable] if Path(named).is_absolute() else []
    stores = [path if path.name == "storage" else path / "storage" for path in places]
    sessions, messages = [store / "session" for store in stores], [store / "message" for store in stores]
    reader = f"{__name__}.json_store"
    return [
        core.Sqlite(
            places=places,
            names=["opencode*.db", f"{program}*.db"],  # other release channels, and a sync tool's conflict copies
            depth=0,
            variables=variables,
            version=VERSION,
            watch=[data],
            ignore=IGNORED,
            tables=KNOWN_TABLES,
            parser=parser,
        ),
        core.Files(places=sessions, names=["*.json"], depth=1, version=VERSION, parse=f"{reader}:read_session_file"),
        core.Files(places=messages, names=["*.json"], depth=1, version=VERSION, parse=f"{reader}:read_message_file"),
    ]


@core.hookimpl
def launch() -> core.Launcher:
    from agentcode_usage.plugins.opencode.launcher import launcher

    return launcher()
