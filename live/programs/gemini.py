import json

from live.install import MODULES
from live.model import Call
from live.programs.base import Program, write

SETTINGS = {
    "security": {"auth": {"selectedType": "gemini-api-key"}},
    "privacy": {"usageStatisticsEnabled": False},
    "telemetry": {"enabled": False},
    "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
    "tools": {"useRipgrep": False},
}


class Gemini(Program):
    harness = "gemini"
    command = (MODULES / ".bin/gemini", "--model", "gemini-2.5-pro", "--yolo")
    ready, new_session = b"Type your message", "/clear"
    subagent = Call("invoke_agent", {"agent_name": "generalist", "prompt": "Help"})

    def prepare(self):
        self.variables |= {
            "GOOGLE_GEMINI_BASE_URL": self.model.url,
            "GEMINI_API_KEY": "made-up",
            "GEMINI_CLI_TRUST_WORKSPACE": "true",
        }
        write(self.home / ".gemini/settings.json", json.dumps(SETTINGS))

    def shell(self, command):
        return Call("run_shell_command", {"command": command})

    def mcp(self, tool):
        return Call(f"mcp_agentcode_{tool}")

    def ask(self, prompt, *options):
        self.launch(*options, "-p", prompt)

    def resume(self, prompt):
        self.ask(prompt, "--resume", "latest")

    def fork(self, prompt):
        self.ask(prompt, "--session-file", min(self.home.glob(".gemini/tmp/*/chats/*.jsonl")))
