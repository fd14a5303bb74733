import json

from live.install import MODULES, SYSTEM
from live.model import Call
from live.programs.base import Program, write


class Claude(Program):
    harness = "claude"
    command = (MODULES / f"@anthropic-ai/claude-code-{SYSTEM}/claude",)
    ready, new_session = "\u276f".encode(), "/clear"
    subagent = Call(
        "Agent",
        {"description": "Help", "prompt": "Help", "subagent_type": "general-purpose", "run_in_background": False},
    )

    def prepare(self):
        self.variables |= {
            "ANTHROPIC_BASE_URL": self.model.url,
            "ANTHROPIC_API_KEY": "sk-ant-made-up",
            "CLAUDE_CODE_TMPDIR": str(self.home / "scratch"),
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "DISABLE_TELEMETRY": "1",
            "DISABLE_ERROR_REPORTING": "1",
            "DISABLE_AUTOUPDATER": "1",
        }
        self.options = ["--model", "claude-sonnet-4-6", "--allowedTools", "Bash,Agent,mcp__agentcode"]

    def interactive(self):
        state = {"hasCompletedOnboarding": True, "customApiKeyResponses": {"approved": ["sk-ant-made-up"]}}
        state["projects"] = {str(self.project): {"hasTrustDialogAccepted": True}}
        write(self.home / ".claude.json", json.dumps(state))
        # It keeps no record of its requests for a title and for a suggested prompt.
        self.variables |= {"CLAUDE_CODE_DISABLE_TERMINAL_TITLE": "1", "CLAUDE_CODE_ENABLE_PROMPT_SUGGESTION": "false"}
        return [*self.command, *self.options]

    def shell(self, command):
        return Call("Bash", {"command": command})

    def mcp(self, tool):
        return Call(f"mcp__agentcode__{tool}")

    def ask(self, prompt, *options):
        return json.loads(self.launch("-p", prompt, "--output-format", "json", *self.options, *options) or "{}")

    def resume(self, prompt):
        self.ask(prompt, "--continue")

    def fork(self, prompt):
        self.ask(prompt, "--continue", "--fork-session")

    def compact(self):
        self.resume("/compact")

    def use_mcp_config(self, text):
        self.options += ["--mcp-config", write(self.home / "mcp.json", text)]

    def use_budget_hook(self, text):
        self.options += ["--settings", write(self.home / "hook.json", text)]
