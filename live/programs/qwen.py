import json

from live.install import MODULES
from live.model import Call
from live.programs.base import Program, write

SETTINGS = {
    "$version": 4,  # or it rewrites the file
    "general": {"enableAutoUpdate": False},
    "privacy": {"usageStatisticsEnabled": False},
    "memory": {"enableManagedAutoMemory": False, "enableManagedAutoDream": False},
    "tools": {"useRipgrep": False},
}


class Qwen(Program):
    harness = "qwen"
    command = (MODULES / ".bin/qwen", "--yolo", "--auth-type", "anthropic", "--model", "claude-sonnet-4-5")
    subagent = Call(
        "agent",
        {"subagent_type": "general-purpose", "description": "Help", "prompt": "Help", "run_in_background": False},
    )

    def prepare(self):
        self.variables |= {"ANTHROPIC_BASE_URL": self.model.url, "ANTHROPIC_API_KEY": "made-up"}
        self.model.reports_cache_writes = False  # Qwen Code adds them to the input.
        write(self.home / ".qwen/settings.json", json.dumps(SETTINGS))

    def shell(self, command):
        return Call("run_shell_command", {"command": command})

    def mcp(self, tool):
        return Call(f"mcp__agentcode__{tool}")

    def ask(self, prompt, *options):
        self.launch(*options, "-p", prompt)

    def resume(self, prompt):
        self.ask(prompt, "--continue")

    def fork(self, prompt):
        self.ask(prompt, "--continue", "--fork-session")
