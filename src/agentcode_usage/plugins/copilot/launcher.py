"""How Copilot CLI is run: a plugin for this run holds the hooks."""

import shlex
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from agentcode_usage import Environment, Launcher, Start, Worker

_EVENTS = ("userPromptSubmitted", "postToolUse", "postToolUseFailure", "preCompact")
_ELSEWHERE = "the session would run outside the processes that `run` watches; leave the option out"


def launcher(environment: Environment) -> Launcher:
    return Launcher(
        programs=["copilot"],
        prepare=partial(_prepare, environment),
        is_free=_is_free,
        refused={"--connect": _ELSEWHERE, "--config-dir": "its logs would not be found; set COPILOT_HOME instead"},
    )


def _is_free(arguments: Sequence[str]) -> bool:
    """Unknown commands count as free, since a well-known tool of AWS is called copilot too."""
    return bool(arguments) and not arguments[0].startswith("-") and arguments[0] not in ("init", "workflow")


def _prepare(environment: Environment, worker: Worker) -> Start:
    # No hook can end a run, so a refusal holds Copilot until it is ended.
    hook = {"type": "command", "bash": f"exec {shlex.quote(worker.ask)} --field sessionId --hold", "timeoutSec": 180}
    worker.write("copilot/plugin.json", {"name": "agentcode-run", "hooks": "hooks.json"})
    worker.write("copilot/hooks.json", {"version": 1, "hooks": {event: [hook] for event in _EVENTS}})
    options = [f"--plugin-dir={worker.folder / 'copilot'}"]
    if worker.has_tools:
        server = {"type": "local", "command": worker.server, "args": [], "tools": ["*"]}
        options.append(f"--additional-mcp-config=@{worker.write('mcp.json', {'mcpServers': {'agentcode': server}})}")
    root = Path(worker.variables.get("COPILOT_HOME") or environment.home / ".copilot")
    return Start(arguments=[*options, *worker.arguments], find_sessions=partial(_sessions_of, root))


def _sessions_of(root: Path, pid: int) -> list[str]:
    """Copilot marks the sessions that it has open, even with hooks switched off."""
    return [lock.parent.name for lock in root.glob(f"session-state/*/inuse.{pid}.lock")]
