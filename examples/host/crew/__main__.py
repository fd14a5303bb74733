"""A rehearsal of one job, and then Crew's site, with the pages under `/usage`."""

import asyncio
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
from crew.rehearsal import rehearse
from crew.team import Team


def build_site(pages: PagesApp) -> Starlette:
    return Starlette(routes=[Route("/", PlainTextResponse("Crew is at work.")), Mount("/usage", pages)])


async def do_job(team: Team, directory: Path) -> None:
    """The lead plans. Then two workers in this process and one program work at once, all on the lead's dollar."""
    lead = team.hire("lead", ["notes"], budget_usd=1)
    await team.ask(lead, "Plan the release.")
    await asyncio.gather(
        team.ask(team.hire("reviewer", ["notes"], boss=lead), "Review the changes."),
        team.ask(team.hire("writer", ["notes"], boss=lead), "Write the release notes."),
        team.delegate(lead, "Fix the tests.", directory),
    )


def main() -> None:
    with TemporaryDirectory() as home, socket.create_server(("127.0.0.1", 0)) as listener:
        team, key = rehearse(Path(home)), secrets.token_urlsafe(32)
        asyncio.run(do_job(team, Path(home)))
        for account in team.host.spending():
            print(f"{account.agent.name} spent ${account.own.cost_usd:.2f}")
        print(f"http://127.0.0.1:{listener.getsockname()[1]}/usage/agents?key={key}", flush=True)
        with team.host, closing(PagesApp(team.host, key=key)) as pages, suppress(KeyboardInterrupt):
            uvicorn.Server(uvicorn.Config(build_site(pages), log_level="warning")).run([listener])


if __name__ == "__main__":
    main()
