import asyncio
import json
import threading
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import pytest
from acme_usage import advice, cloud, limits, logs

from agentcode_usage import Host
from agentcode_usage.testing import check_domains, check_quota, check_usage, isolated_host, mcp_client

SAMPLE = Path(__file__).with_name("sample")
KEY = {"ACME_API_KEY": "made-up"}
LIMITS = {"plan": "Team", "limits": {"day": {"used": 30, "allowed": 120, "resets_at": "2027-01-01T12:00:00Z"}}}


def run(id, usd):
    call = {"id": f"{id}-1", "time": "2026-12-01T09:00:00Z", "model": "acme-1", "input": 9, "output": 3, "usd": usd}
    return {"id": id, "name": "Nightly triage", "calls": [call]}


class Acme(BaseHTTPRequestHandler):
    def do_GET(self):
        query = dict(parse_qsl(urlsplit(self.path).query))
        self.server.queries.append(query)
        page = {"runs": [run("r-2", 0.5)]} if "after" in query else {"runs": [run("r-1", 0.25)], "next": "r-1"}
        self.send_response(self.server.status)
        self.end_headers()
        self.wfile.write(json.dumps(LIMITS if self.path == "/limits" else page).encode())


@pytest.fixture
def api():
    with HTTPServer(("127.0.0.1", 0), Acme) as server:
        url = f"http://127.0.0.1:{server.server_port}"
        server.status, server.queries = 200, []
        server.config = f'plugins.acme_cloud.url = "{url}"\nquota.acme.base_url = "{url}"'
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_a_fork_does_not_count_the_answer_that_it_copied():
    report = check_usage({"acme": logs}, sample=SAMPLE)
    assert {row.session: (row.requests, row.input, row.cache_read) for row in report.rows} == {
        "s-1": (2, 1500, 1200),
        "s-2": (1, 1400, 0),
    }


def test_its_own_label_can_be_grouped_and_filtered_by():
    with isolated_host({"acme": logs}, sample=SAMPLE) as host:
        assert {row.ticket: row.output for row in host.report("ticket").rows} == {"SHOP-7": 40, "SHOP-9": 300, None: 80}
        assert host.report(where={"ticket": "SHOP-9"}).totals.output == 300


def test_every_page_of_the_api_is_read(api):
    assert check_usage({"acme_cloud": cloud}, env=KEY, config=api.config).totals.cost_usd == Decimal("0.75")


def test_the_api_is_asked_only_for_what_is_new_and_an_outage_loses_nothing(api):
    with isolated_host({"acme_cloud": cloud}, env=KEY, config=api.config) as host:
        host.report()
        api.status = 503
        report = host.report()
    assert ["active_since" in query for query in api.queries] == [False, False, True]
    assert (report.totals.requests, report.totals.partial) == (2, True)
    assert "Acme answered 503" in str(report.gaps[0])


def test_a_quarter_of_the_day_is_used():
    reading = check_quota({"acme_quota": limits}, env=KEY, reply=LIMITS)
    assert [(window.percent, window.seconds) for window in reading.windows] == [(25, 86400)]


def test_advice_names_the_provider_with_room(api):
    plugins = {"acme_advice": advice, "acme_quota": limits}
    results = check_domains(plugins, calls={"advice_provider": {}}, env=KEY, config=api.config)
    assert results["advice_provider"] == {"provider": "acme", "remaining_percent": 75}


def test_an_agent_is_told_when_no_provider_has_room():
    async def ask(host):
        async with mcp_client(host, host.access.agents.add("lead", harness="acme", domains=["advice"])) as client:
            return await client.call_tool("advice_provider")

    with isolated_host({"acme_advice": advice, "acme_quota": limits}) as host:
        result = asyncio.run(ask(host))
    assert result.is_error
    assert "No provider" in result.content[0].text


def test_installing_the_package_is_all_it_takes(tmp_path):
    with Host(home=tmp_path, env={"ACME_HOME": str(SAMPLE / ".acme")}) as host:
        ours = {plugin.name: plugin.error for plugin in host.plugins.describe() if plugin.package == "acme-usage"}
        assert ours == dict.fromkeys(["acme", "acme_advice", "acme_cloud", "acme_quota"])
        assert host.report(harness="acme").totals.requests == 3
