"""How Hermes is run. It takes neither a hook nor a session's id for one run, so its database is followed.

Hermes stores a `source` of the caller's choosing with each new session, which is how the worker's sessions are found.
"""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from uuid import uuid4

from agentcode_usage import InputError, Launcher, Start, Worker, open_database
from agentcode_usage.plugins.hermes.rows import RUN_SOURCE

_FREE = (
    *("auth", "config", "doctor", "insights", "login", "logout", "logs", "mcp", "model", "plugins", "profile"),
    *("sessions", "setup", "skills", "status", "tools", "update", "version"),
)
_SERVICES = ("acp", "cron", "dashboard", "desktop", "gateway", "kanban", "serve")


def launcher(root: Path) -> Launcher:
    by_id = "`run` must know the session; resume it with --resume ID"
    return Launcher(
        programs=["hermes"],
        prepare=partial(_prepare, root),
        is_free=_is_free,
        refused={"--source": "`run` finds the worker's sessions by their source; leave the option out"}
        | dict.fromkeys(("--continue", "-c"), by_id),
    )


def _is_free(arguments: Sequence[str]) -> bool:
    return bool(arguments) and arguments[0] in _FREE


def _prepare(root: Path, worker: Worker) -> Start:
    if worker.arguments and worker.arguments[0] in _SERVICES:
        raise InputError(f"`run` cannot follow `hermes {worker.arguments[0]}`; use `hermes chat` or `hermes -z`")
    databases = [folder / "state.db" for folder in (root, *root.glob("profiles/*/"))]
    source, resumed = f"{RUN_SOURCE}{uuid4().hex}", worker.value("--resume", "-r")
    if resumed is not None and not any(_sessions(databases, "id", resumed)):
        raise InputError(f"Hermes has no session with the id {resumed!r}; `hermes sessions list` shows the ids")
    return Start(
        arguments=worker.arguments,
        variables={"HERMES_SESSION_SOURCE": source},
        sessions=[resumed] if resumed else [],
        find_sessions=lambda pid: _sessions(databases, "source", source),
        logs=[path for database in databases for path in (database, database.with_name("state.db-wal"))],
    )


def _sessions(databases: list[Path], column: str, value: str) -> Iterator[str]:
    for path in filter(Path.is_file, databases):
        with suppress(sqlite3.Error), open_database(path) as db:  # Hermes may not have made its tables yet.
            yield from [id for (id,) in db.execute(f"SELECT id FROM sessions WHERE {column} = ?", [value])]
