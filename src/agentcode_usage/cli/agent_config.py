"""The settings that start a harness as an agent. The token goes in a file, never on a command line."""

import json
import shlex
import sys
from string import Template

from agentcode_usage.errors import InputError

# This very Python, which need not be on the harness's PATH. -P keeps the agent's own files from being imported.
_COMMAND = [sys.executable, "-P", "-m", "agentcode_usage"]

MCP_CONFIGS = {
    "claude": """\
{
  "mcpServers": {
    "agentcode": {
      "command": $command,
      "args": $arguments,
      "env": {"AGENTCODE_TOKEN": $token}
    }
  }
}""",
    "codex": """\
[mcp_servers.agentcode]
command = $command
args = $arguments
env = { AGENTCODE_TOKEN = $token }""",
    "goose": """\
extensions:
  agentcode:
    name: agentcode
    type: stdio
    enabled: true
    cmd: $command
    args: $arguments
    envs:
      AGENTCODE_TOKEN: $token""",
}

# A failing hook would only be reported, or block one tool, and the model would go on. This answer ends the run.
_STOP = json.dumps({"continue": False, "stopReason": "Stopped: its budget is spent or unseen, or it has ended."})

BUDGET_HOOKS = {
    "claude": """\
{
  "hooks": {
    "UserPromptSubmit": [{"hooks": [{"type": "command", "command": $guard}]}],
    "PreToolUse": [{"hooks": [{"type": "command", "command": $guard}]}]
  }
}""",
}


def check_has_template(templates: dict[str, str], what: str, harness: str) -> None:
    if harness not in templates:
        raise InputError(f"there is no {what} for {harness!r}, only for {', '.join(templates)}")


def mcp_config(harness: str, token: str) -> str:
    return _fill(MCP_CONFIGS[harness], command=_COMMAND[0], arguments=[*_COMMAND[1:], "mcp"], token=token)


def budget_hook(harness: str, name: str) -> str:
    guard = shlex.join([*_COMMAND, "guard", f"--agent={name}"])
    return _fill(BUDGET_HOOKS[harness], guard=f"{guard} >&2 || echo {shlex.quote(_STOP)}")


def _fill(template: str, **values: object) -> str:
    # A JSON string or list is also one in TOML and YAML.
    return Template(template).substitute({key: json.dumps(value, ensure_ascii=False) for key, value in values.items()})
