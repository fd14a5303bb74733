from pathlib import Path

from live.install import MODULES, SYSTEM
from live.model import Call
from live.programs.base import Program, write


class Goose(Program):
    harness = "goose"
    command = (MODULES / f"@aaif/goose-binary-{SYSTEM}/bin/goose",)
    ready, quit = b"goose is ready", "/exit"
    subagent = Call("delegate", {"instructions": "Help"})

    def prepare(self):
        self.variables |= {
            "ANTHROPIC_HOST": self.model.url,
            "ANTHROPIC_API_KEY": "made-up",
            "GOOSE_PROVIDER": "anthropic",
            "GOOSE_MODEL": "claude-sonnet-4-5",
            "GOOSE_MODE": "auto",
            "GOOSE_DISABLE_KEYRING": "1",
            "GOOSE_DISABLE_SESSION_NAMING": "true",  # goose keeps no record of a title's request
            "GOOSE_TELEMETRY_OFF": "1",
        }

    def shell(self, command):
        return Call("shell", {"command": command})

    def mcp(self, tool):
        return Call(f"agentcode__{tool}")

    def ask(self, prompt, *options):
        self.launch("run", "--text", prompt, *options)

    def resume(self, prompt):
        self.ask(prompt, "--resume")

    def fork(self, prompt):
        self.launch("session", "--resume", "--fork", input=f"{prompt}\n/exit\n")

    def compact(self):
        self.resume("/compact")

    def use_mcp_config(self, text):
        write(Path(self.environment.get("XDG_CONFIG_HOME", self.home / ".config"), "goose/config.yaml"), text)

    def use_as_provider(self, other):
        """Have Claude Code or Codex answer in place of a model."""
        provider, model = {"claude": ("claude-code", "claude-sonnet-4-6"), "codex": ("codex", "gpt-5.5")}[other.harness]
        self.variables |= other.variables | {"GOOSE_PROVIDER": provider, "GOOSE_MODEL": model}
        self.variables[f"{provider.upper().replace('-', '_')}_COMMAND"] = str(other.command[0])
        # goose skips Claude Code's prompts for permission, which root may do only in a sandbox.
        self.variables |= {"CODEX_SKIP_GIT_CHECK": "true", "IS_SANDBOX": "1"}
