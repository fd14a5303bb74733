"""The settings that start a harness as an agent. The token goes in a file, never on a command line."""

import json
import re
import shlex
import sys
from collections.abc import Iterable
from string import Template

from agentcode_usage import Environment, InputError

# The running Python, which need not be on the harness's PATH. -P keeps the agent's own files from being imported.
_COMMAND = [sys.executable, "-P", "-m", "agentcode_usage"]

# Codex hands a server only the named variables. These locate the logins and set up connections.
_FORWARDED = """
    CLAUDE_CONFIG_DIR CLAUDE_SECURESTORAGE_CONFIG_DIR CLAUDE_CODE_OAUTH_TOKEN CODEX_HOME GROK_HOME GROK_AUTH_PATH
    OPENCODE_DB OPENCODE_AUTH_CONTENT PI_CODING_AGENT_DIR ZAI_API_KEY Z_AI_API_KEY ZAI_CODING_CN_API_KEY
    BIGMODEL_API_KEY ZHIPUAI_API_KEY HTTPS_PROXY https_proxy ALL_PROXY all_proxy NO_PROXY no_proxy
    SSL_CERT_FILE SSL_CERT_DIR PGPASSWORD PGPASSFILE PGSSLROOTCERT APPDATA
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
    "UserPromptSubmit": [{"hooks": [$guard]}],
    "PostToolBatch": [{"hooks": [$guard]}]
  }
}""",
}


def check_has_template(templates: dict[str, str], what: str, harness: str) -> None:
    if harness not in templates:
        raise InputError(f"there is no {what} for {harness!r}, only for {', '.join(templates)}")


def mcp_config(environment: Environment, harness: str, token: str, log_variables: Iterable[str]) -> str:
    home = dict.fromkeys(
        ("HOME", "USERPROFILE") if environment.platform == "win32" else ("HOME",), str(environment.home)
    )
    variables = {"AGENTCODE_TOKEN": token, **home, **_own_folders(environment)}
    return Template(MCP_CONFIGS[harness]).substitute(
        command=_literal(_COMMAND[0]),
        arguments=_literal([*_COMMAND[1:], "mcp"]),
        forwarded=_literal(sorted({*_FORWARDED.split(), *log_variables} - variables.keys())),
        variables=_literal(variables),
        assignments="\n".join(f"{name} = {_literal(value)}" for name, value in variables.items()),
    )


def budget_hook(environment: Environment, harness: str, name: str) -> str:
    # HOME stays the worker's: its logs are there.
    folders, guard = _own_folders(environment), [*_COMMAND, "guard", f"--agent={name}"]
    if environment.platform == "win32":  # Claude Code would pick Git Bash or PowerShell by what is installed
        assignments = "".join(f"$env:{variable} = {_powershell_quote(path)}; " for variable, path in folders.items())
        run = f"[Console]::Error.WriteLine((& {' '.join(map(_powershell_quote, guard))}))"
        stop = f"if ($LASTEXITCODE -ne 0) {{ {_powershell_quote(_STOP)} }}"  # it is null if Python did not start
        hook = {"shell": "powershell", "command": f"{assignments}try {{ {run} }} catch {{}}; {stop}; exit 0"}
    else:
        assignments = "".join(f"{variable}={shlex.quote(path)} " for variable, path in folders.items())
        hook = {"command": f"{assignments}{shlex.join(guard)} >&2 || echo {shlex.quote(_STOP)}"}
    return Template(BUDGET_HOOKS[harness]).substitute(guard=_literal({"type": "command", **hook}))


def _own_folders(environment: Environment) -> dict[str, str]:
    """The variables that locate this command's store. An empty one counts as unset, and overrides the harness's."""
    if environment.platform == "win32":
        return {"LOCALAPPDATA": str(environment.local_app_data)}
    return {
        name: environment.variables.get(name, "") for name in ("XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_CACHE_HOME")
    }


def _powershell_quote(text: str) -> str:
    """PowerShell also takes the typographic single quotes for quotes."""
    return "'" + re.sub("['\u2018-\u201b]", r"\g<0>\g<0>", text) + "'"


def _literal(value: object) -> str:
    """JSON, which is also YAML and, for strings and lists, TOML."""
    return json.dumps(value, ensure_ascii=False)
