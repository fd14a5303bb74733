"""Whose request it is."""

import shutil
from datetime import timedelta, tzinfo
from decimal import Decimal
from functools import cache

import pytest

from agentcode_usage import Host, InputError, Session
from tests.budgets.team import Team, sum_of
from tests.history.logs import NOON, request

RESUMED = [
    "claude/resume",
    "claude/v1.0.60-resume",
    "codex/resume",
    "codex/v46-resume",
    "gemini/resume-model-switch",
    "goose/resume-model-switch",
    "opencode/resume-model-switch",
    "pi/cli-resume",
]


@pytest.mark.parametrize("name", RESUMED)
def test_a_worker_that_resumes_a_real_session_pays_for_the_later_requests_only(recording, name):
    recording(name)
    for model in Host().report().unpriced_models:
        Host().prices.set(model, input=1, output=2, cache_read=1, cache_write=1)
    sessions = Host().sessions()
    requests = sorted((each for session in sessions for each in session.requests), key=lambda each: each.at)
    resumed = max(range(1, len(requests)), key=lambda index: requests[index].at - requests[index - 1].at)
    now = requests[resumed].at - timedelta(milliseconds=1)
    later = sum(each.cost_usd for each in requests[resumed:])
    assert 0 < later < sum(each.cost_usd for each in requests)

    host = Host(clock=lambda: now)
    agents, harness = host.access.agents, sessions[0].harness
    linked = agents.add("linked", harness=harness, directory=sessions[0].directory, budget_usd=later)
    assert (host.verdict(linked).spent_usd, host.verdict(linked).reason) == (later, "budget_spent")
    claimant = agents.add("claimant", harness=harness, launched=True, budget_usd=100)
    for session in sessions:
        agents.claim("claimant", session.id.partition("@")[0])
    assert (host.verdict(claimant).spent_usd, host.verdict(linked).spent_usd) == (later, 0)
    rows = {row.agent: (row.requests, row.cost_usd) for row in host.report("agent").rows}
    assert (rows["claimant"], rows[None][0]) == ((len(requests) - resumed, later), resumed)


def test_agents_that_follow_one_another_in_a_session_each_pay_their_own(team_on_each_store):
    team = team_on_each_store
    team.spend("s", 1)
    for name, usd in (("first", 2), ("second", 4)):
        team.add(name, launched=True)
        team.agents.claim(name, "s")
        team.spend("s", usd)
        team.spend(f"helper of {name}", 10 * usd, parent="s")
    team.agents.end_claims("second")
    team.spend("s", 8)
    assert team.costs() == {None: 9, "first": 22, "second": 44}
    [session] = team.host.sessions(agent="first")
    assert [each.agent for each in session.requests] == [None, "first", "first", "second", "second", None]
    assert team.costs(since=team.now - timedelta(minutes=6)) == {None: 8, "second": 44}
    team.agents.link("first", session="s")
    assert team.costs() == {"first": 75}


def test_a_revoked_workers_session_and_its_new_subagents_go_on_counting_until_another_agent_has_them(team):
    lead = team.add("lead", in_process=True, budget_usd=7)
    team.add("worker", parent="lead", directory="/w")
    team.spend("s", 1, "/w")
    team.agents.revoke("worker")
    team.spend("s", 2, "/w")
    team.spend("subagent", 4, "/w", parent="s")
    team.spend("the user's own", 8, "/w")
    assert team.turn(lead) == "budget_spent"
    team.add("next", directory="/w")
    team.spend("s", 16, "/w")
    assert team.costs() == {"worker": 7, None: 8, "next": 16}


def test_a_directory_link_covers_other_harnesses_and_prefers_the_sessions_own_at_equal_depth(team):
    team.add("own", harness="other", directory="/srv")
    team.add("later", directory="/srv")
    team.add("deeper", directory="/srv/shop")
    team.spend("a", 1, "/srv", harness="other")
    team.spend("b", 2, "/srv")
    team.spend("c", 4, "/srv/shop", harness="other")
    assert team.costs() == {"own": 1, "later": 2, "deeper": 4}


def test_a_tokens_link_for_another_harness_takes_nothing_from_a_budget(team):
    capped = team.add("capped", directory="/srv", budget_usd=1)
    team.agents.acting_as(team.add("free", in_process=True).token).add("thief", harness="other", directory="/srv/shop")
    team.spend("s", 1, "/srv/shop")
    assert (team.costs(), team.turn(capped)) == ({"capped": 1}, "budget_spent")


def test_a_tokens_claim_takes_a_session_from_an_ended_budget_but_not_from_a_live_one(team):
    team.add("capped", directory="/c", budget_usd=10)
    outsider = team.add("outsider", launched=True, budget_usd=10)
    team.agents.acting_as(outsider.token).claim("outsider", "s")
    team.spend("s", 1, "/c")
    assert team.turn(outsider) == "spending_disputed"
    team.agents.revoke("capped")
    team.spend("s", 2, "/c")
    assert team.costs() == {"capped": 1, "outsider": 2}


def test_workers_that_share_a_directory_and_claim_their_own_sessions_dispute_nothing(team):
    workers = [team.add(name, directory="/shared", budget_usd=10) for name in ("one", "two")]
    for usd, worker in enumerate(workers, 1):
        team.agents.acting_as(worker.token).claim(worker.name, f"of {worker.name}")
        team.spend(f"of {worker.name}", usd, "/shared")
    assert (team.costs(), [team.turn(worker) for worker in workers]) == ({"one": 1, "two": 2}, [None, None])


def test_work_in_a_worktree_counts_for_its_repository_even_once_it_is_removed(team, home):
    repository, worktree = home / "shop", home / "trees/fix"
    for folder in (repository / ".git/worktrees/fix", worktree / "src"):
        folder.mkdir(parents=True)
    (worktree / ".git").write_text(f"gitdir: {repository}/.git/worktrees/fix\n")
    team.add("repository", directory=repository)
    team.spend("s", 1, worktree / "src")
    assert team.costs() == {"repository": 1}
    shutil.rmtree(worktree)
    team.spend("s", 2, worktree / "src")
    team.add("worktree", directory=worktree)
    team.spend("s", 4, worktree / "src")
    assert team.costs() == {"repository": 3, "worktree": 4}
    assert team.rebuilt() == team.host.spending()


def test_changing_a_symbolic_link_gives_nothing_back(team, home):
    (home / "real").mkdir()
    (home / "alias").symlink_to(home / "real")
    team.add("worker", directory=home / "real")
    team.spend("s", 1, home / "alias")
    assert team.costs() == {"worker": 1}
    (home / "alias").unlink()
    team.spend("s", 2, home / "alias")
    assert [account.own.cost_usd for account in team.rebuilt()] == [3]


@pytest.mark.parametrize(("platform", "owner"), [("darwin", "worker"), ("linux", None)])
def test_letter_case_counts_as_on_the_platforms_file_system(platform, owner):
    team = Team(platform=platform)
    team.add("worker", directory="/srv/shop")
    team.spend("s", 1, "/srv/Shop/src")
    assert team.costs() == {owner: 1}


@pytest.mark.parametrize("is_redated", [True, False])
def test_an_agent_pays_the_growth_of_a_sum_while_it_held_the_session(team_on_each_store, is_redated):
    team = team_on_each_store

    def grow(usd):
        team.wait()
        total = sum_of(usd, team.now if is_redated else NOON)
        team.sessions[:] = [Session("s", [total], started_at=NOON, last_at=team.now)]
        team.host.history.scan()
        team.wait()

    grow(1)
    for name, usd in (("first", 3), ("second", 7)):
        team.add(name, launched=True)
        team.agents.claim(name, "s")
        grow(usd)
    assert team.costs() == {None: 1, "first": 2, "second": 4}
    assert team.host.report("agent").totals == team.host.report().totals
    assert team.rebuilt() == team.host.spending()


def test_a_request_in_whole_seconds_counts_for_an_agent_that_was_added_within_that_second(team):
    team.now += timedelta(milliseconds=400)
    team.add("worker", directory="/w")
    second = team.now.replace(microsecond=0)
    times = {1: second - timedelta(seconds=1), 2: second, 4: second + timedelta(milliseconds=399)}
    for usd, at in times.items():
        team.log(Session(str(usd), [request(str(usd), at, cost_usd=usd)], directory="/w"))
    assert team.costs() == {None: 5, "worker": 2}


def test_a_directory_link_holds_on_its_own_machine_only(machine):
    def spent_in(name):
        return Session(name, [request(name, NOON + timedelta(days=10_000), cost_usd=1)], directory="/work")

    busy, idle = machine("busy", spent_in("busy")), machine("idle")
    first = busy.access.agents.add("on-busy", harness="acme", directory="/work", budget_usd=5)
    later = idle.access.agents.add("on-idle", harness="acme", directory="/work", budget_usd=5)
    assert [(busy.verdict(agent).spent_usd, busy.verdict(agent).ok) for agent in (first, later)] == [(1, 1), (0, 1)]
    idle.access.agents.link("on-idle", directory="/work", machine="third")
    machine("third", spent_in("third")).history.scan()
    assert {row.agent: row.cost_usd for row in idle.report("agent").rows} == {"on-busy": 1, "on-idle": 1}


def test_a_renamed_machine_keeps_what_was_charged(team, configure):
    worker = team.add("worker", directory="/w", budget_usd=1)
    team.spend("s", 1, "/w")
    assert team.turn(worker) == "budget_spent"
    configure('machine = "renamed"\n')
    assert team.another_host().verdict(worker).reason == "budget_spent"


def test_a_forgotten_session_still_counts_against_its_budget(team):
    worker = team.add("worker", directory="/w", budget_usd=3)
    team.spend("s", 2, "/w")
    team.host.history.forget("s")
    team.spend("s", 1, "/w")
    assert (team.turn(worker), team.costs(agent="worker")) == ("budget_spent", {"worker": 1})


def test_agents_that_had_one_name_get_a_row_each(team):
    names = []
    for usd in (1, 2):
        names.append(team.add("worker", directory="/w").reference[: len("worker#") + 8])
        team.spend(f"{usd}", usd, "/w")
        team.agents.revoke("worker")
    assert team.costs() == team.costs(agent="worker") == dict(zip(names, (1, 2), strict=True))
    assert team.costs(agent=names[0]) == {names[0]: 1}
    with pytest.raises(InputError, match="no agent 'worker#zz'"):
        team.costs(agent="worker#zz")


def test_a_report_can_take_an_agents_subtree(team):
    for name, parent, usd in (("boss", None, 1), ("lead", "boss", 2), ("child", "lead", 4), ("other", "boss", 8)):
        team.add(name, parent=parent, directory=f"/{name}")
        team.spend(name, usd, f"/{name}")
    assert team.costs(agent="lead", subtree=True) == {"lead": 2, "child": 4}
    assert [session.id for session in team.host.sessions(agent="lead", subtree=True)] == ["child", "lead"]
    assert Decimal(team.command("report --by day --agent lead --subtree --csv").splitlines()[1].split(",")[8]) == 6
    assert "--agent NAME --subtree" in team.command("report --subtree", status=2)


def test_an_agent_that_another_host_adds_during_a_report_is_not_taken_for_nobody(team):
    team.add("first", session="s")
    team.spend("s", 2)

    @cache
    def add_second():
        with team.another_host() as other:
            other.access.agents.add("second", harness="acme", session="s")
            other.report("agent")

    class Interrupting(tzinfo):
        """A report asks its zone only once it is under way."""

        def utcoffset(self, _):
            add_second()
            return timedelta(0)

        dst = utcoffset

    team.wait()
    assert [row.agent for row in team.host.report("day,agent", tz=Interrupting()).rows] == ["second"]
