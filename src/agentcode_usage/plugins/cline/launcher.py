"""How Cline's CLI is run. It ignores `--hooks-dir`, so its index names the sessions, and their files are followed."""

import json
import os
import sqlite3
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from functools import partial
from pathlib import Path

from agentcode_usage import Environment, InputError, Launcher, Start, Worker, open_database

MCP_SETTINGS = "CLINE_MCP_SETTINGS_PATH"

_FREE = ("auth", "config", "plugin", "skill", "mcp", "doctor", "history", "h", "hook", "update", "version")
_OPEN_SESSIONS = (
    "SELECT session_id FROM sessions WHERE pid = ? AND NOT is_subagent AND julianday(updated_at) >= julianday(?)"
)
_ELSEWHERE = "the session would run outside the processes that `run` watches; leave the option out"


def launcher(environment: Environment) -> Launcher:
    return Launcher(
        programs=["cline"],
        prepare=partial(_prepare, environment),
        is_free=_is_free,
        refused=dict.fromkeys(("--zen", "-z", "--kanban"), _ELSEWHERE)
        | dict.fromkeys(("--config", "--data-dir"), "its logs would not be found; set CLINE_DIR instead"),
    )


def _is_free(arguments: Sequence[str]) -> bool:
    return bool(arguments) and arguments[0] in _FREE


def _prepare(environment: Environment, worker: Worker) -> Start:
    def named(variable: str, usual: Path) -> Path:
        return worker.directory / (worker.variables.get(variable) or usual)

    data = named("CLINE_DATA_DIR", named("CLINE_DIR", environment.home / ".cline") / "data")
    index, sessions = (
        named("CLINE_DB_DATA_DIR", data / "db") / "sessions.db",
        named("CLINE_SESSION_DATA_DIR", data / "sessions"),
    )
    variables = {"CLINE_SESSION_BACKEND_MODE": "local"}  # It would otherwise hand the work to a shared background hub.
    if worker.has_tools:
        settings = _with_server(named(MCP_SETTINGS, data / "settings/cline_mcp_settings.json"), worker.server)
        variables[MCP_SETTINGS] = str(worker.write("mcp.json", settings))
    resumed, own = worker.value("--id"), _Sessions(index, sessions, environment.now())
    return Start(
        arguments=worker.arguments,
        variables=variables,
        sessions=[resumed] if resumed else [],
        logs=own.logs,
        find_sessions=own.of_process,
    )


def _with_server(path: Path, server: str) -> dict[str, object]:
    try:
        settings = dict(json.loads(path.read_bytes())) if path.exists() else {}
        return settings | {"mcpServers": {**settings.get("mcpServers", {}), "agentcode": {"command": server}}}
    except (OSError, ValueError, TypeError):
        raise InputError(f"`run` adds to a copy of {path}, so it must be a JSON object") from None


class _Sessions:
    """Finds a process's sessions in Cline's index, and keeps `logs` on the files that will show their requests."""

    def __init__(self, index: Path, folder: Path, since: datetime) -> None:
        self._index, self._folder, self._since = index, folder, since
        self._older = self._listed()
        self._own: set[str] = set()
        self.logs = [folder, index.with_name("sessions.db-wal")]

    def of_process(self, pid: int) -> set[str]:
        if self._index.is_file():
            with suppress(sqlite3.Error), open_database(self._index) as db:  # Cline may still be creating it.
                self._own |= {id for (id,) in db.execute(_OPEN_SESSIONS, [pid, self._since.isoformat()])}
        # The index can change a moment before its row can be read, so until then every new session is followed.
        followed = self._own or self._listed() - self._older
        self.logs[2:] = [self._folder / id / f"{id}.messages.json" for id in sorted(followed)]
        return self._own

    def _listed(self) -> set[str]:
        return set(os.listdir(self._folder)) if self._folder.is_dir() else set()
