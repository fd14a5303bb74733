"""How OpenCode 1 and 2 are run: `OPENCODE_CONFIG_CONTENT` adds a plugin and the MCP server, for this run."""

import json
import re
from string import Template

from agentcode_usage import InputError, Launcher, Start, Worker

# Version 1 calls `server`, and version 2 `setup`. Both would retry after an error, so a refusal holds the request.
_PLUGIN = Template("""\
import { execFile } from "node:child_process";
import { setTimeout } from "node:timers/promises";

const ask = ({ sessionID }) =>
  new Promise((allow, refuse) =>
    execFile($ask, ["--session", sessionID, "--hold"], (error) => (error ? refuse(error) : allow())),
  );

// Version 2 would send its first request without the tools of a server that is still starting.
const connected = async (context) => {
  const status = async () => (await context.mcp.list()).data.find(({ name }) => name === "agentcode")?.status.status;
  const isOurs = (tool) => (tool.id ?? tool.name).startsWith("agentcode_");
  const isListing = async () => (await status()) === "connected" && !(await context.tool.list()).some(isOurs);
  for (let tries = 0; tries < 300 && (await status()) === "pending"; tries++) await setTimeout(100);
  for (let tries = 0; tries < 20 && (await isListing()); tries++) await setTimeout(100);
};

export default {
  id: "agentcode-run",
  server: async () => ({ "chat.message": ask, "chat.params": ask }),
  setup: async (context) => {
    await context.session?.hook("prompt", (event) => ask(event).then(() => connected(context).catch(() => {})));
    await context.session?.hook("model.request", ask);
  },
};
""")


def launcher() -> Launcher:
    elsewhere = "the session would run in a server that `run` does not watch; leave the option out"
    return Launcher(
        programs=["opencode"],
        prepare=_prepare,
        refused={"--pure": "its sessions are learned through a plugin; leave the option out"}
        | dict.fromkeys(("--attach", "--server"), elsewhere),
    )


def _prepare(worker: Worker) -> Start:
    variables, arguments = plugin_variables("opencode", worker), list(worker.arguments)
    if not worker.has("--standalone") and _major_version(worker) >= 2:
        # Version 2 would otherwise hand the work to a background service that other programs share.
        arguments.insert(1 if arguments[:1] in (["run"], ["mini"], ["acp"]) else 0, "--standalone")
    return Start(arguments=arguments, variables=variables)


def plugin_variables(program: str, worker: Worker) -> dict[str, str]:
    """The variables that add the plugin and the server to OpenCode, or to a program that is built on it."""
    if worker.arguments[:1] == ["attach"]:
        raise InputError(f"`run` cannot watch the server that `{program} attach` joins; start `{program}` itself")
    content = f"{program.upper()}_CONFIG_CONTENT"
    try:
        config = dict(json.loads(worker.variables.get(content) or "{}"))
    except (ValueError, TypeError):
        raise InputError(f"`run` adds to {content}, so it must be a JSON object without comments") from None
    worker.write("opencode/package.json", {"type": "module", "main": "index.js"})
    plugin = worker.write("opencode/index.js", _PLUGIN.substitute(ask=json.dumps(worker.ask))).parent
    config["plugin"] = [*config.get("plugin", ()), plugin.as_uri()]
    if worker.has_tools:
        server = {"type": "local", "command": [worker.server], "timeout": 30_000, "codemode": False}
        config["mcp"] = config.get("mcp", {}) | {"agentcode": server}
    return {content: json.dumps(config), f"{program.upper()}_PURE": "0"}


def _major_version(worker: Worker) -> int:
    if version := re.search(r"(\d+)\.\d+\.\d+", worker.output("--version")):
        return int(version[1])
    raise InputError(f"{worker.command[-1]} printed no version; check that it is OpenCode")
