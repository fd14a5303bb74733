"""How Claude Code is run: a plugin for this run holds the hooks, so the user's own `--settings` still apply."""

import json
import re
import shlex
from functools import partial
from pathlib import Path
from uuid import uuid4

from agentcode_usage import Command, Environment, InputError, Launcher, Start, Worker

# PreToolUse would miss a model that loops on calls that are unknown, malformed or denied.
_BEFORE_REQUESTS = ("UserPromptSubmit", "PostToolBatch")

# A failing hook would only be reported, or block one tool, and the model would go on. This answer ends the run.
_STOP = {"continue": False, "stopReason": "Stopped: its budget is spent or unseen, or it has ended."}

_RESUMING = re.compile(r"--(continue|resume|from-pr|teleport)\b|-[a-z]*[cr]")
_NO_TRANSCRIPT = "CLAUDE_CODE_SKIP_PROMPT_HISTORY"
_ELSEWHERE = "the session would run outside the processes that `run` watches; leave the option out"


def launcher(environment: Environment) -> Launcher:
    return Launcher(
        programs=["claude"],
        prepare=partial(_prepare, environment),
        refused={
            "--no-session-persistence": "it would log no request; leave the option out",
            **dict.fromkeys(("--bg", "--background", "--cloud", "--environment", "--desktop", "--tmux"), _ELSEWHERE),
        },
        log_delay=0.15,  # it writes its transcript ten times a second
        mcp_config=_mcp_config,
        budget_hook=partial(_budget_hook, environment),
    )


def _prepare(environment: Environment, worker: Worker) -> Start:
    if worker.variables.get(_NO_TRANSCRIPT, "").strip().lower() in ("1", "true", "yes", "on"):
        raise InputError(f"`run` cannot follow claude with {_NO_TRANSCRIPT} set: it would log no request; unset it")
    events = ("SessionStart", *_BEFORE_REQUESTS, "PreCompact")
    worker.write("claude/.claude-plugin/plugin.json", {"name": "agentcode-run"})
    worker.write("claude/hooks/hooks.json", _hooks(events, command=worker.ask_or_print(_STOP), timeout=180))
    options = [f"--plugin-dir={worker.folder / 'claude'}"]
    if worker.has_tools:
        servers = worker.write("mcp.json", {"mcpServers": {"agentcode": {"command": worker.server}}})
        options.append(f"--mcp-config={servers}")
    folder = Path(worker.variables.get("CLAUDE_CONFIG_DIR") or environment.home / ".claude")
    if worker.variables.get("CLAUDE_CONFIG_DIR"):  # until Claude Code creates it, a budget would take it for lost logs
        (worker.directory / folder).mkdir(mode=0o700, parents=True, exist_ok=True)
    sessions = [given] if (given := worker.value("--session-id")) else []
    if not sessions and not any(map(_RESUMING.match, worker.arguments)):
        sessions = [str(uuid4())]  # so that even a short run is charged if the user has switched hooks off
        options += ["--session-id", *sessions]
    find_sessions = partial(_sessions_of, folder)
    return Start(arguments=[*options, *worker.arguments], sessions=sessions, find_sessions=find_sessions)


def _sessions_of(folder: Path, pid: int) -> list[str]:
    """Each running Claude Code keeps a file about itself, even with hooks switched off."""
    session = json.loads((folder / f"sessions/{pid}.json").read_bytes()).get("sessionId")
    return [session] if session else []


def _hooks(events: tuple[str, ...], **fields: object) -> dict[str, object]:
    """Without `onFailure`, Claude Code goes on after a hook that has timed out."""
    hook = {"type": "command", **fields, "onFailure": "block"}
    return {"hooks": {event: [{"hooks": [hook]}] for event in events}}


def _mcp_config(server: Command) -> str:
    entry = {"command": server.program, "args": server.arguments, "env": server.variables}
    return json.dumps({"mcpServers": {"agentcode": entry}}, indent=2, ensure_ascii=False)


def _budget_hook(environment: Environment, check: Command) -> str:
    words, stop = [check.program, *check.arguments], json.dumps(_STOP)
    if environment.platform == "win32":  # Claude Code would pick Git Bash or PowerShell by what is installed
        assignments = "".join(f"$env:{name} = {_powershell_quote(value)}; " for name, value in check.variables.items())
        run = f"[Console]::Error.WriteLine((& {' '.join(map(_powershell_quote, words))}))"
        refuse = f"if ($LASTEXITCODE -ne 0) {{ {_powershell_quote(stop)} }}"  # it is null if Python did not start
        hook = {"shell": "powershell", "command": f"{assignments}try {{ {run} }} catch {{}}; {refuse}; exit 0"}
    else:
        assignments = "".join(f"{name}={shlex.quote(value)} " for name, value in check.variables.items())
        hook = {"command": f"{assignments}{shlex.join(words)} >&2 || echo {shlex.quote(stop)}"}
    return json.dumps(_hooks(_BEFORE_REQUESTS, **hook, timeout=60), indent=2, ensure_ascii=False)


def _powershell_quote(text: str) -> str:
    """PowerShell also takes the typographic single quotes for quotes."""
    return "'" + re.sub("['\u2018-\u201b]", r"\g<0>\g<0>", text) + "'"
