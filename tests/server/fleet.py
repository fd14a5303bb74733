"""A home with the workshop plugin installed, its servers, and real clients for them."""

import asyncio
import json
import os
import subprocess
from contextlib import asynccontextmanager, contextmanager
from itertools import count
from pathlib import Path

import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from agentcode_usage import Host
from conftest import COMMAND, KEPT_VARIABLES
from tests.server import workshop

ERAS = {"auto": "2026-07-28", "legacy": "2025-11-25"}
OUTAGE = "Access could not be checked, so nothing ran. Try again later."
NO_GRANT = {
    "ok": False,
    "reason": "no_matching_grant",
    "message": "None of this agent's domains offers this. Use a tool that it has, or ask the owner for the domain.",
}
LIST_TOOLS = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}


class Fleet:
    def __init__(self, home):
        self.home = home
        metadata = home / "packages/workshop-1.dist-info"
        metadata.mkdir(parents=True)
        (metadata / "METADATA").write_text("Name: workshop\nVersion: 1\n")
        (metadata / "entry_points.txt").write_text("[agentcode]\nworkshop = workshop\n")
        (metadata.parent / "workshop.py").write_bytes(Path(workshop.__file__).read_bytes())
        self.env = {name: os.environ[name] for name in KEPT_VARIABLES if name in os.environ} | {
            "HOME": str(home),
            "USERPROFILE": str(home),
            "PATH": str(home / "bin"),
            "PYTHONPATH": str(metadata.parent),
        }
        self.host = Host(home=home, plugins={"workshop": workshop})
        self.agents = self.host.access.agents
        self._numbers = count()

    def name(self):
        return f"name-{next(self._numbers)}"

    def add(self, domains=None, *, under=None, name=None, harness="claude", **limits):
        """A new agent: the owner's, or spawned with the token of the agent `under`."""
        agents = self.agents.acting_as(under.token) if under else self.agents
        return agents.add(name or self.name(), harness=harness, domains=domains, **limits)

    @contextmanager
    def launch(self, *args, env=None):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        with subprocess.Popen([COMMAND, *args], env=self.env | (env or {}), encoding="utf-8", **pipes) as process:
            try:
                yield process
            finally:
                process.kill()

    def over_stdio(self, agent, era, *args):
        token = {"AGENTCODE_TOKEN": agent.token} if agent else {}
        return Client(StdioServerParameters(command=COMMAND, args=["mcp", *args], env=self.env | token), mode=era)


def mcp_url(server):
    return f"{server.stdout.readline().partition('/?key=')[0]}/mcp"


def bearer(agent):
    return {"Authorization": f"Bearer {agent.token}"}


def http_client(**options):
    accept = {"Accept": "application/json, text/event-stream"}
    return httpx2.AsyncClient(headers=accept | options.pop("headers", {}), verify=False, timeout=30, **options)


@asynccontextmanager
async def over_http(url, agent, era, **options):
    async with (
        http_client(headers=bearer(agent), **options) as http,
        Client(streamable_http_client(url, http_client=http), mode=era) as client,
    ):
        yield client


async def names(client):
    return {tool.name for tool in (await client.list_tools()).tools}


async def call(client, tool, **arguments):
    """The JSON in the result's one text item."""
    result = await client.call_tool(tool, arguments)
    [text] = result.content
    content = json.loads(text.text)
    assert result.is_error == (content.get("ok") is False)
    assert result.structured_content == (None if result.is_error else content)
    return content


async def until(condition):
    async with asyncio.timeout(20):
        while not condition():
            await asyncio.sleep(0.01)
