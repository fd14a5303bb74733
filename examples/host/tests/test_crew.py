import asyncio
import json
import secrets
from contextlib import closing

import pytest
from crew.__main__ import build_site
from crew.server import build_server
from crew.team import Team
from mcp import Client
from starlette.testclient import TestClient

from agentcode_usage import RefusedError
from agentcode_usage.web import PagesApp


@pytest.fixture
def team(tmp_path):
    team = Team(tmp_path)
    with team.host:
        yield team


def call(team, worker, tool, **arguments):
    """The tools that a worker is offered, and the answer to one call."""

    async def talk():
        async with Client(build_server(team, team.workers[worker])) as client:
            listed = await client.list_tools()
            result = await client.call_tool(tool, arguments)
        return [tool.name for tool in listed.tools], json.loads(result.content[0].text)

    return asyncio.run(talk())


def test_a_worker_gets_no_skill_that_its_boss_lacks(team):
    team.hire("lead", ["notes"])
    _, hired = call(team, "lead", "hire", name="tester", skills=["notes", "usage"])
    assert hired == {"granted": ["notes"], "dropped": [{"domain": "usage", "reason": "not_held_by_parent"}]}
    assert call(team, "tester", "note", text="Green.") == (["hire", "note"], {"result": ["Green."]})
    assert call(team, "tester", "usage_read")[1]["reason"] == "no_matching_grant"


def test_turns_and_tools_share_the_bosss_limit(team):
    tester = team.hire("tester", ["notes"], boss=team.hire("lead", ["notes"], max_uses=2), max_uses=100)
    team.take_turn(tester, "Run the tests.")
    call(team, "tester", "note", text="Green.")
    with pytest.raises(RefusedError) as refusal:
        team.take_turn(tester, "Again.")
    assert (refusal.value.reason, tester.transcript) == ("grant_exhausted", ["Run the tests."])


def test_the_owner_sees_crews_workers_and_skills_on_the_pages(team):
    team.hire("night-shift", ["notes"])
    key = secrets.token_urlsafe()
    with closing(PagesApp(team.host, key=key)) as pages:
        browser = TestClient(build_site(pages), base_url="http://127.0.0.1")
        assert browser.get("/").text == "Crew is at work."
        assert "night-shift" not in browser.get("/usage/agents").text
        assert "night-shift" in browser.get(f"/usage/agents?key={key}").text
        assert "Notes" in browser.get("/usage/settings").text
