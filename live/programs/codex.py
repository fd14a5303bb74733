import json

from live.install import MODULES
from live.model import Call
from live.programs.base import Program, write

CONFIG = """\
model = "gpt-5.5"
model_provider = "mock"
web_search = "disabled"
check_for_update_on_startup = false
analytics.enabled = false

[model_providers.mock]
name = "Mock"
base_url = "{url}/v1"
env_key = "MOCK_KEY"
wire_api = "responses"
request_max_retries = 0

[features]
api_key_model_discovery = false
apps = false
daemon_auto_start = false
daemon_updates = false
enable_request_compression = false
plugins = false
remote_plugin = false
shell_snapshot = false
unbounded_connection_retries = false

"""


class Codex(Program):
    harness = "codex"
    command = (MODULES / ".bin/codex", "exec", "--skip-git-repo-check", "--json")
    ready = b"Ask Codex"

    def prepare(self):
        self.variables["MOCK_KEY"] = "made-up"
        self.options = ["--sandbox", "danger-full-access"]  # its sandbox does not start in every container
        self._configure()

    def interactive(self):
        self._configure(f'[projects."{self.project}"]\ntrust_level = "trusted"\n')
        return [self.command[0], *self.options, "--model", "gpt-6-sol"]  # it would offer to replace an older one

    def shell(self, command):
        return Call("exec_command", {"cmd": command})

    def mcp(self, tool):
        return Call(tool, namespace="mcp__agentcode")

    def ask(self, prompt, *options):
        started = self.launch(*self.options, *options, prompt).splitlines()[0]
        self._thread = json.loads(started)["thread_id"]

    def resume(self, prompt):
        self.ask(prompt, "resume", self._thread)

    def fork(self, prompt):
        self.ask(prompt, "fork", self._thread)

    def use_mcp_config(self, text):
        self.options = []  # full access would also approve every MCP call
        self._configure(text)

    def _configure(self, text=""):
        write(self.home / ".codex/config.toml", CONFIG.format(url=self.model.url) + text)
