import json

from live.install import MODULES, SYSTEM
from live.model import Call
from live.programs.base import Program, write


class Cline(Program):
    harness = "cline"
    command = (MODULES / f"@cline/cli-{SYSTEM}/bin/cline", "--act")
    subagent = Call("spawn_agent", {"systemPrompt": "Be brief", "task": "Help"})

    def prepare(self):
        self.variables |= {"CLINE_SESSION_BACKEND_MODE": "local", "CLINE_NO_AUTO_UPDATE": "1"}
        settings = {"provider": "anthropic", "apiKey": "made-up", "model": "claude-sonnet-4-6"}
        provider = {"updatedAt": "2026-11-01T00:00:00.000Z", "tokenSource": "manual"}
        provider["settings"] = settings | {"baseUrl": f"{self.model.url}/v1"}
        providers = {"version": 1, "lastUsedProvider": "anthropic", "providers": {"anthropic": provider}}
        write(self.home / ".cline/data/settings/providers.json", json.dumps(providers))

    def shell(self, command):
        return Call("run_commands", {"commands": [command]})

    def mcp(self, tool):
        return Call(f"agentcode__{tool}")

    def ask(self, prompt, *options):
        self.launch(*options, prompt)
