"""A plugin for the servers under test: a domain of each kind, tools that misbehave, and two providers."""

import asyncio
import atexit
import logging
import os
import sys
import threading
import time
import warnings
from pathlib import Path

from mcp import MCPError

from agentcode_usage import Domain, QuotaProvider, QuotaSource, Reading, Tool, ToolContext, Window, hookimpl

SECRET = "/srv/SECRET/auth.json sk-SECRET https://SECRET.example SECRET@example.com"


def simple(id, **traits):
    """A domain whose one tool has its name, and tells who called."""

    def tool(context: ToolContext) -> str:
        return context.agent.name

    return Domain(id=id, title=id, instructions=f"Use {id}.", tools=[Tool(tool, name=id)], **traits)


def tally(file: str) -> None:
    with open(file, "a") as marks:
        marks.write("x")


def block(folder: str) -> str:
    Path(folder, f"entered-{threading.get_ident()}").touch()
    while not Path(folder, "go").exists():
        time.sleep(0.02)
    return "done"


async def block_the_loop(folder: str) -> str:
    return block(folder)


async def wait(folder: str) -> None:
    Path(folder, "entered").touch()
    await asyncio.sleep(600)


def fail(how: str) -> str:
    if how == "surrogate":
        return f"\ud800 {SECRET}"
    if how == "type":
        return {"not": SECRET}
    errors = {"error": OSError, "exit": SystemExit, "interrupt": KeyboardInterrupt, "cancel": asyncio.CancelledError}
    raise MCPError(-32000, SECRET) if how == "mcp" else errors[how](SECRET)


async def fail_async(how: str) -> str:
    return fail(how)


async def fail_in_a_task(how: str) -> str:
    return await asyncio.create_task(fail_async(how))


def chatter() -> str:
    print("printed", flush=True)
    os.write(1, b"written\n")
    atexit.register(print, "at exit")
    warnings.warn(SECRET, stacklevel=1)
    logging.getLogger("mcp.server").error(SECRET, exc_info=ValueError(SECRET))
    thread = threading.Thread(target=fail, args=["error"])
    thread.start()
    thread.join()
    time.sleep(0.1)  # the client has closed its end by now
    return sys.stdin.read()


@hookimpl
def mcp_domains():
    if os.environ.get("WORKSHOP_IS_NOISY"):
        print("while loading", flush=True)
    yield simple("notes", parent_held_only=False)
    yield simple("vault")
    yield simple("admin", needs_confirmation=True)
    yield simple("flows", parent_held_only=False, harnesses=["codex"])
    tools = [tally, block, block_the_loop, wait, fail, fail_async, fail_in_a_task, chatter]
    yield Domain(id="workshop", title="Workshop", tools=tools)


@hookimpl
def quota(environment):
    def roomy(_probe):
        tally(environment.home / "fetches")
        return Reading([Window(25, 5 * 3600), Window(100, 3600, scope="model-family", name=SECRET)], plan=SECRET)

    def broken(_probe):
        raise OSError(f"The login has expired. {SECRET}")

    for name, read in {"roomy": roomy, "broken": broken}.items():
        yield QuotaProvider(name=name, label=name, sources=[QuotaSource("A mock", read)], login=lambda: "login")
