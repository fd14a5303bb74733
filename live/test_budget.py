"""The hook that `agent add --budget-hook` prints stops Claude Code at its budget, and not before."""

import json
import sys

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


def test_the_hook_claims_a_resumed_session_anywhere_and_only_from_then_on(run, program, model):
    program.ask("Review the cart")
    added = run("agent", "add", "worker", "--harness", "claude", "--budget", BUDGET, "--budget-hook")
    program.use_budget_hook(added.stdout)
    model.plan += [WORK] * ENDLESS
    program.resume("Fix the tests")
    assert PAID_FOR <= len(model.served) - 1 <= PAID_FOR + 1
    rows = json.loads(run("report", "--by", "agent", "--json").stdout)["rows"]
    assert {row["agent"]: row["requests"] for row in rows} == {None: 1, "worker": len(model.served) - 1}


def test_a_hook_that_gives_no_answer_in_time_blocks(run, program, model):
    settings = json.loads(run("agent", "add", "worker", "--harness", "claude", "--budget-hook").stdout)
    settings["hooks"]["UserPromptSubmit"][0]["hooks"][0] |= {"command": "sleep 10", "timeout": 1}
    program.use_budget_hook(json.dumps(settings))
    program.ask("Fix the tests")
    assert model.served == []


def test_a_hook_that_the_first_release_printed_still_stops_the_worker(run, program, model, project):
    run("agent", "add", "worker", "--harness", "claude", "--dir", project, "--budget", BUDGET)
    [agent] = json.loads(run("agent", "list", "--json").stdout)["agents"]
    guard = f"{sys.executable} -P -m agentcode_usage guard '--agent=worker#{agent['id']}'"
    command = f"XDG_CONFIG_HOME='' XDG_DATA_HOME='' XDG_CACHE_HOME='' {guard} >&2 || echo '{{\"continue\": false}}'"
    hooks = [{"hooks": [{"type": "command", "command": command}]}]
    program.use_budget_hook(json.dumps({"hooks": {"UserPromptSubmit": hooks, "PostToolBatch": hooks}}))
    model.plan += [WORK] * ENDLESS
    program.ask("Fix the tests")
    assert PAID_FOR <= len(model.served) <= PAID_FOR + 1
