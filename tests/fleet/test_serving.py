"""The pages and MCP, on a server and while it is away."""

from contextlib import closing

from starlette.testclient import TestClient

from agentcode_usage import Session
from agentcode_usage.plugins import spend_domain
from agentcode_usage.server import McpApp
from agentcode_usage.web import PagesApp
from benchmarks.postgres import PASSWORD
from tests.history.logs import NOON, plugin, request

OWN = "http://localhost:8000"
PAGES = (
    "/",
    "/report?by=machine",
    "/report.csv?by=machine",
    "/session?harness=acme&id=here",
    "/agents",
    "/settings",
    "/sessions",
    "/version",
)


def test_pages_cover_the_fleet_and_in_an_outage_an_agent_gets_only_the_fixed_sentence(machine, server, caplog):
    def shown(path):
        response = pages.get(path)
        assert response.status_code == 200, path
        assert PASSWORD not in response.text
        return response.text

    def call():
        message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "spend_read"}}
        return mcp.post("/", json=message, headers={"Authorization": f"Bearer {agent.token}"}).json()

    machine("far-away", Session("there", [request("1")])).history.scan()
    plugins = {"acme": plugin(lambda: [Session("here", [request("2")])]), "spend": spend_domain}
    host = machine("a", plugins=plugins, clock=lambda: NOON)
    agent = host.access.agents.add("worker", harness="acme", domains=["spend"])
    mcp = TestClient(McpApp(host), base_url=OWN, headers={"Accept": "application/json, text/event-stream"})
    with closing(PagesApp(host, key=None)) as app:
        pages = TestClient(app, base_url=OWN, headers={"Prefer": "wait"})
        assert not any("store:" in shown(path) for path in PAGES)
        assert "far-away" in shown("/report?by=machine")
        assert "id=there" in shown("/sessions")
        assert pages.get("/report.json?machine=far-away").json()["totals"]["requests"] == 1
        assert call()["result"]["structuredContent"]["agents"][0]["name"] == "worker"
        server.stop()
        away = {path: shown(path) for path in PAGES}
    assert all("local only" in away[path] for path in PAGES[:2])
    assert all("the server is away" in away[path] for path in ("/agents", "/session?harness=acme&id=here"))
    assert call()["error"]["message"] == "Access could not be checked, so nothing ran. Try again later."
    assert PASSWORD not in caplog.text
