"""Cost by agent and budgets, on real logs."""

import json
import subprocess
from datetime import timedelta
from decimal import Decimal

import pytest

from agentcode_usage import Host, RefusedError, Session
from tests.history.logs import NOON, claude_answer, claude_prompt, plugin, request

MINUTE = timedelta(minutes=1)


class Team:
    """A host whose one harness, `acme`, logs what the test tells it to. A minute passes with each step."""

    def __init__(self):
        self.now, self.sessions = NOON, []
        self.host = Host(clock=lambda: self.now, plugins={"acme": plugin(lambda: self.sessions)})
        self.agents = self.host.access.agents

    def add(self, name, **options):
        self.now += MINUTE
        return self.agents.add(name, harness="acme", domains=options.pop("domains", ["spend"]), **options)

    def spend(self, id, usd, directory="/elsewhere", **fields):
        self.now += MINUTE
        made = request(f"{len(self.sessions)}", self.now, model="made-up", cost_usd=usd)
        self.sessions.append(Session(id, [made], directory=directory, started_at=self.now, **fields))
        self.now += MINUTE

    def costs(self, **selection):
        return {row.agent: (row.cost_usd, row.subtree.cost_usd) for row in self.host.report("agent", **selection).rows}

    def turn(self, agent):
        """Why the turn is refused, or None."""
        try:
            with self.host.access.gate.enter(agent.caller, "turn"):
                return None
        except RefusedError as refusal:
            return refusal.reason

    def read(self, agent):
        return self.host.access.call(agent.caller, "spend_read")


@pytest.fixture
def team():
    return Team()


def test_a_request_goes_by_session_link_then_deepest_directory_then_label(team):
    team.spend("before anyone", 1, "/srv/shop")
    team.add("outer", directory="/srv")
    team.add("inner", directory="/srv/shop")
    team.add("named")
    team.agents.link("named", session="not yet begun")
    team.spend("a", 2, "/srv/shopping", agent="Pip")
    team.spend("b", 4, "/srv/shop/src")
    team.spend("not yet begun@1", 8, "/srv/shop")
    team.spend("helper", 16, "/srv/shop", parent="not yet begun@1")
    team.spend("c", 32, agent="Pip")
    team.agents.revoke("inner")
    team.spend("after inner ended", 64, "/srv/shop")
    own = {name: cost for name, (cost, _) in team.costs().items()}
    assert own == {None: 1, "outer": 66, "inner": 4, "named": 24, "Pip": 32}
    assert team.host.report(agent="named").totals.cost_usd == 24
    assert [session.id for session in team.host.sessions(agent="inner")] == ["b"]


def test_a_report_gives_each_agents_own_cost_and_its_subtrees(team):
    team.add("lead")
    team.add("child", parent="lead", directory="/c")
    team.add("grandchild", parent="child", directory="/g")
    team.spend("c", 1, "/c")
    team.spend("g", 2, "/g")
    assert team.costs() == {"lead": (0, 3), "child": (1, 3), "grandchild": (2, 2)}
    assert team.costs(agent="child") == {"child": (1, 3)}
    assert team.host.report("agent").totals.cost_usd == 3


def test_a_revoked_descendants_spending_uses_up_the_budget_but_reading_goes_on(team):
    lead = team.add("lead", directory="/lead", budget_usd=5)
    team.add("gone", parent="lead", directory="/gone")
    sibling = team.add("sibling", parent="lead", directory="/sibling", budget_usd=100)
    team.spend("s", 4.99, "/gone")
    team.agents.revoke("gone")
    assert team.turn(sibling) is None
    team.spend("s", 0.01, "/gone")
    assert (team.turn(lead), team.turn(sibling)) == ("budget_spent", "budget_spent")
    with pytest.raises(RefusedError, match="budget"):
        team.add("another", parent="sibling")
    assert team.read(sibling).content["agents"][0]["remaining_usd"] == 0


def test_a_new_agent_under_an_old_name_starts_with_its_whole_budget(team):
    team.add("worker", directory="/w", budget_usd=1)
    team.spend("s", 1, "/w")
    team.agents.revoke("worker")
    assert team.turn(team.add("worker", directory="/w", budget_usd=1)) is None


@pytest.mark.parametrize(
    ("hide", "reason"),
    [
        (lambda team: (team.add("unlinked", parent="lead"), team.spend("nobody's", 1)), "spending_unlinked"),
        (lambda team: team.spend("s", None, "/lead"), "spending_unpriced"),
        (lambda team: team.spend("s", 1, "/lead", gaps=["a line is torn"]), "spending_unknown"),
        (lambda team: team.sessions.append("not a session"), "spending_unknown"),
        (lambda team: team.host.plugins.switch("acme", False), "spending_unknown"),
    ],
)
def test_what_cannot_be_seen_is_not_free_unless_the_host_allows_it(team, hide, reason):
    lead = team.add("lead", directory="/lead", budget_usd=5)
    team.spend("someone else's", None, gaps=["no concern of this budget"])
    assert team.turn(lead) is None
    assert not team.read(lead).content["agents"][0]["remaining_partial"]
    hide(team)
    assert team.turn(lead) == reason
    shown = team.read(lead).content["agents"][0]
    assert (shown["subtree"]["partial"], shown["remaining_partial"]) == (True, True)
    assert shown["subtree"]["cost_usd"] != 0
    team.host.access.budgets.allow_unseen = True
    assert team.turn(lead) is None


def test_only_the_owner_can_link_a_session_out_from_under_a_budget(team):
    capped, free = team.add("capped", directory="/c", budget_usd=1), team.add("free")
    team.add("accomplice", parent="free")
    team.spend("s", 2, "/c")
    team.agents.acting_as(free.token).link("accomplice", session="s")
    assert team.turn(capped) == "budget_spent"
    team.agents.link("accomplice", session="s")
    assert team.turn(capped) is None


def test_a_budget_whose_directory_an_outsider_shares_is_unseen_until_the_session_is_linked(team):
    first = team.add("first", directory="/shared", budget_usd=1)
    team.add("its-child", parent="first", directory="/shared")
    team.spend("within the budget", 0.5, "/shared")
    assert team.turn(first) is None
    second = team.add("second", directory="/shared", budget_usd=10)
    team.spend("either's", 2, "/shared")
    assert (team.turn(first), team.turn(second)) == ("spending_disputed", None)
    team.agents.link("second", session="either's")
    assert team.turn(first) is None


def test_a_child_cannot_spend_unseen_in_a_directory_under_another_budget(team):
    team.add("other", directory="/other", budget_usd=100)
    lead = team.add("lead", directory="/lead", budget_usd=1)
    team.add("child", parent="lead")
    team.agents.acting_as(lead.token).link("child", session="s")
    team.spend("s", 50, "/other")
    assert team.turn(lead) == "spending_disputed"


def test_a_session_that_logs_a_symbolic_link_counts_for_its_directory(team, home):
    (home / "real").mkdir()
    (home / "alias").symlink_to(home / "real")
    worker = team.add("worker", directory=home / "alias", budget_usd=1)
    team.spend("s", 1, str(home / "alias/src"))
    assert team.turn(worker) == "budget_spent"


def test_what_is_left_of_a_budget_above_is_marked_when_a_siblings_spending_is_unseen(team):
    team.add("boss", directory="/boss", budget_usd=10)
    worker = team.add("worker", parent="boss", directory="/worker")
    team.spend("s", None, "/boss")
    [shown] = team.read(worker).content["agents"]
    assert (shown["subtree"]["partial"], shown["remaining_usd"], shown["remaining_partial"]) == (False, 10, True)


def test_spend_read_shows_an_agent_itself_and_its_descendants_and_nothing_else(team):
    team.add("boss", directory="/boss", budget_usd=10)
    worker = team.add("worker", parent="boss", directory="/worker", budget_usd=20)
    team.add("intern", parent="worker", directory="/intern")
    team.add("unlinked", parent="worker")
    team.add("stranger", directory="/stranger")
    for name, usd in {"boss": 1, "worker": 2, "intern": 4, "stranger": 8}.items():
        team.spend(f"session of {name}", usd, f"/{name}", title="A secret plan")
    result = team.read(worker)
    assert [
        (each["name"], each["parent"], each["own"]["cost_usd"], each["subtree"]["cost_usd"], each["remaining_usd"])
        for each in result.content["agents"]
    ] == [("worker", None, 2, 6, 3), ("intern", "worker", 4, 4, 3), ("unlinked", "worker", None, None, 3)]
    assert result.content["agents"][0]["subtree"]["partial"]
    assert not [word for word in ("boss", "stranger", "secret", "/", "session of") if word in result.text]


def test_the_spend_domain_is_off_and_parent_held_only(team):
    assert team.add("plain", domains=None).granted == []
    assert team.add("child", parent="plain").dropped[0].reason == "not_held_by_parent"


def test_guard_and_the_printed_hook_stop_a_worker_at_its_budget(home, invoke):
    def hook_says():
        return subprocess.run(command, shell=True, capture_output=True, text=True, check=True).stdout

    added = invoke("agent", "add", "w", "--harness", "claude", "--budget", "1", "--budget-hook")
    command = json.loads(added.stdout)["hooks"]["PostToolBatch"][0]["hooks"][0]["command"]
    token = {"AGENTCODE_TOKEN": added.stderr.split()[-1]}
    assert "linked to no session" in invoke("guard", "--agent", "w", status=3).stdout
    assert "At most $1.00 left" in invoke("guard", "--agent", "w", "--allow-unseen").stdout
    Host().access.agents.link("w", session="s1")
    log = home / ".claude/projects/shop/s1.jsonl"
    log.parent.mkdir(parents=True)
    log.write_bytes(claude_prompt() + claude_answer(1, input_tokens=100_000))
    assert invoke("guard", "--agent", "w", env=token).stdout == "w: has room. $0.70 left.\n"
    assert hook_says() == ""
    log.write_bytes(log.read_bytes() + claude_answer(2, output_tokens=50_000))
    assert "budget" in invoke("guard", "--agent", "w", status=1).stdout
    assert json.loads(hook_says())["continue"] is False
    (row,) = json.loads(invoke("report", "--by", "agent", "--json").stdout, parse_float=Decimal)["rows"]
    assert (row["agent"], row["cost_usd"], row["subtree"]["cost_usd"]) == ("w", Decimal("1.05045"), Decimal("1.05045"))
    invoke("guard", "--agent", "nobody", status=2)
