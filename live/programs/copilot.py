from live.install import FOLDER, MODULES, SYSTEM
from live.model import Call
from live.programs.base import Program


class Copilot(Program):
    harness = "copilot"
    command = (MODULES / f"@github/copilot-{SYSTEM}/copilot", "--allow-all")
    subagent = Call(
        "task",
        {"agent_type": "general-purpose", "name": "helper", "description": "Help", "prompt": "Help", "mode": "sync"},
    )

    def prepare(self):
        self.variables |= {
            "COPILOT_OFFLINE": "true",
            "COPILOT_AUTO_UPDATE": "false",
            "COPILOT_PROVIDER_TYPE": "anthropic",
            "COPILOT_PROVIDER_BASE_URL": self.model.url,
            "COPILOT_PROVIDER_API_KEY": "made-up",
            "COPILOT_MODEL": "claude-sonnet-4.5",
            "COPILOT_PKG_CACHE_HOME": str(FOLDER / "copilot"),  # It would unpack itself anew in each test's home.
        }

    def shell(self, command):
        return Call("bash", {"command": command, "description": "Run it"})

    def mcp(self, tool):
        return Call(f"agentcode-{tool}")

    def ask(self, prompt, *options):
        self.launch(*options, "-p", prompt)

    def resume(self, prompt):
        self.ask(prompt, "--continue")

    def compact(self):
        self.resume("/compact")
