import asyncio
import json
import secrets
from contextlib import closing
from decimal import Decimal

import pytest
from crew.__main__ import build_site, do_job
from crew.providers import NoRoomError, roomiest
from crew.rehearsal import rehearse
from crew.server import build_server
from mcp import Client
from starlette.testclient import TestClient

from agentcode_usage import RefusedError
from agentcode_usage.web import PagesApp


@pytest.fixture
def team(tmp_path):
    team = rehearse(tmp_path)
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
    tester = team.hire("tester", ["notes"], boss=team.hire("lead", ["notes"], max_uses=4), max_uses=100)
    assert asyncio.run(team.ask(tester, "Run the tests.")) == "Done."  # two requests and a tool
    assert call(team, "tester", "note", text="Green.")[1] == {"result": ["Begun.", "Green."]}
    with pytest.raises(RefusedError) as refusal:
        asyncio.run(team.ask(tester, "Again."))
    assert (refusal.value.reason, team.host.report().totals.requests) == ("grant_exhausted", 2)


def test_workers_in_this_process_and_programs_spend_one_budget(team, tmp_path):
    asyncio.run(do_job(team, tmp_path))
    accounts = team.host.spending()
    spent = sorted((account.agent.harness, account.own.cost_usd) for account in accounts)
    assert spent == [("claude", Decimal("0.3")), *[("crew", Decimal("0.09"))] * 3]
    assert team.host.verdict("lead").remaining_usd == Decimal("0.43")


def test_what_a_program_spent_stops_every_kind_of_worker(team, tmp_path):
    lead = team.hire("lead", ["notes"], budget_usd=0.25)
    reviewer = team.hire("reviewer", ["notes"], boss=lead)
    assert asyncio.run(team.delegate(lead, "Fix the tests.", tmp_path)).spending.own.requests == 1
    for work in (team.ask(reviewer, "Review it."), team.delegate(lead, "Again.", tmp_path)):
        with pytest.raises(RefusedError) as refusal:
            asyncio.run(work)
        assert refusal.value.reason == "budget_spent"
    assert team.host.report().totals.requests == 1


@pytest.mark.parametrize(("claude", "codex", "chosen"), [(40, 100, "claude"), (40, 10, "codex")])
def test_the_provider_with_the_most_room_is_chosen(tmp_path, claude, codex, chosen):
    with rehearse(tmp_path, claude_used=claude, codex_used=codex).host as host:
        assert asyncio.run(roomiest(host)) == chosen


def test_no_provider_is_chosen_when_all_are_full(tmp_path):
    with rehearse(tmp_path, claude_used=100).host as host, pytest.raises(NoRoomError):
        asyncio.run(roomiest(host))


def test_the_owner_sees_crews_workers_and_skills_on_the_pages(team):
    team.hire("night-shift", ["notes"])
    key = secrets.token_urlsafe()
    with closing(PagesApp(team.host, key=key)) as pages:
        browser = TestClient(build_site(pages), base_url="http://127.0.0.1")
        assert browser.get("/").text == "Crew is at work."
        assert "night-shift" not in browser.get("/usage/agents").text
        assert "night-shift" in browser.get(f"/usage/agents?key={key}").text
        assert "Notes" in browser.get("/usage/settings").text
