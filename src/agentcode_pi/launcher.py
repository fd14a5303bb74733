"""How Pi is run: an extension for this run asks before each request, and registers the MCP server."""

import json
from string import Template

from agentcode_usage import Launcher, Start, Worker

# Pi reports a handler's error and sends the request anyway, so a refusal holds it.
_EXTENSION = Template("""\
import { execFile } from "node:child_process";

const ask = (_event, context) =>
  new Promise((allow) =>
    execFile($ask, ["--session", context.sessionManager.getSessionId(), "--hold"], (error) => error || allow()),
  );

export default function (pi) {
  for (const event of $events) pi.on(event, ask);
  const server = $server;
  if (server) pi.registerMcpServer("agentcode", server);
}
""")

_COMMANDS = ("install", "remove", "uninstall", "update", "list", "config", "auth", "mcp")
_EVENTS = ["before_provider_request", "session_before_compact", "session_before_tree", "cache_warming_decision"]


def launcher() -> Launcher:
    return Launcher(
        programs=["pi"],
        prepare=_prepare,
        is_free=lambda arguments: any(first in _COMMANDS for first in arguments[:1]),
        refused={
            "--no-session": "it would log no request; leave the option out",
            "--session-dir": "its log would not be found; set PI_CODING_AGENT_SESSION_DIR instead",
            "--agent-dir": "its log would not be found; set PI_CODING_AGENT_DIR instead",
        },
    )


def _prepare(worker: Worker) -> Start:
    server = {"command": worker.server, "exposure": "direct"} if worker.has_tools else None
    values = {"ask": worker.ask, "events": _EVENTS, "server": server}
    source = _EXTENSION.substitute({name: json.dumps(value) for name, value in values.items()})
    return Start(arguments=["--extension", str(worker.write("agentcode-run.js", source)), *worker.arguments])
