"""The MCP configuration that starts a harness as an agent. The token goes in a file, never on a command line."""

import json
import sys
from string import Template

from agentcode_usage.errors import InputError

TEMPLATES = {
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


def check_has_template(harness: str) -> None:
    if harness not in TEMPLATES:
        raise InputError(f"there is no MCP configuration for {harness!r}, only for {', '.join(TEMPLATES)}")


def mcp_config(harness: str, token: str) -> str:
    # This very Python, which need not be on the harness's PATH. -P keeps the agent's own files from being imported.
    values = {"command": sys.executable, "arguments": ["-P", "-m", "agentcode_usage", "mcp"], "token": token}
    # A JSON string or list is also one in TOML and YAML.
    return Template(TEMPLATES[harness]).substitute({k: json.dumps(v, ensure_ascii=False) for k, v in values.items()})
