"""MCP: a cached `usage_read` beside a bare tool of the SDK, a crowd, start-up, and the tools beside a history."""

import asyncio
import json
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from functools import partial
from http.client import HTTPConnection
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

import httpx2
from click import ClickException

from agentcode_usage import Host
from agentcode_usage.demo.histories import CodexSession, History, Shape
from benchmarks.agents import AGENTS, add_agents
from benchmarks.bench import Bench
from benchmarks.measure import environment
from benchmarks.programs import COMMAND, OURS

if TYPE_CHECKING:
    from mcp import Client

_CALLS, _AGENTS, _CALLS_EACH = 200, 200, 5
_OURS, _BARE = "`usage_read`, gate and audit included", "A bare SDK tool"
_MODERN, _LEGACY = "2026-07-28", "2025-11-25"
_BARE_SERVER = """
import socket, sys, uvicorn
from mcp.server import MCPServer

server = MCPServer("bare", log_level="ERROR")

@server.tool()
def usage_read() -> dict[str, bool]:
    return {"ok": True}

if sys.argv[1] == "stdio":
    server.run()
else:
    listener = socket.create_server(("127.0.0.1", 0))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    print(f"http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
    app = server.streamable_http_app(stateless_http=True, json_response=True)
    uvicorn.Server(uvicorn.Config(app, log_level="error")).run([listener])
"""


def mcp(bench: Bench) -> None:
    bare = [sys.executable, "-c", _BARE_SERVER]
    with TemporaryDirectory() as folder:
        home = Path(folder)
        History(home).add(Shape(writers={CodexSession: 1}, requests=2), end=datetime.now(UTC))  # a stored reading
        with Host(home=home) as host:
            add = partial(host.access.agents.add, harness="claude", domains=["usage"])
            tokens = [add(f"agent-{number}").token for number in range(_AGENTS)]

        with _listening([COMMAND, "serve"], home) as our_port, _listening([*bare, "http"], home) as bare_port:
            _compare(bench, {_OURS: our_port, _BARE: bare_port}, tokens[0])
            seconds = _crowd(our_port, tokens)
            work = f"{_AGENTS} agents, {_CALLS_EACH} calls each, without an error"
            bench.table("MCP: a crowd", ["Work", "Time"], [[work, seconds]])

        commands = {"`mcp`": [COMMAND, "mcp"], "A bare SDK server": [*bare, "stdio"]}
        times = bench.time({name: partial(_start, command, home, tokens[0]) for name, command in commands.items()})
        bench.table("MCP on stdio: from launch to the handshake's reply", ["Server", "Time"], times.items())


def tools(bench: Bench, recipe: str) -> None:
    home = bench.home(recipe)
    with home.changing() as history:
        history.add(Shape(writers={CodexSession: 1}, requests=2), end=datetime.now(UTC))  # its log has a reading
    token = add_agents(home)
    OURS.report(home)
    rows = asyncio.run(_tool_times(home.path, token))
    title = f"MCP tools on stdio, from the SDK's client, for the lead of {AGENTS} agents: {home}"
    bench.table(title, ["Tool", "First call", "Median", "Slowest of the rest"], rows)


async def _tool_times(home: Path, token: str) -> list[list[str | float]]:
    from mcp import Client, StdioServerParameters, stdio_client

    variables = environment(home) | {"AGENTCODE_TOKEN": token}
    server = StdioServerParameters(command=str(COMMAND), args=["mcp"], env=variables, cwd=home)
    rows: list[list[str | float]] = []
    async with Client(stdio_client(server)) as client:
        for tool in ("usage_read", "spend_read"):
            first, *rest = await _sdk_calls(client, tool, _CALLS // 4)
            rows.append([f"`{tool}`", first, median(rest), max(rest)])
    return rows


def _compare(bench: Bench, ports: dict[str, int], token: str) -> None:
    clients = {
        f"the SDK's client, {_MODERN}": lambda port: asyncio.run(_sdk_median(port, token, "auto")),
        f"the SDK's client, {_LEGACY}": lambda port: asyncio.run(_sdk_median(port, token, "legacy")),
        f"plain HTTP, {_MODERN}": lambda port: _plain_median(port, token, _MODERN),
        f"plain HTTP, {_LEGACY}": lambda port: _plain_median(port, token, _LEGACY),
    }
    rows = []
    for name, client in clients.items():
        times = bench.time({server: partial(client, port) for server, port in ports.items()})
        rows.append([name, *(f"{seconds * 1000:.2f} ms" for seconds in times.values())])
        bench.goal(f"Cached `usage_read` from {name}", "a bare SDK tool", times[_OURS] / times[_BARE], 2)
    bench.table(f"MCP over HTTP: the median of {_CALLS} calls in a row", ["Client", *ports], rows)


@contextmanager
def _listening(command: Sequence[str | Path], home: Path) -> Iterator[int]:
    with subprocess.Popen(command, cwd=home, env=environment(home), stdout=subprocess.PIPE, text=True) as server:
        try:
            yield urlsplit(server.stdout.readline()).port
        finally:
            server.terminate()


async def _sdk_median(port: int, token: str, mode: str) -> float:
    from mcp import Client  # half a second, which the other cases should not pay
    from mcp.client.streamable_http import streamable_http_client

    async with (
        httpx2.AsyncClient(headers={"Authorization": f"Bearer {token}"}, trust_env=False) as http,
        Client(streamable_http_client(f"http://127.0.0.1:{port}/mcp", http_client=http), mode=mode) as client,
    ):
        return median(await _sdk_calls(client, "usage_read", _CALLS))


async def _sdk_calls(client: "Client", tool: str, count: int) -> list[float]:
    seconds = []
    for _ in range(count):
        started = time.perf_counter()
        result = await client.call_tool(tool)
        seconds.append(time.perf_counter() - started)
        if result.is_error:
            raise ClickException(f"{tool} failed: {result.content}")
    return seconds


def _plain_median(port: int, token: str, protocol: str) -> float:
    return median(_plain_calls(port, token, protocol, _CALLS))


def _plain_calls(port: int, token: str, protocol: str, count: int) -> list[float]:
    params: dict[str, object] = {"name": "usage_read"}
    if protocol == _MODERN:
        prefix = "io.modelcontextprotocol"
        params["_meta"] = {f"{prefix}/protocolVersion": protocol, f"{prefix}/clientCapabilities": {}}
    headers = {
        "Authorization": f"Bearer {token}",
        "Accept": "application/json, text/event-stream",
        "Content-Type": "application/json",
        "MCP-Protocol-Version": protocol,
        "Mcp-Method": "tools/call",
        "Mcp-Name": "usage_read",
    }
    body, seconds = _request("tools/call", params), []
    with closing(HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        for _ in range(count):
            started = time.perf_counter()
            connection.request("POST", "/mcp", body, headers)
            reply = connection.getresponse().read()
            seconds.append(time.perf_counter() - started)
            if json.loads(reply).get("result", {}).get("isError") is not False:
                raise ClickException(f"usage_read failed: {reply.decode()}")
    return seconds


def _crowd(port: int, tokens: list[str]) -> float:
    started = time.perf_counter()
    with ThreadPoolExecutor(len(tokens)) as agents:
        list(agents.map(lambda token: _plain_calls(port, token, _MODERN, _CALLS_EACH), tokens))
    return time.perf_counter() - started


def _start(command: Sequence[str | Path], home: Path, token: str) -> float:
    hello = {"protocolVersion": _LEGACY, "capabilities": {}, "clientInfo": {"name": "benchmark", "version": "1"}}
    variables = environment(home) | {"AGENTCODE_TOKEN": token}
    started = time.perf_counter()
    with subprocess.Popen(command, cwd=home, env=variables, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        server.stdin.write(_request("initialize", hello) + b"\n")
        server.stdin.flush()
        reply = server.stdout.readline()
        seconds = time.perf_counter() - started
    if b'"result"' not in reply:
        raise ClickException(f"the handshake failed: {reply.decode()}")
    return seconds


def _request(method: str, params: object) -> bytes:
    return json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).encode()


CASES = {
    "mcp": mcp,
    "mcp-tools": partial(tools, recipe="mixed"),
    "mcp-tools-small-files": partial(tools, recipe="small-files"),
}
