from live.install import PYTHON
from live.model import Call
from live.programs.base import Program, write

AGENT = """
import sys

from pydantic_ai import Agent
from pydantic_ai.mcp import load_mcp_toolsets

prompt, config = sys.argv[1:]
agent = Agent("anthropic:claude-sonnet-4-6", toolsets=load_mcp_toolsets(config))
with agent.run_stream_sync(prompt) as result:
    print(result.get_output())
"""


class PydanticAi(Program):
    harness = "claude"  # it reads the same MCP configuration
    command = (PYTHON, "-c", AGENT)

    def prepare(self):
        self.variables |= {"ANTHROPIC_BASE_URL": self.model.url, "ANTHROPIC_API_KEY": "made-up"}

    def mcp(self, tool):
        return Call(f"agentcode_{tool}")

    def ask(self, prompt):
        self.launch(prompt, *self.options)

    def use_mcp_config(self, text):
        self.options = [write(self.home / "mcp.json", text)]
