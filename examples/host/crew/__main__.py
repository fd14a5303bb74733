"""Crew's site, with the pages under `/usage`."""

import secrets
import socket
from contextlib import closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import uvicorn
from starlette.applications import Starlette
from starlette.responses import PlainTextResponse
from starlette.routing import Mount, Route

from agentcode_usage.web import PagesApp
from crew.team import Team


def build_site(pages: PagesApp) -> Starlette:
    return Starlette(routes=[Route("/", PlainTextResponse("Crew is at work.")), Mount("/usage", pages)])


def main() -> None:
    with TemporaryDirectory() as home, socket.create_server(("127.0.0.1", 0)) as listener:
        team, key = Team(Path(home)), secrets.token_urlsafe(32)
        lead = team.hire("lead", ["notes"], max_uses=20)
        team.take_turn(team.hire("tester", ["notes", "usage"], boss=lead), "Run the tests.")
        print(f"http://127.0.0.1:{listener.getsockname()[1]}/usage/agents?key={key}", flush=True)
        with team.host, closing(PagesApp(team.host, key=key)) as pages, suppress(KeyboardInterrupt):
            uvicorn.Server(uvicorn.Config(build_site(pages), log_level="warning")).run([listener])


if __name__ == "__main__":
    main()
