import json

from live.install import MODULES
from live.model import Call
from live.programs.base import Program, write


class Pi(Program):
    harness = "pi"
    command = (MODULES / ".bin/pi", "--provider", "anthropic", "--model", "claude-sonnet-4-6")
    ready = b"claude-sonnet-4-6"

    def prepare(self):
        self.variables |= {"PI_OFFLINE": "1", "PI_TELEMETRY": "0"}
        providers = {"anthropic": {"baseUrl": self.model.url, "apiKey": "made-up"}}
        write(self.home / ".pi/agent/models.json", json.dumps({"providers": providers}))

    def shell(self, command):
        return Call("bash", {"command": command})

    def mcp(self, tool):
        return Call(f"mcp__agentcode__{tool}")

    def ask(self, prompt, *options):
        self.launch(*options, "-p", prompt)

    def resume(self, prompt):
        self.ask(prompt, "--continue")

    def fork(self, prompt):
        [session] = self.home.glob(".pi/agent/sessions/*/*.jsonl")
        self.ask(prompt, "--fork", session)
