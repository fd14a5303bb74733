"""Typing a session's id for a link, and taking a wrong link back."""

import json

import pytest

from agentcode_usage import InputError

REAL = "7f3a91c2-78e8-4b41-a69d-f7258093eafb"
TWIN = "7f3a05de-1c64-4e0b-9d37-52b8ac6f019e"
FOREIGN = "c4b07e19-d2a5-4f63-8b1c-09e7d35a6f28"
NEW = "e19d6b40-3a7f-4c25-b8e6-d104f92c7a53"
NUMBERED = "00000000-0000-4000-8000-00000000000"


@pytest.fixture
def worker(team):
    """Nothing has read the logs yet."""
    for id in (REAL, TWIN, "job-10", "20261103_1@17", "20261103_10@18", f"{NUMBERED}1"):
        team.spend(id, 2)
    team.spend("helper-with-a-name", 1, parent=TWIN)
    team.spend(f"{REAL}/agent-1", 1, parent=REAL)
    team.spend(FOREIGN, 2, harness="other")
    return team.add("worker", budget_usd=1)


def targets(team, name="worker"):
    return [link.target for link in team.agents.get(name).links]


@pytest.mark.parametrize("command", ["agent link worker", "agent add new --harness acme"])
@pytest.mark.parametrize(
    ("typed", "said"),
    [
        ("7f3a", "7f3a05de (acme), 7f3a91c2 (acme)"),
        ("7f3a91c3", f"did you mean {REAL}?"),
        (REAL[:-1] + "c", f"did you mean {REAL}?"),
        (REAL[1:], f"did you mean {REAL}?"),
        ("dead", "there is no session 'dead' of acme"),
        (NEW[:-1], "there is no session"),
        (FOREIGN[:8], "--harness other"),
    ],
)
def test_a_mistake_is_refused_and_lifts_no_block(team, worker, command, typed, said):
    printed = team.command(f"{command} --session {typed}", status=2)
    assert said in printed
    assert ([each.name for each in team.agents.list()], team.turn(worker)) == (["worker"], "spending_unlinked")
    assert "--not-begun" in printed
    assert "No log" not in team.command(f"{command} --session {typed} --not-begun")
    assert team.agents.list()[-1].links[0].session == typed


@pytest.mark.parametrize(
    ("typed", "whole"),
    [
        ("7F3A9", REAL),
        (REAL[:8], REAL),
        ("helper-w", "helper-with-a-name"),
        ("20261103_1", "20261103_1"),
        (f"{FOREIGN[:4]} --harness other", FOREIGN),
    ],
)
def test_the_start_of_one_id_is_enough(team, worker, typed, whole):
    assert team.command(f"agent link worker --session {typed}") == f"Linked worker to {whole}.\n"
    assert team.turn(worker) == "budget_spent"


@pytest.mark.parametrize(("typed", "near"), [(NEW, None), ("job-1", "job-10"), (f"{NUMBERED}2", f"{NUMBERED}1")])
def test_a_session_that_has_yet_to_begin_is_linked_with_a_warning(team, worker, typed, near):
    printed = team.command(f"agent link worker --session {typed}")
    assert f"No log has the session {typed}" in printed
    assert f"Did you mean {near}?" in printed if near else "Did you mean" not in printed
    assert team.turn(worker) is None
    team.spend(typed, 3)
    assert team.costs()["worker"] == 3


def test_the_warning_gives_the_command_that_brings_the_block_back(team, worker):
    team.command(team.command(f"agent link worker --session {NEW}").split("`")[1])
    assert team.turn(worker) == "spending_unlinked"
    assert [event.target for event in team.host.access.trail.events(event="unlinked")] == [NEW]


@pytest.mark.parametrize("command", ["agent link worker", "agent add new --harness acme"])
@pytest.mark.parametrize("by", ["link", "claim", "directory"])
def test_the_agent_that_loses_the_session_is_named(team, worker, command, by):
    first = team.add("first", session="s" if by == "link" else None, directory="/srv" if by == "directory" else None)
    if by == "claim":
        team.agents.claim("first", "s")
    if by == "directory":
        team.spend("s", 1, "/srv")
    assert f"counted for {first.reference[:14]}." in team.command(f"{command} --session s")


def test_nobody_loses_by_a_repeat_or_on_another_machine(team):
    team.add("first", session="s", machine="build")
    team.add("worker", session="s", machine="test")
    assert "counted for" not in team.command("agent link worker --session s --machine test")


def test_an_unlinked_session_goes_back_to_its_former_agent(team_on_each_store):
    team = team_on_each_store
    team.add("first", session=REAL)
    team.add("worker", session=REAL)
    team.agents.link("worker", session=REAL)
    team.spend(REAL, 2)
    assert team.costs() == {"worker": 2}
    assert team.command("agent unlink worker --session 7f3a") == f"Removed the link of worker to {REAL}.\n"
    assert team.costs() == {"first": 2}
    team.agents.unlink("first", session=REAL)
    assert team.costs() == {None: 2}


def test_a_repeated_unlink_leaves_the_link_to_a_longer_id(team):
    team.add("worker", session="job-1")
    for id in ("job-10", REAL):
        team.agents.link("worker", session=id)
    team.command("agent unlink worker --session job-1")
    assert "has no such link" in team.command("agent unlink worker --session job-1", status=2)
    team.command(f"agent unlink worker --session {REAL[:8].upper()}")
    assert targets(team) == ["job-10"]


def test_an_empty_id_is_refused_without_a_guess(team, worker):
    assert "id is empty" in team.command("agent link worker --session ''", status=2)


def test_adding_an_agent_names_the_session_that_a_start_stood_for(team, worker):
    assert f"whole id is {FOREIGN}." in team.command("agent add new --harness other --session c")


def test_a_link_to_a_harness_that_nothing_reads_is_warned_of(team, worker):
    assert "No plugin reads a harness named acne" in team.command("agent link worker --harness acne --session job-2")


def test_a_directory_and_nothing_are_unlinked_too(team, home):
    worker = team.add("worker", budget_usd=1, directory="~/shop")
    team.agents.link("worker", directory="/srv", machine="build")
    team.agents.link("worker", nothing=True)
    team.spend("s", 2, home / "shop")
    assert team.turn(worker) == "budget_spent"
    for what in ("--dir ~/shop", "--dir /srv", "--nothing"):
        team.command(f"agent unlink worker {what}")
    assert (targets(team), team.costs(), team.turn(worker)) == ([], {None: 2}, "spending_unlinked")
    assert team.host.spending() == team.rebuilt()


@pytest.mark.parametrize(
    ("what", "said"),
    [("--session 7f3a", "give more of the id"), ("--session x", f"{REAL}, {TWIN}"), ("--dir .", REAL), ("", "either")],
)
def test_a_wrong_unlink_removes_nothing(team, what, said):
    team.add("worker", session=REAL)
    team.agents.link("worker", session=TWIN)
    assert said in team.command(f"agent unlink worker {what}", status=2)
    assert targets(team) == [REAL, TWIN]


@pytest.mark.parametrize("name", ["lead", "child"])
def test_no_token_removes_a_link(team, name):
    lead = team.add("lead", budget_usd=1, session="lead")
    team.agents.acting_as(lead.token).add("child", harness="acme", session="child")
    assert "the owner's" in team.command(f"agent unlink {name} --session {name}", status=2, token=lead.token)
    with pytest.raises(InputError, match="only the owner"):
        team.agents.acting_as(lead.token).unlink(name, session=name)
    assert targets(team, name) == [name]


def test_the_warning_stays_out_of_the_json(run):
    result = run("agent", "add", "new", "--harness", "claude", "--session", NEW, "--json")
    assert (json.loads(result.stdout)["name"], "No log has" in result.stderr) == ("new", True)


def test_a_ledger_that_cannot_be_opened_prevents_no_link(team):
    team.add("worker")
    (team.host.environment.data_folder / "ledger.db").mkdir()
    assert "cannot be checked" in team.command(f"agent link worker --session {NEW}")
    assert targets(team) == [NEW]
