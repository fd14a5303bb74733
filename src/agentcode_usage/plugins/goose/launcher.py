"""How goose is run. It has no hook before a request, so its database is followed.

goose tells each extension its session's id, which is how the worker's sessions are learned.
"""

import json
import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from agentcode_usage import Command, Environment, InputError, Launcher, Start, Worker

# goose stores an extension's command with the session, so the command must suit any later run too.
_SERVER = 'exec "${AGENTCODE_RUN:?only for agentcode-usage run}/serve" --session "$AGENT_SESSION_ID"'

_literal = partial(json.dumps, ensure_ascii=False)  # JSON is also YAML


def launcher(environment: Environment) -> Launcher:
    return Launcher(
        programs=["goose"],
        prepare=partial(_prepare, environment),
        is_free=_is_free,
        logs_whole_seconds=True,
        mcp_config=_mcp_config,
    )


def _is_free(arguments: Sequence[str]) -> bool:
    """Unknown commands count as free, since a well-known tool for database migrations is called goose too."""
    command, following, *_ = [*(arguments or ["session"]), ""]
    if command in ("session", "s"):
        return following in ("list", "remove", "export", "import", "diagnostics")
    return command not in ("run", "acp", "serve", "review", "term", "doctor", "schedule", "sched", "gateway", "gw")


def _prepare(environment: Environment, worker: Worker) -> Start:
    command, *options = worker.arguments or ["session"]
    if command not in ("run", "session", "s"):
        raise InputError(f"`run` can follow `goose run` and `goose session`, but not `goose {command}`")
    root = Path(worker.variables.get("GOOSE_PATH_ROOT", ""))
    data = root / "data" if root.is_absolute() else environment.xdg_data / "goose"
    config = root / "config" if root.is_absolute() else environment.xdg_config / "goose"

    added, sessions, stored = [], [], None
    if worker.has("--resume", "-r") and (resumed := _resumed(worker)):
        stored = json.dumps(resumed.get("extension_data"))
        sessions = [] if worker.has("--fork") else [resumed["id"]]
        if not worker.has("--session-id", "--name", "-n", "--path"):  # another session may be the latest in a moment
            added += ["--session-id", resumed["id"]]
    if "AGENTCODE_RUN" not in (stored or ""):  # goose refuses a second extension of the same name
        is_taken = '"agentcode"' in stored if stored else _has_own_server(config / "config.yaml")
        added += ["--with-extension", f"agentcode{'_run' if is_taken else ''}:/bin/sh -c '{_SERVER}'"]
    logs = [data / "sessions/sessions.db-wal", data / "sessions/sessions.db"]
    return Start(arguments=[command, *added, *options], sessions=sessions, logs=logs)


def _resumed(worker: Worker) -> dict[str, Any] | None:
    """The session that goose would resume. It lists the latest first."""
    sessions: list[dict[str, Any]] = json.loads(worker.output("session", "list", "--format", "json"))
    if id := worker.value("--session-id") or Path(worker.value("--path") or "").stem:
        return next((each for each in sessions if each["id"] == id), None)
    if name := worker.value("--name", "-n"):
        return next((each for each in sessions if name in (each["name"], each["id"])), None)
    return next((each for each in sessions if each.get("session_type", "user") == "user"), None)


def _has_own_server(config: Path) -> bool:
    """Whether the user has pasted what `agent add --mcp-config` prints."""
    return config.is_file() and re.search(rb"(?m)^\s+agentcode:", config.read_bytes()) is not None


def _mcp_config(server: Command) -> str:
    fields = {"name": "agentcode", "type": "stdio", "enabled": "true", "cmd": _literal(server.program)}
    fields |= {"args": _literal(server.arguments), "envs": _literal(server.variables)}
    return "\n".join(["extensions:", "  agentcode:", *(f"    {key}: {value}" for key, value in fields.items())])
