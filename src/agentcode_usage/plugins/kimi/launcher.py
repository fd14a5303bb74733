"""How Kimi Code and kimi-cli are run. Neither takes a hook for one run, so their logs are followed."""

import re
import subprocess
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from uuid import uuid4

from msgspec import Struct

from agentcode_usage import InputError, Launcher, Start, Worker
from agentcode_usage.plugins.kimi.shapes import peek

LOCKS = "locks/sessions"
FIRST_WITH_LOCKS = (2, 11)

_FREE = ("login", "logout", "info", "export", "fork", "migrate", "mcp", "plugin", "provider", "doctor", "upgrade")


class Lock(Struct):
    pid: int


def launcher(home: Path) -> Launcher:
    return Launcher(programs=["kimi", "kimi-cli"], prepare=partial(_prepare, home), is_free=_is_free)


def _is_free(arguments: Sequence[str]) -> bool:
    return bool(arguments) and arguments[0] in _FREE


def _prepare(home: Path, worker: Worker) -> Start:
    command = [*worker.command, "--version"]
    printed = subprocess.run(
        command, env=worker.variables, stdin=subprocess.DEVNULL, capture_output=True, timeout=120, check=False
    ).stdout
    if b"kimi, version" in printed:
        return _prepare_kimi_cli(worker)
    version = re.search(rb"(\d+)\.(\d+)\.\d+", printed)
    if not version or (int(version[1]), int(version[2])) < FIRST_WITH_LOCKS:
        raise InputError("`run` can learn the sessions only of Kimi Code 2.11 or later; upgrade it")
    logs = [home / LOCKS]  # A new lock is then seen at once, however short the run.
    locked = partial(_locked_by, home, logs)
    return Start(arguments=worker.arguments, variables={"KIMI_CODE_SESSION_LOCK": "1"}, find_sessions=locked, logs=logs)


def _locked_by(home: Path, logs: list[Path], pid: int) -> list[str]:
    """Kimi Code holds a lock on each session that it has open. Those sessions' logs are added to `logs`."""
    sessions = [path.stem for path in (home / LOCKS).glob("*.lock") if peek(path, Lock) == Lock(pid)]
    logs += {log for id in sessions for log in home.glob(f"sessions/*/{id}/agents/*/wire.jsonl")}.difference(logs)
    return sessions


def _prepare_kimi_cli(worker: Worker) -> Start:
    """Only a session that is named at the start is known, so one in which `/new` could be typed is refused."""
    session = worker.value("--session", "-S", "--resume", "-r")
    is_unknown = worker.has("--continue", "-C") or session == "" or (session or "").startswith("-")
    if is_unknown or not worker.has("--print", "--quiet"):
        raise InputError("`run` can follow kimi-cli only with --print or --quiet, and resume only with --session ID")
    options = []
    if not session:
        options += ["--session", session := str(uuid4())]
    if worker.has_tools:
        servers = worker.write("kimi-mcp.json", {"mcpServers": {"agentcode": {"command": worker.server}}})
        options += ["--mcp-config-file", str(servers)]
    return Start(arguments=[*options, *worker.arguments], sessions=[session])
