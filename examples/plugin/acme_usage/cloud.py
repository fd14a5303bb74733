"""What Acme's hosted agents spent, from its API. The host sets the deadline, and keeps old rows if this fails."""

from collections.abc import AsyncIterator, Mapping
from datetime import datetime

from msgspec import Struct

from agentcode_usage import AgentcodeError, Count, Environment, Instant, Request, Session, decode_json, hookimpl


class Call(Struct):
    id: str
    time: Instant
    model: str
    input: Count
    output: Count
    usd: float | None = None


class Run(Struct):
    id: str
    name: str
    calls: list[Call]


class Page(Struct):
    runs: list[Run]
    next: str | None = None


@hookimpl
async def usage(
    environment: Environment, settings: Mapping[str, str], since: datetime | None
) -> AsyncIterator[Session]:
    if not (key := environment.variables.get("ACME_API_KEY")):
        return
    import httpx2  # here, since every report imports this module

    url = f"{settings.get('url', 'https://api.acme.example')}/runs"
    query = {"active_since": since.isoformat()} if since else {}
    async with httpx2.AsyncClient(headers={"Authorization": f"Bearer {key}"}) as client:
        while True:
            reply = await client.get(url, params=query)
            if not reply.is_success:
                raise AgentcodeError(f"Acme answered {reply.status_code}")
            page = decode_json(reply.content, Page)
            for run in page.runs:
                requests = [Request(c.id, c.time, c.model, c.input, c.output, cost_usd=c.usd) for c in run.calls]
                yield Session(run.id, requests, title=run.name)
            if not page.next:
                return
            query["after"] = page.next
