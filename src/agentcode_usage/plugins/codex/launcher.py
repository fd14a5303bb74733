"""How Codex is run: `-c` options add a hook and the MCP server to the user's configuration, for this run."""

import hashlib
import json
import re
import shlex
from contextlib import suppress
from functools import partial
from pathlib import Path

from agentcode_usage import Command, Launcher, Start, Worker

# Codex hands a server only the named variables. These locate the logins and set up connections.
_FORWARDED = """
    CLAUDE_CONFIG_DIR CLAUDE_SECURESTORAGE_CONFIG_DIR CLAUDE_CODE_OAUTH_TOKEN CODEX_HOME GROK_HOME GROK_AUTH_PATH
    OPENCODE_DB OPENCODE_AUTH_CONTENT PI_CODING_AGENT_DIR ZAI_API_KEY Z_AI_API_KEY ZAI_CODING_CN_API_KEY
    BIGMODEL_API_KEY ZHIPUAI_API_KEY HTTPS_PROXY https_proxy ALL_PROXY all_proxy NO_PROXY no_proxy
    SSL_CERT_FILE SSL_CERT_DIR PGPASSWORD PGPASSFILE PGSSLROOTCERT APPDATA
"""

_HOOK_KEY = "/<session-flags>/config.toml:pre_model_request:0:0"
_HOOK_SECONDS = 600
_ROLLOUT = re.compile(r"rollout-.{19}-([0-9a-f-]{36}).*\.jsonl")

_toml = partial(json.dumps, ensure_ascii=False)  # strings and lists are written alike in JSON and TOML


def launcher() -> Launcher:
    elsewhere = "the session would run outside the processes that `run` watches; leave the option out"
    return Launcher(
        programs=["codex"],
        prepare=_prepare,
        refused={"--ephemeral": "it would log no request; leave the option out"}
        | dict.fromkeys(("--cloud", "--remote"), elsewhere),
        mcp_config=_mcp_config,
    )


def _prepare(worker: Worker) -> Start:
    # Codex waits for a PreModelRequest hook but ignores its answer, so a refusal holds it until it is ended.
    command = f"exec {shlex.quote(worker.ask)} --field session_id --field thread_id --hold"
    settings = [
        f'hooks.PreModelRequest=[{{hooks=[{{type="command",command={_toml(command)},timeout={_HOOK_SECONDS}}}]}}]',
        f"hooks.state={{{_toml(_HOOK_KEY)}={{trusted_hash={_toml(_trusted_hash(command))}}}}}",
    ]
    if worker.has_tools:
        settings += [f"mcp_servers.agentcode.{each}" for each in (f"command={_toml(worker.server)}", "required=true")]
    options = [word for setting in settings for word in ("-c", setting)]
    if not worker.has("exec", "e", "--no-daemon") and "--no-daemon" in worker.output("--help"):
        options.append("--no-daemon")  # a server that other sessions share is not among the worker's processes
    return Start(arguments=[*options, *worker.arguments], find_sessions=_open_threads)


def _trusted_hash(command: str) -> str:
    """Codex runs a hook only if its hash is listed as trusted. This trusts ours alone, and none of the project's."""
    hook = {"type": "command", "command": command, "timeout": _HOOK_SECONDS, "async": False}
    text = _toml({"event_name": "pre_model_request", "hooks": [hook]}, sort_keys=True, separators=(",", ":"))
    return f"sha256:{hashlib.sha256(text.encode()).hexdigest()}"


def _open_threads(pid: int) -> list[str]:
    """For a Codex whose hooks are off or too old: the threads whose logs it has open for writing. Linux only."""
    threads = []
    for file in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(OSError):  # it has just been closed
            if (log := _ROLLOUT.fullmatch(file.readlink().name)) and file.lstat().st_mode & 0o200:
                threads.append(log[1])
    return threads


def _mcp_config(server: Command) -> str:
    lines = [
        "[mcp_servers.agentcode]",
        f"command = {_toml(server.program)}",
        f"args = {_toml(server.arguments)}",
        "required = true  # or Codex begins without the tools; remove this server once its agent has ended",
        f"env_vars = {_toml(sorted({*_FORWARDED.split(), *server.log_variables} - server.variables.keys()))}",
        "",
        "[mcp_servers.agentcode.env]",
        *(f"{name} = {_toml(value)}" for name, value in server.variables.items()),
    ]
    return "\n".join(lines)
