import asyncio
import json
import re
import socket
import sys
from contextlib import AsyncExitStack
from urllib.parse import urlsplit

import httpx2
import pytest
from mcp import Client, MCPError
from starlette.applications import Starlette
from starlette.routing import Mount, Route

from agentcode_usage import Host, InputError, MemoryStore
from agentcode_usage.server import McpApp, server_for
from tests.server import workshop
from tests.server.fleet import ERAS, LIST_TOOLS, OUTAGE, bearer, call, http_client, mcp_url, names, over_http, until

pytestmark = pytest.mark.anyio


def calling(tool, **arguments):
    return {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": tool, "arguments": arguments}}


async def test_only_a_live_token_in_the_header_is_let_in(fleet, url, http):
    token = fleet.add(["notes"]).token
    for header in ("", "Bearer", "Bearer unknown", f"Basic {token}", token):
        reply = await http.post(f"{url}?token={token}", json=LIST_TOOLS, headers={"Authorization": header})
        assert (reply.status_code, reply.headers["WWW-Authenticate"]) == (401, "Bearer")
    assert (await http.post(url, json=LIST_TOOLS, headers={"Authorization": f"bearer {token}"})).status_code == 200


async def test_revoking_ends_an_open_client_and_its_children_for_good(fleet, url, http, connect):
    parent = fleet.add(["notes"])
    child = fleet.add(["notes"], under=parent)
    async with connect(child) as client:
        assert await call(client, "notes") == {"result": child.name}
        fleet.agents.revoke(parent.name)
        with pytest.raises(MCPError, match="live agent's token"):
            await call(client, "notes")
    successor = fleet.add(["notes"], name=parent.name)
    replies = [await http.post(url, json=LIST_TOOLS, headers=bearer(agent)) for agent in (parent, child, successor)]
    assert [reply.status_code for reply in replies] == [401, 401, 200]


@pytest.mark.parametrize(
    ("header", "value", "status"),
    [
        ("Origin", "http://127.0.0.1:PORT", 401),
        ("Origin", "http://localhost:PORT", 401),
        ("Origin", "http://localhost:1", 403),
        ("Origin", "http://localhost", 403),
        ("Origin", "https://localhost:PORT", 403),
        ("Origin", "http://localhost.example:PORT", 403),
        ("Origin", "null", 403),
        ("Host", "LOCALHOST:PORT", 401),
        ("Host", "rebound.example:PORT", 421),
        ("Host", "localhost:PORT.example", 421),
    ],
)
async def test_host_and_origin_are_checked_before_the_token(url, http, header, value, status):
    reply = await http.post(url, json=LIST_TOOLS, headers={header: value.replace("PORT", str(urlsplit(url).port))})
    assert reply.status_code == status


async def test_no_stream_can_be_held_open(fleet, url, http):
    assert (await http.get(url, headers=bearer(fleet.add(["notes"])))).status_code == 405


async def test_five_of_forty_calls_run_across_two_server_processes(fleet, url, tmp_path):
    agent, marks = fleet.add(["workshop"], max_uses=5), tmp_path / "marks"
    with fleet.launch("serve") as second:
        ways = [(address, era) for address in (url, mcp_url(second)) for era in ERAS] * 10
        async with AsyncExitStack() as stack:
            clients = [await stack.enter_async_context(over_http(address, agent, era)) for address, era in ways]
            answers = await asyncio.gather(*(call(client, "tally", file=str(marks)) for client in clients))
            assert await names(clients[0]) == set()
    assert sorted(answer.get("reason", "") for answer in answers) == [""] * 5 + ["grant_exhausted"] * 35
    assert marks.read_text() == "x" * 5


async def test_one_agent_cannot_open_requests_without_end(fleet):
    busy, other, waiting = fleet.add(["notes"]), fleet.add(["notes"]), []

    async def late_body():
        waiting.append(go := asyncio.Event())
        await go.wait()
        yield json.dumps(LIST_TOOLS).encode()

    async with http_client(transport=httpx2.ASGITransport(McpApp(fleet.host))) as http:

        async def status(agent, body=None):
            headers = bearer(agent) | {"Content-Type": "application/json"}
            return (
                await http.post("http://localhost/", content=body or json.dumps(LIST_TOOLS), headers=headers)
            ).status_code

        held = [asyncio.create_task(status(busy, late_body())) for _ in range(512)]
        await until(lambda: len(waiting) == 512)
        meanwhile = [await status(busy), await status(other)]
        waiting[0].set()
        [ended], _ = await asyncio.wait(held, return_when=asyncio.FIRST_COMPLETED)
        assert (meanwhile, ended.result(), await status(busy)) == ([429, 200], 200, 200)
        for request in held:
            request.cancel()
        await asyncio.wait(held)


async def test_a_host_mounts_the_app_where_it_likes_under_its_own_name(fleet, era):
    app, agent = McpApp(fleet.host, allowed_hosts=["Agents.example"]), fleet.add(["notes"])
    site = httpx2.ASGITransport(Starlette(routes=[Route("/exact", app), Mount("/deep/down", app)]))
    for path in ("/exact", "/deep/down/mcp"):
        async with over_http(f"https://agents.example{path}", agent, era, transport=site) as client:
            assert await names(client) == {"notes"}
    async with http_client(transport=site, headers=bearer(agent)) as http:
        assert (await http.post("http://localhost/exact", json=LIST_TOOLS)).status_code == 421


@pytest.mark.parametrize("hosts", ["localhost", [], ["http://localhost"], ["localhost:80"], ["*"]])
def test_allowed_hosts_that_could_never_match_are_refused(fleet, hosts):
    with pytest.raises(InputError, match="allowed"):
        McpApp(fleet.host, allowed_hosts=hosts)


async def test_a_store_that_cannot_be_read_is_a_fixed_sentence(home, era):
    store = MemoryStore()
    with Host(home=home, plugins={"workshop": workshop}, entry_points=False, access_store=store) as host:
        agent = host.access.agents.add("worker", harness="claude", domains=["notes"])
        async with Client(server_for(host, agent.caller), mode=era) as client:
            store.grants_of = lambda _: workshop.fail("error")
            assert (await call(client, "notes"))["message"] == OUTAGE
            with pytest.raises(MCPError, match=f"^{OUTAGE}$"):
                await client.list_tools()
        async with http_client(transport=httpx2.ASGITransport(McpApp(host))) as http:
            reply = await http.post("http://localhost/", json=LIST_TOOLS, headers=bearer(agent))
    assert (reply.status_code, reply.json()["error"]["message"]) == (503, OUTAGE)


@pytest.mark.skipif(sys.platform == "win32", reason="no SIGTERM")
async def test_serve_prints_the_link_logs_no_secret_and_stops_though_a_tool_hangs(fleet, http, tmp_path_factory):
    folder, agent = tmp_path_factory.mktemp("blocked"), fleet.add(["workshop"])
    with fleet.launch("serve") as server:
        link = server.stdout.readline()
        address, key = re.fullmatch(r"(http://127\.0\.0\.1:\d+)/\?key=([\w-]{43})\n", link).groups()
        assert (await http.get(link.strip(), headers={"Host": "rebound.example"})).status_code == 421

        def post(request):
            return http.post(f"{address}/mcp?token={agent.token}", json=request, headers=bearer(agent))

        await post(calling("fail", how="error"))
        await post({"jsonrpc": "2.0", "id": 1, "method": agent.token, "params": agent.token})
        hanging = asyncio.create_task(post(calling("block", folder=str(folder))))
        await until(lambda: any(folder.iterdir()))
        server.terminate()
        said = "".join(server.communicate(timeout=20))
        await asyncio.gather(hanging, return_exceptions=True)
    assert server.returncode == 0
    assert "OSError" in said
    assert not re.search(f"SECRET|Traceback|{key}|{agent.token}", said)


@pytest.mark.parametrize("token", ["", "acu_any"])
def test_serve_is_the_owners(run, token):
    refused = run("serve", status=2, env={"AGENTCODE_TOKEN": token})
    assert (refused.stdout, "AGENTCODE_TOKEN" in refused.stderr) == ("", True)


def test_a_port_in_use_is_named(run):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        refused = run("serve", "--port", port, status=1)
    assert (refused.stdout, f"cannot listen on port {port}" in refused.stderr) == ("", True)
