"""The settings that start a harness as an agent. The token goes in a file, never on a command line."""

import json
import os
import shlex
import sys
from pathlib import Path
from string import Template

from agentcode_usage import InputError

# The running Python, which need not be on the harness's PATH. -P keeps the agent's own files from being imported.
_COMMAND = [sys.executable, "-P", "-m", "agentcode_usage"]

# Codex hands a server only the named variables. These locate the logs and logins, and set up connections.
_FORWARDED = """
    CLAUDE_CONFIG_DIR CLAUDE_SECURESTORAGE_CONFIG_DIR CLAUDE_CODE_OAUTH_TOKEN CODEX_HOME GEMINI_CLI_HOME GOOSE_PATH_ROOT
    GROK_HOME OPENCODE_DB OPENCODE_AUTH_CONTENT PI_CODING_AGENT_DIR PI_CODING_AGENT_SESSION_DIR
    ZAI_API_KEY Z_AI_API_KEY BIGMODEL_API_KEY ZHIPUAI_API_KEY HTTPS_PROXY https_proxy NO_PROXY no_proxy PGPASSWORD
"""

MCP_CONFIGS = {
    "claude": """\
{
  "mcpServers": {
    "agentcode": {
      "command": $command,
      "args": $arguments,
      "env": $variables
    }
  }
}""",
    "codex": """\
[mcp_servers.agentcode]
command = $command
args = $arguments
required = true  # or Codex begins without the tools; remove this server once its agent has ended
env_vars = $forwarded

[mcp_servers.agentcode.env]
$assignments""",
    "goose": """\
extensions:
  agentcode:
    name: agentcode
    type: stdio
    enabled: true
    cmd: $command
    args: $arguments
    envs: $variables""",
}

# A failing hook would only be reported, or block one tool, and the model would go on. This answer ends the run.
_STOP = json.dumps({"continue": False, "stopReason": "Stopped: its budget is spent or unseen, or it has ended."})

# PreToolUse would miss a model that loops on calls that are unknown, malformed or denied.
BUDGET_HOOKS = {
    "claude": """\
{
  "hooks": {
    "UserPromptSubmit": [{"hooks": [{"type": "command", "command": $guard}]}],
    "PostToolBatch": [{"hooks": [{"type": "command", "command": $guard}]}]
  }
}""",
}


def check_has_template(templates: dict[str, str], what: str, harness: str) -> None:
    if harness not in templates:
        raise InputError(f"there is no {what} for {harness!r}, only for {', '.join(templates)}")


def mcp_config(harness: str, token: str) -> str:
    variables = {"AGENTCODE_TOKEN": token, "HOME": str(Path.home()), **_own_folders()}
    return Template(MCP_CONFIGS[harness]).substitute(
        command=_literal(_COMMAND[0]),
        arguments=_literal([*_COMMAND[1:], "mcp"]),
        forwarded=_literal(_FORWARDED.split()),
        variables=_literal(variables),
        assignments="\n".join(f"{name} = {_literal(value)}" for name, value in variables.items()),
    )


def budget_hook(harness: str, name: str) -> str:
    # HOME stays the worker's: its logs are there.
    folders = " ".join(f"{variable}={shlex.quote(folder)}" for variable, folder in _own_folders().items())
    guard = shlex.join([*_COMMAND, "guard", f"--agent={name}"])
    command = f"{folders} {guard} >&2 || echo {shlex.quote(_STOP)}"
    return Template(BUDGET_HOOKS[harness]).substitute(guard=_literal(command))


def _own_folders() -> dict[str, str]:
    """The variables that locate this command's store. An empty one counts as unset, and overrides the harness's."""
    return {name: os.environ.get(name, "") for name in ("XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_CACHE_HOME")}


def _literal(value: object) -> str:
    """JSON, which is also YAML and, for strings and lists, TOML."""
    return json.dumps(value, ensure_ascii=False)
