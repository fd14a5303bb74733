"""The Agents page says what `guard` says, and its owner can clear what blocks an agent."""

import html
import re
from contextlib import ExitStack, closing
from unittest.mock import patch

import pytest
from click.testing import CliRunner

from agentcode_usage import RefusedError, Session
from agentcode_usage.access.refusals import REASONS
from agentcode_usage.cli import cli
from agentcode_usage.web import PagesApp
from tests.budgets.team import Team
from tests.history.logs import request
from tests.web.conftest import OWN, Client

NEVER_FOR_A_TURN = {"invalid_arguments", "depth_exceeded", "audit_unavailable"}  # a verdict records nothing
ENDED = {"no_matching_grant", "delegation_chain_invalid"}
IN_THE_STORE = {"usage_store_unavailable", "delegation_chain_unverified"}
ON_THE_PAGE = {
    "budget_spent": " Change it here",
    "spending_unlinked": " Link a session here",
    "spending_unknown": " Accept it here",
}


@pytest.fixture
def team(home):
    team = Team()
    with team.host, closing(PagesApp(team.host, key=None)) as app, ExitStack() as team.stack:
        team.client = Client(app, base_url=OWN, headers={"Prefer": "wait", "Origin": OWN})
        yield team


def row_of(team, agent):
    row = re.search(rf'<tbody id="agent-{agent.caller.id}".*?</tbody>', team.client.get("/agents").text, re.DOTALL)[0]
    return " ".join(html.unescape(re.sub("<[^>]*>", "", re.sub("</?code>", "`", row.replace("</span>", " ")))).split())


def guard(team, agent):
    """On the very host of the pages, since a policy or a failing store is that host's alone."""
    with patch("agentcode_usage.Host", lambda: team.host), patch.object(team.host, "close"):
        return CliRunner().invoke(cli, ["guard", "--agent", agent.reference])


def refuse(team, reason):
    """An agent whose next turn is refused for that reason."""
    gate = team.host.access.gate
    team.add("lead", in_process=True)
    linked = {} if reason == "spending_unlinked" else {"session": "mine"}
    agent = team.add("worker", parent="lead", budget_usd=2, max_uses=1, **linked)
    match reason:
        case "budget_spent":
            team.spend("mine", 3)
        case "budget_reserved":
            team.agents.set("worker", max_uses=None)
            team.stack.enter_context(gate.enter(agent.caller, "turn", reserve_usd=2))
        case "grant_exhausted":
            assert team.turn(agent) is None
        case "spending_unpriced":
            team.log(Session("mine", [request("r", team.now, model="mystery")]))
        case "spending_unknown":
            team.logs["acme"].append("not a session")
        case "spending_disputed":
            team.add("capped", directory="/c", budget_usd=10)
            team.agents.acting_as(agent.token).claim("worker", "theirs")
            team.spend("theirs", 1, "/c")
        case "host_policy_denied":
            gate.policy = lambda _call: False
        case _ if reason in ENDED:
            team.agents.revoke("worker" if reason == "no_matching_grant" else "lead")
        case _ if reason in IN_THE_STORE:
            team.stack.enter_context(patch.object(gate, "check", side_effect=RefusedError(reason)))
    return agent


@pytest.mark.parametrize("reason", sorted(REASONS.keys() - NEVER_FOR_A_TURN))
def test_the_page_agrees_with_guard(team, reason):
    agent = refuse(team, reason)
    row, printed = row_of(team, agent), guard(team, agent)
    assert (team.host.verdict(agent).reason, printed.exit_code in (1, 3)) == (reason, True)
    if reason in ENDED:
        assert "worker Revoked" in row
    else:
        assert "worker Blocked" in row
        assert row.endswith(printed.output.partition(". ")[2].strip() + ON_THE_PAGE.get(reason, ""))
        assert "worker" in [each["name"] for each in team.client.get("/agents.json?show=blocked").json()["agents"]]


def test_the_owner_clears_each_block_from_the_page(team):
    def change(address, **form):
        return re.search('id="outcome"[^>]*>([^<]*)', team.client.post(address, data=form).text)[1]

    agent = team.add("worker", budget_usd=2, launched=True)
    team.spend("0123456789abcdef", 3)
    id = agent.caller.id
    assert "session 0123456789abcdef to worker" in change(f"/agents?link={id}", session="01234")
    assert "Running Blocked" in row_of(team, agent)
    assert "$1.00 over" in row_of(team, agent)
    assert "Cost $3.00" in team.client.words(f"/?days=all&agent=worker%23{id}")
    assert change(f"/agents?budget={id}", usd="5") == "worker now has a budget of $5.00."
    with team.host.access.gate.enter(agent.caller, "turn", reserve_usd="0.5"):
        assert "$2.00 left $0.50 reserved" in row_of(team, agent)

    team.logs["acme"].append("not a session")
    assert "Blocked" in row_of(team, agent)
    assert change(f"/agents?accept={team.host.history.gaps()[0].id}").startswith("Accepted")
    assert ("Blocked" in row_of(team, agent), guard(team, agent).exit_code) == (False, 0)


@pytest.mark.parametrize(
    "change", ["budget={}&usd=lots", "budget={}&usd=-1", "budget={}&usd=nan", "budget={}", "link={}"]
)
def test_a_wrong_change_is_refused(team, change):
    agent = team.add("worker", budget_usd=2)
    assert team.client.post(f"/agents.json?{change.format(agent.caller.id)}").status_code == 400
    assert (team.agents.get("worker").budget_usd, team.agents.get("worker").links) == (2, ())


def test_a_mistyped_link_is_refused_and_a_moved_session_names_its_former_agent(team):
    def link(query):
        return team.client.post(f"/agents?link={worker.caller.id}&{query}")

    first = team.add("first", session="abc-1").reference[:14]
    worker = team.add("worker", harness="other", budget_usd=9)
    team.spend("abc-1", 1)
    team.spend("abc-2", 2)
    team.spend("helper-1", 1, parent="abc-2")
    team.spend("helper-2", 1, parent="abc-2")
    for mistake in ("session=abc", "session=abd-1", "session=abc-1&harness=other", "session=helper"):
        assert link(mistake).status_code == 400
    assert "Blocked" in row_of(team, worker)

    assert f"acme session abc-1 to worker. Until now the session counted for {first}." in link("session=ABC-1").text
    assert "acme session helper-2 to worker.<" in link("session=helper-2").text
    assert "other session abc to worker.<" in link("session=abc&begun=no").text
    assert team.costs()["worker"] == 2


def test_an_old_refusal_is_found_by_paging_and_namesakes_stay_apart(team):
    old = team.add("worker", max_uses=1)
    assert [team.turn(old), team.turn(old)] == [None, "grant_exhausted"]
    team.agents.revoke("worker")
    new = team.add("worker")
    for _ in range(10):
        team.turn(new)

    def events(**query):
        return [each["event"] for each in team.client.get("/agents.json", params=query).json()["events"]]

    assert ("refused" in events(), "refused" in events(page=2)) == (False, True)
    assert (events(agent=old.reference, event="refused"), events(agent=new.reference, event="refused")) == (
        ["refused"],
        [],
    )
    assert f"?agent=worker%23{old.caller.id}#audit" in team.client.get("/agents").text


@pytest.mark.parametrize(("key", "word"), [("log_folder", "Unknown"), ("branch", "Unknown"), ("skill", "None")])
def test_the_page_and_the_command_call_a_missing_value_the_same(team, key, word):
    team.spend("s", 1)
    assert f"({word.lower()})" in team.command(f"report --by {key}")
    assert f'<span class="muted">{word}</span>' in team.client.get(f"/report?by={key}&days=all").text
