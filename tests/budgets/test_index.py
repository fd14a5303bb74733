"""The index follows the ledger, the agents and the prices, and is never trusted beyond them."""

import shutil
import sqlite3
from contextlib import suppress
from decimal import Decimal
from random import Random

import pytest

from agentcode_usage import InputError, RefusedError, Session
from tests.budgets.team import MINUTE, Team, sum_of
from tests.history.logs import NOON, request

FOLDERS = ["/a", "/a/b", "/c"]
SESSIONS = {"s": None, "t": None, "t@2": None, "sub": "s", "subsub": "sub"}


def random_step(team, random, tokens):
    agents = team.agents.acting_as(random.choice(tokens)) if tokens and random.random() < 0.3 else team.agents
    name, session = f"a{random.randrange(6)}", random.choice(list(SESSIONS))
    match random.choice(
        ["add", "add", "link", "claim", "claim", "end", "revoke", "set", "sum", "damage", *["spend"] * 6]
    ):
        case "add":
            parent = None if agents.holder else random.choice([None, f"a{random.randrange(6)}"])
            options = {"directory": random.choice([None, *FOLDERS]), "budget_usd": random.choice([None, 1000])}
            tokens.append(agents.add(name, harness=random.choice(["acme", "other"]), parent=parent, **options).token)
        case "link":
            agents.link(name, **random.choice([{"session": session}, {"directory": "/a"}, {"nothing": True}]))
        case "claim":
            agents.claim(agents.holder.name if agents.holder else name, session, harness="acme")
        case "end":
            agents.end_claims(name)
        case "revoke":
            agents.revoke(name)
        case "set":
            agents.set(name, **random.choice([{"budget_usd": 1000}, {"budget_usd": None}, {"expires": 3 * MINUTE}]))
        case "sum":
            team.log(Session("t", [sum_of(len(team.sessions) + 1, team.now)], last_at=team.now))
        case "damage":
            team.log(Session(session, gaps=["lost"], started_at=team.now, last_at=team.now))
        case "spend":  # some arrive late, some before their parent is known, and some are corrected
            at = team.now - random.choice([0, 0, 0, 5]) * MINUTE
            made = request(str(random.randrange(40)), at, output=len(team.sessions), cost_usd=random.randrange(1, 5))
            about = {"parent": SESSIONS[session], "directory": FOLDERS[len(session) % 3]}
            team.log(Session(session, [made], **about if random.random() < 0.7 else {}))


@pytest.mark.parametrize("seed", range(6))
def test_following_the_changes_gives_what_a_rebuild_does(request, seed):
    team = Team(store=request.getfixturevalue("server").address if seed == 0 else None)
    random, tokens = Random(seed), []
    team.add("first", directory="/")
    for step in range(1, 61):
        team.wait()
        with suppress(InputError, RefusedError):
            random_step(team, random, tokens)
        spending = team.host.spending()
        if step % 20 == 0:
            assert spending == team.rebuilt()
            assert sum(team.costs().values()) == team.host.report().totals.cost_usd
    assert sum(account.own.requests for account in spending) > 0


def test_a_long_session_is_charged_exactly_when_a_request_in_its_middle_changes(team):
    worker = team.add("worker", directory="/w", budget_usd=1000)
    requests = [request(str(number), team.now + MINUTE * (number // 3), cost_usd=1) for number in range(300)]
    team.log(Session("s", requests, directory="/w"))
    assert team.host.verdict(worker).spent_usd == 300
    team.sessions[:] = [Session("s", [request("100", requests[100].at, output=101, cost_usd=5)])]
    assert team.host.verdict(worker).spent_usd == 304


def test_a_copy_stops_counting_when_its_original_appears(team):
    worker = team.add("worker", directory="/w", budget_usd=5)
    team.log(Session("fork", [request("copy", team.now, cost_usd=1, is_copy=True)], directory="/w"))
    assert team.host.verdict(worker).spent_usd == 1
    team.log(Session("original", [request("original", NOON, cost_usd=1)]))
    assert team.host.verdict(worker).spent_usd == 0


def test_a_new_price_applies_to_what_was_already_charged(team):
    worker = team.add("worker", in_process=True, budget_usd=5)
    team.host.record(worker.caller, request(input=1_000_000, output=0))
    assert team.host.verdict(worker).spent_usd == 6  # the rate of a long prompt
    team.command("prices set claude-sonnet-4-5 --input 0.5")
    assert team.host.verdict(worker).spent_usd == Decimal("0.5")


@pytest.mark.parametrize("restored", ["ledger.db", "access.db"])
def test_a_store_that_is_restored_from_a_backup_is_noticed(team, tmp_path, restored):
    file = team.host.environment.data_folder / restored
    lead = team.add("lead", in_process=True, budget_usd=100)
    team.host.record(lead.caller, request("before", cost_usd=1))
    assert team.host.verdict(lead).spent_usd == 1
    team.host.close()
    shutil.copy(file, tmp_path / "backup")
    team.host.record(team.add("child", parent="lead", in_process=True).caller, request(cost_usd=2))
    assert team.host.verdict(lead).spent_usd == 3
    team.host.close()
    shutil.copy(tmp_path / "backup", file)
    for number in range(3):  # so that its feed is as long again
        team.host.record(lead.caller, request(str(number), cost_usd=4))
        team.add(f"new{number}")
    assert team.host.verdict(lead).spent_usd == 13


def damage_the_middle(file):
    with file.open("r+b") as opened:
        opened.seek(8192)
        opened.write(b"x" * file.stat().st_size)


def block_the_folder(file):
    shutil.rmtree(file.parent)
    file.parent.touch()


@pytest.mark.parametrize(
    "harm", [lambda file: file.unlink(), lambda file: file.write_bytes(b""), damage_the_middle, block_the_folder]
)
def test_an_index_that_is_lost_damaged_or_unwritable_changes_no_answer(team, harm):
    worker = team.add("worker", directory="/w", budget_usd=3)
    team.spend("s", 2, "/w")
    assert team.turn(worker) is None
    team.host.close()
    [file] = team.host.environment.cache_folder.glob("budgets-*/spending.db")
    harm(file)
    team.spend("s", 1, "/w")
    assert [host.verdict(worker).spent_usd for host in (team.host, team.another_host())] == [3, 3]


def test_without_agents_nothing_is_indexed(team):
    team.spend("s", 1, agent="Pip")
    assert (team.costs(), [session.agent for session in team.host.sessions()]) == ({"Pip": 1}, ["Pip"])
    assert not list(team.host.environment.cache_folder.glob("budgets-*"))


@pytest.mark.parametrize("parent", [None, "lead"])
def test_an_admission_does_no_more_work_after_many_finished_tasks(team, monkeypatch, parent):
    """The work is counted in the steps of SQLite's virtual machine, which no other load disturbs."""
    steps, connect = [], sqlite3.connect

    def counting(*arguments, **options):
        db = connect(*arguments, **options)
        db.set_progress_handler(lambda: steps.append(1), 10)
        return db

    def steps_after(tasks):
        for _ in range(tasks):
            team.add("task", parent=parent, directory="/w")
            team.spend(f"{team.now}", 1, "/w")
            team.agents.revoke("task")
            team.host.history.scan()
            team.sessions.clear()
        team.spend("the lead's", 1, "/w", gaps=["its gap spans all the tasks"])
        assert team.turn(lead) is None
        team.spend("the lead's", 1, "/w", gaps=["its gap spans all the tasks"])
        steps.clear()
        assert team.turn(lead) is None
        return len(steps)

    monkeypatch.setattr(sqlite3, "connect", counting)
    lead = team.add("lead", directory="/", budget_usd=1000)
    team.host.access.budgets.allow_unseen = True
    few = steps_after(3)
    assert 0 < steps_after(60) < 1.2 * few
