import json
import sqlite3
import subprocess
import time
from contextlib import closing, suppress

from live.install import MODULES, SYSTEM
from live.model import Call
from live.programs.base import Program


class OpenCode(Program):
    harness = "opencode"
    command = (MODULES / f"opencode-{SYSTEM}/bin/opencode",)
    ready, quit = b"Ask anything", "/exit"
    subagent = Call("task", {"description": "Help", "prompt": "Help", "subagent_type": "general"})

    def prepare(self):
        provider = {"options": {"baseURL": f"{self.model.url}/v1", "apiKey": "made-up"}}
        config = {"autoupdate": False, "share": "disabled", "snapshot": False, "model": "anthropic/claude-sonnet-4-5"}
        config |= {"enabled_providers": ["anthropic"], "provider": {"anthropic": provider}}
        self.variables |= {"OPENCODE_CONFIG_CONTENT": json.dumps(config), "npm_config_registry": self.model.url}
        for feature in ("MODELS_FETCH", "AUTOUPDATE", "DEFAULT_PLUGINS", "LSP_DOWNLOAD"):
            self.variables[f"OPENCODE_DISABLE_{feature}"] = "1"

    def interactive(self):
        config = json.loads(self.variables["OPENCODE_CONFIG_CONTENT"]) | {"agent": {"title": {"disable": True}}}
        self.variables["OPENCODE_CONFIG_CONTENT"] = json.dumps(config)
        return [*self.command, "--auto"]

    def shell(self, command):
        return Call("bash", {"command": command, "description": "Run"})

    def mcp(self, tool):
        return Call(f"agentcode_{tool}")

    def ask(self, prompt, *options):
        # A given title prevents the request for one, which version 1 does not record.
        self.launch("run", *self.options, *(options or ["--title", "Cart"]), prompt)

    def resume(self, prompt):
        self.ask(prompt, "--continue")

    def fork(self, prompt):
        self.ask(prompt, "--continue", "--fork")


class OpenCode2(OpenCode):
    command = (MODULES / f"@opencode/cli-{SYSTEM}/bin/opencode",)
    subagent = Call("subagent", {"description": "Help", "prompt": "Help", "agent": "general"})

    def prepare(self):
        super().prepare()
        self.options = ["--standalone", "--auto"]  # Without the first, it starts a service in the background.

    def shell(self, command):
        return Call("shell", {"command": command})

    def under_run(self, *options, status=0):
        self.options = ["--auto"]  # `run` adds --standalone by itself.
        return super().under_run(*options, status=status)

    def upgrade(self):
        """Run the server until it has copied the sessions of version 1, which it does in the background."""
        command = [*self.command, "serve", "--hostname", "127.0.0.1", "--port", "0"]
        with subprocess.Popen(command, cwd=self.project, env=self.environment, stdout=subprocess.DEVNULL) as server:
            try:
                deadline = time.monotonic() + 60
                while not self._is_upgraded():
                    assert server.poll() is None
                    assert time.monotonic() < deadline
                    time.sleep(0.1)
            finally:
                server.terminate()

    def _is_upgraded(self):
        path = self.home / ".local/share/opencode/opencode.db"
        with closing(sqlite3.connect(path)) as db, suppress(sqlite3.OperationalError):  # The table is not there yet.
            return db.execute("SELECT 1 FROM kv WHERE key = 'migration.v1-v2' AND value LIKE '%completed%'").fetchone()
