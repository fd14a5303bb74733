"""The hook that `agent add --budget-hook` prints stops Claude Code at its budget, and not before."""

import json

import pytest

from live.model import Call
from live.programs import Claude, each_of

pytestmark = each_of(Claude)

# Each request costs about $0.0073, so the third one spends this.
BUDGET, PAID_FOR = "0.02", 3
ENDLESS = 20
WORK = Call("Bash", {"command": "echo again"})


@pytest.fixture
def hire(run, program, project):
    def hire(budget, env=None):
        options = ["--harness", "claude", "--dir", project, "--budget", budget, "--budget-hook"]
        program.use_budget_hook(run("agent", "add", "worker", *options, env=env).stdout)

    return hire


@pytest.mark.parametrize(
    "plan",
    [
        pytest.param([WORK] * ENDLESS, id="a tool"),
        pytest.param([Call("Nonesuch")] * ENDLESS, id="an unknown tool"),
        pytest.param([Call("Bash", {"wrong": 1})] * ENDLESS, id="wrong arguments"),
        pytest.param([Call("Write", {"file_path": "notes", "content": ""})] * ENDLESS, id="a denied tool"),
        pytest.param([Claude.subagent, *[WORK] * ENDLESS], id="a subagent"),
    ],
)
def test_a_looping_worker_is_stopped(hire, program, model, run, plan):
    hire(BUDGET)
    model.plan += plan
    assert program.ask("Fix the tests")["terminal_reason"] == "hook_stopped"
    spent = len(model.served)
    assert PAID_FOR <= spent <= PAID_FOR + 1  # Claude Code may log a request after the hook has looked
    run("guard", "--agent", "worker", status=1)
    program.ask("Try again")
    assert len(model.served) == spent


def test_a_worker_under_its_budget_finishes_and_is_charged_what_it_says_it_spent(hire, program, model, run):
    hire("1")
    model.plan += [WORK] * 5
    result = program.ask("Fix the tests")
    assert (result["terminal_reason"], len(model.served)) == ("completed", 6)
    [row] = json.loads(run("report", "--by", "agent", "--json").stdout)["rows"]
    assert (row["agent"], row["cost_usd"]) == ("worker", pytest.approx(result["total_cost_usd"]))


def test_the_hook_finds_the_owners_store_and_the_workers_logs(hire, program, model, folders):
    hire(BUDGET, env=folders("owner"))
    program.variables |= folders("worker", with_home=True)
    model.plan += [WORK] * ENDLESS
    program.ask("Fix the tests")
    assert PAID_FOR <= len(model.served) <= PAID_FOR + 1
