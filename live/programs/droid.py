import json

from live.install import MODULES, SYSTEM
from live.model import Call
from live.programs.base import Program, write


class Droid(Program):
    harness = "droid"
    command = (MODULES / f"@factory/cli-{SYSTEM}/bin/droid", "exec", "--model", "custom:Sonnet-0", "--auto", "high")

    def prepare(self):
        self.variables["FACTORY_DROID_AUTO_UPDATE_ENABLED"] = "false"
        model = {"model": "claude-sonnet-4-5", "displayName": "Sonnet", "provider": "anthropic"}
        model |= {"baseUrl": self.model.url, "apiKey": "made-up"}
        write(self.home / ".factory/settings.json", json.dumps({"cloudSessionSync": False, "customModels": [model]}))

    def shell(self, command):
        return Call("Execute", {"command": command, "summary": "Run it", "riskLevel": "low", "riskLevelReason": "None"})

    def fork(self, prompt):
        self.ask(prompt, "--fork", min(self.home.glob(".factory/sessions/*/*.jsonl")).stem)

    def ask(self, prompt, *options):
        self.launch(*options, prompt)
