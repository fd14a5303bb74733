"""A worker that resumes a session which is linked to another agent."""

import pytest

from agentcode_usage import InputError


@pytest.mark.parametrize("session", ["old", "old@copy"])
def test_a_claim_that_would_escape_a_budget_is_refused_until_the_session_is_moved(team, session):
    earlier = team.add("earlier", session="old")
    team.agents.revoke("earlier")
    worker = team.add("worker", budget_usd=1, launched=True)
    with pytest.raises(InputError, match=f"{earlier.reference} by giving `--session {session}`"):
        team.agents.claim("worker", session)
    assert [event.agent for event in team.host.access.trail.events(event="refused")] == ["worker"]
    team.command(f"agent link worker --session {session}")
    team.agents.claim("worker", session)
    team.spend(session, 2)
    assert team.turn(worker) == "budget_spent"


def test_it_is_allowed_where_the_same_budgets_pay(team):
    lead = team.add("lead", budget_usd=1, session="shared")
    child = team.add("child", parent="lead", launched=True)
    team.add("capped", parent="lead", budget_usd="0.5", launched=True)
    as_lead = team.agents.acting_as(lead.token)
    with pytest.raises(InputError, match="ask the owner"):
        as_lead.claim("capped", "shared")
    as_lead.claim("child", "shared")
    team.spend("shared", 2)
    assert team.turn(child) == "budget_spent"
