"""How Qwen Code is run: a copy of the system's default settings gets the hooks and the MCP server, for this run."""

import json
import shlex
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any
from uuid import uuid4

from agentcode_usage import Environment, InputError, Launcher, Start, Worker

DEFAULTS = "QWEN_CODE_SYSTEM_DEFAULTS_PATH"

_EVENTS = ("UserPromptSubmit", "PostToolBatch", "PreCompact")
_FREE = ("auth", "extensions", "hooks", "mcp", "sessions", "update")


def launcher(environment: Environment) -> Launcher:
    no_hooks = "its sessions are learned through hooks; leave the option out"
    return Launcher(
        programs=["qwen"],
        prepare=partial(_prepare, environment),
        is_free=_is_free,
        refused={"--no-chat-recording": "it would log no request; leave the option out"}
        | dict.fromkeys(("--bare", "--safe-mode"), no_hooks),
        log_delay=0.05,  # It writes its chat in the background.
    )


def _is_free(arguments: Sequence[str]) -> bool:
    return bool(arguments) and arguments[0] in _FREE


def _prepare(environment: Environment, worker: Worker) -> Start:
    if worker.value("--chat-recording") == "false":
        raise InputError("with --chat-recording=false it would log no request; leave the option out")
    settings = _system_defaults(environment, worker)
    # A refusal holds Qwen Code until it is ended, which also works within a subagent.
    hook = {
        "type": "command",
        "command": f"exec {shlex.quote(worker.ask)} --field session_id --hold",
        "timeout": 180_000,
    }
    hooks = settings.setdefault("hooks", {})
    for event in _EVENTS:
        hooks[event] = [*hooks.get(event, ()), {"hooks": [hook]}]
    if worker.has_tools:
        settings.setdefault("mcpServers", {})["agentcode"] = {"command": worker.server}
    options = []
    sessions = [chosen] if (chosen := worker.value("--session-id")) else []
    if worker.has("--prompt", "-p") and not worker.has("--resume", "-r", "--continue", "-c", "--session-id"):
        sessions = [str(uuid4())]  # So it is followed even if the user's settings switch hooks off.
        options.append(f"--session-id={sessions[0]}")
    variables = {DEFAULTS: str(worker.write("qwen-defaults.json", settings))}
    return Start(arguments=[*options, *worker.arguments], variables=variables, sessions=sessions)


def _system_defaults(environment: Environment, worker: Worker) -> dict[str, Any]:
    usual = "/Library/Application Support/QwenCode" if environment.platform == "darwin" else "/etc/qwen-code"
    settings = Path(worker.variables.get("QWEN_CODE_SYSTEM_SETTINGS_PATH") or f"{usual}/settings.json")
    path = Path(worker.variables.get(DEFAULTS) or settings.with_name("system-defaults.json"))
    try:
        return dict(json.loads(path.read_bytes())) if path.exists() else {}
    except (OSError, ValueError, TypeError):
        raise InputError(f"`run` adds to a copy of {path}, so it must be a JSON object without comments") from None
