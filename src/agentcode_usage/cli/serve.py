"""`serve`: MCP over HTTP for all agents and the pages for the owner, on this machine only."""

from __future__ import annotations

import secrets
import signal
import socket
from contextlib import closing, suppress
from typing import TYPE_CHECKING

import click

from agentcode_usage import AgentcodeError, ConfigError
from agentcode_usage.base.errors import describe
from agentcode_usage.cli.common import is_demo, pass_host, require_owner

if TYPE_CHECKING:
    from starlette.types import ASGIApp, Receive, Scope, Send

    from agentcode_usage import Host

_BACKLOG = 2048
_IDLE_SECONDS = 120  # longer than clients keep a connection, so that none is closed just as they send on it
_SHUTDOWN_SECONDS = 2


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="The port on 127.0.0.1.  [default: a free one]")
@pass_host
def serve(host: Host, port: int) -> None:
    """Serve MCP to agents and the pages to you, on loopback."""
    require_owner(host)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with _listen(port) as listener, suppress(KeyboardInterrupt):
        key = secrets.token_urlsafe(32)
        # A client that connects during the imports below waits in the socket's queue.
        click.echo(f"http://127.0.0.1:{listener.getsockname()[1]}/?key={key}")
        from agentcode_usage.web import PagesApp

        with closing(PagesApp(host, key=key, is_sample=is_demo())) as pages:
            _run(host, pages, listener)


def _listen(port: int) -> socket.socket:
    try:
        listener = socket.create_server(("127.0.0.1", port), backlog=_BACKLOG)
    except OSError as error:
        raise AgentcodeError(f"cannot listen on port {port}: {describe(error)}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # asyncio sets it only on its own sockets
    return listener


def _run(host: Host, pages: ASGIApp, listener: socket.socket) -> None:
    import uvicorn

    from agentcode_usage.cli.server_logs import keep_text_out_of_logs
    from agentcode_usage.server import McpApp

    for_agents = McpApp(host)

    async def site(scope: Scope, receive: Receive, send: Send) -> None:
        is_for_agents = scope["path"] in ("/mcp", "/mcp/")
        if is_for_agents:  # the pages reload by themselves, and show a mistake to the owner
            with suppress(ConfigError):
                host.reload()
        await (for_agents if is_for_agents else pages)(scope, receive, send)

    keep_text_out_of_logs()
    config = uvicorn.Config(
        site,
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,  # a URL holds the owner's key
        proxy_headers=False,
        server_header=False,
        backlog=_BACKLOG,
        timeout_keep_alive=_IDLE_SECONDS,
        timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
    )
    uvicorn.Server(config).run([listener])
