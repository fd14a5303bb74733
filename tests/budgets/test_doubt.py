"""What refuses a turn under a budget and what does not. Each refusal is cleared by the command that it names."""

import json
from datetime import timedelta
from decimal import Decimal

import pytest

from agentcode_usage import Host, RefusedError, Session
from tests.history.logs import NOON, claude_answer, claude_prompt, plugin, request


def unlinked_child_beside_a_session(team):
    team.add("child", parent="lead")
    team.spend("whose", 1)


def ended_unlinked_child_whose_name_is_used_again(team):
    unlinked_child_beside_a_session(team)
    team.agents.revoke("child")
    team.add("child", parent="lead", directory="/child")


def outsider_in_the_same_directory(team, harness="acme"):
    team.add("outsider", directory="/lead")
    team.spend("either's", 1, "/lead", harness=harness)


def another_agents_reservation(team):
    turn = team.host.access.gate.enter(team.add("child", parent="lead", in_process=True).caller, "turn", reserve_usd=5)
    team.open_turn = turn.__enter__()


def used_up(team):
    team.agents.set("lead", max_uses=1)
    with team.host.access.gate.enter(team.agents.get("lead").caller, "turn"):
        pass


CAUSES = [
    (lambda team: team.spend("s", 7, "/lead"), "budget_spent", "$2.00 over"),
    (another_agents_reservation, "budget_reserved", "reserved $5.00"),
    (used_up, "grant_exhausted", "lead has made its 1 use"),
    (unlinked_child_beside_a_session, "spending_unlinked", "session whose"),
    (ended_unlinked_child_whose_name_is_used_again, "spending_unlinked", "child is linked to nothing"),
    (outsider_in_the_same_directory, "spending_disputed", "counts for outsider"),
    (lambda team: outsider_in_the_same_directory(team, "other"), "spending_disputed", "other session either's"),
    (lambda team: team.spend("s", None, "/lead"), "spending_unpriced", "lead used made-up"),
    (lambda team: team.spend("s", 1, "/lead", gaps=["a block is lost"]), "spending_unknown", "a block is lost"),
    (lambda team: team.spend("s", 1, None, gaps=["its head is lost"]), "spending_unknown", "its head is lost"),
    (lambda team: team.sessions.append("no session"), "spending_unknown", "acme"),
    (lambda team: team.host.plugins.switch("acme", False), "spending_unknown", "acme, whose plugin is switched off"),
    (lambda team: team.add("child", "nameless", parent="lead", session="s"), "spending_unknown", "logs of nameless"),
]


@pytest.mark.parametrize(("cause", "reason", "named"), CAUSES)
def test_a_refusal_names_its_cause_and_the_command_that_clears_it(team, cause, reason, named):
    lead = team.add("lead", directory="/lead", budget_usd=5)
    assert team.turn(lead) is None
    cause(team)
    assert team.turn(lead) == reason
    verdict = team.host.verdict("lead")
    assert named in verdict.advice
    assert f"`{verdict.command}`" in verdict.advice
    status = 3 if reason.startswith("spending_") else 1
    assert verdict.advice in team.command("guard --agent lead", status)
    assert verdict.advice not in team.command("guard --agent lead", status, token=lead.token)
    if reason != "budget_reserved":
        assert any(verdict.advice in each for each in json.loads(team.command("doctor --json"))["problems"])
    team.command(verdict.command.replace("USD", "1"))
    assert team.turn(lead) is None


def test_an_unlinked_agents_own_turn_is_refused_and_nobody_elses(team, home, monkeypatch):
    team.spend("before it", 1)
    lead = team.add("lead", directory="/lead", budget_usd=5)
    child = team.add("child", parent="lead")
    team.spend("the lead's", 1, "/lead")
    team.spend("of another harness", 1, harness="other")
    assert (team.turn(lead), team.turn(child)) == (None, "spending_unlinked")
    monkeypatch.chdir(home)
    team.command(team.host.verdict(child).command)
    assert team.turn(child) is None


def test_the_owner_can_say_that_an_unlinked_agent_spends_nothing(team):
    team.add("lead", budget_usd=5)
    worker = team.add("worker", parent="lead", directory="/w")
    team.spend("the user's own", 1)
    team.command(team.host.verdict(worker).advice.split("`")[3])
    team.spend("the user's own", 1)
    assert (team.turn(worker), team.host.verdict(worker).remaining_partial) == (None, False)


def test_a_turn_that_would_reserve_more_than_is_left_is_told_how_to_get_it(team):
    lead = team.add("lead", in_process=True, budget_usd=1)
    with pytest.raises(RefusedError) as refused, team.host.access.gate.enter(lead.caller, "turn", reserve_usd=3):
        pass
    team.command(refused.value.command)
    assert team.turn(lead, reserve_usd=3) is None


def test_damage_elsewhere_or_before_the_trees_time_is_no_doubt(team):
    team.spend("a year old", 1, "/lead", gaps=["lost"])
    team.now += timedelta(days=365)
    lead = team.add("lead", directory="/lead", budget_usd=5)
    team.spend("another project's", 1, gaps=["lost"])
    team.logs["other"].append("a harness that it does not use fails")
    verdict = team.host.verdict(lead)
    assert (verdict.ok, verdict.remaining_usd, verdict.remaining_partial) == (True, 5, False)
    assert len(team.host.history.gaps()) == 3


def test_a_missing_path_is_a_doubt_only_on_a_machine_that_the_tree_uses(machine, tmp_path):
    here = machine("here")
    agent = here.access.agents.add("worker", harness="acme", directory="/w", budget_usd=5)
    machine("there", "no session").history.scan()
    assert here.verdict(agent).ok
    here.access.agents.link("worker", directory="/w", machine="there")
    assert (here.verdict(agent).reason, "there" in here.verdict(agent).advice) == ("spending_unknown", True)


@pytest.mark.parametrize("is_added_there", [True, False])
def test_a_plugin_that_only_the_host_has_loaded_stops_no_other_process(team, is_added_there):
    plain = team.another_host(plugins={"other": plugin(lambda: team.logs["other"])})
    (team.host if is_added_there else plain).access.agents.add("lead", harness="acme", directory="/l", budget_usd=5)
    if not is_added_there:
        team.host.history.scan()
    worker = team.add("worker", "other", parent="lead", directory="/w")
    assert plain.verdict(worker).ok


def test_a_torn_line_is_held_at_the_price_of_the_costliest_request_until_it_is_accepted(home):
    host = Host(clock=lambda: NOON - timedelta(minutes=1))
    lead = host.access.agents.add("lead", harness="claude", in_process=True, budget_usd=1)
    host.access.agents.add("child", harness="claude", parent="lead", directory="/srv/shop")
    log = home / ".claude/projects/shop/s1.jsonl"
    log.parent.mkdir(parents=True)
    log.write_bytes(claude_prompt() + claude_answer(1) + claude_answer(2)[:-40] + b"\n" + claude_answer(3))
    assert (host.verdict(lead).ok, host.verdict(lead).held_usd) == (True, Decimal("0.05"))

    host.record(lead.caller, request(cost_usd=0.4))
    verdict = host.verdict(lead)
    assert (verdict.ok, verdict.held_usd, verdict.remaining_partial) == (True, Decimal("0.4"), True)
    assert verdict.remaining_usd == 1 - verdict.spent_usd - verdict.held_usd

    host.record(lead.caller, request("another", cost_usd=0.3))
    assert (host.verdict(lead).reason, host.verdict(lead).overrun_usd) == ("budget_spent", 0)
    host.history.accept_gap(host.history.gaps()[0].id)
    assert (host.verdict(lead).ok, host.verdict(lead).held_usd) == (True, 0)


def test_an_answer_without_counts_is_held_and_the_price_follows_the_costliest_request(team):
    lead = team.add("lead", directory="/lead", budget_usd=10)
    team.spend("costly", 3, "/lead")
    unknown = request("unknown", team.now, input=None, output=None, cache_read=None, cache_write=None)
    team.log(Session("s", [unknown], directory="/lead"))
    assert (team.turn(lead), team.host.verdict(lead).remaining_usd) == (None, 4)
    assert "$4.00 left. Another $3.00 is held" in team.command("guard --agent lead")
    team.add("outsider", session="costly")
    assert team.host.verdict(lead).held_usd == Decimal("0.05")


def test_a_linked_session_that_has_not_appeared_is_shown_and_refuses_nothing(team):
    lead = team.add("lead", in_process=True, budget_usd=5)
    team.add("child", parent="lead", session="typo")
    team.agents.link("child", session="20270102_1")
    team.spend("20270102_1@unique", 1)
    assert (team.turn(lead), team.host.verdict(lead).not_yet_seen) == (None, ["typo"])
    assert "not yet seen in any log: typo" in team.command("guard --agent lead")
    team.spend("typo", 1)
    assert [account.not_yet_seen for account in team.host.spending()] == [[], []]


def test_an_overrun_is_shown_under_the_tightest_budget(team):
    lead = team.add("lead", in_process=True, budget_usd="0.10")
    worker = team.add("worker", parent="lead", directory="/w", budget_usd=50)
    team.spend("s", 0.95, "/w")
    verdict, [account] = team.host.verdict(worker), team.host.spending(under=worker.caller.id)
    assert lead.reference.startswith(verdict.limited_by)
    assert (verdict.budget_usd, verdict.remaining_usd, verdict.overrun_usd) == (Decimal("0.1"), 0, Decimal("0.85"))
    assert (account.limited_by, account.overrun_usd) == (verdict.limited_by, verdict.overrun_usd)
    assert json.loads(json.dumps(verdict.to_dict()))["overrun_usd"] == 0.85
