"""The manual's recipe for the Claude Agent SDK, with the real SDK and the real Claude Code."""

import json
import subprocess

import pytest

from agentcode_usage import Host
from live.install import PYTHON
from live.model import Call
from live.programs import Claude, each_of
from tests.manual.pages import blocks

pytestmark = each_of(Claude)

[RECIPE] = blocks("docs/frameworks.md", "python live")
DRIVER = """
import asyncio, json, sys
from agentcode_usage import Host
from recipe import work

with Host() as host:
    caller = host.access.agents.get("worker").caller
    result = asyncio.run(work(host, caller, "Fix the tests", **json.loads(sys.argv[1])))
print(json.dumps({"reason": result.terminal_reason, "cost": result.total_cost_usd}))
"""
WORK = Call("Bash", {"command": "echo again"})
# Each request costs about $0.0073, so the third one spends this.
BUDGET, PAID_FOR = "0.02", 3


@pytest.fixture
def host():
    with Host() as host:
        yield host


@pytest.fixture
def hire(host):
    def hire(budget):
        host.access.agents.add("worker", harness="claude", launched=True, domains=["spend"], budget_usd=budget)

    return hire


@pytest.fixture
def work(program, project):
    (project / "recipe.py").write_text(RECIPE.content, "utf-8")

    def work(**options):
        options |= {"cli_path": str(program.command[0]), "model": "claude-sonnet-4-6"}
        options["allowed_tools"] = ["Bash", "Agent", "mcp__agentcode"]
        command = [PYTHON, "-c", DRIVER, json.dumps(options)]
        done = subprocess.run(command, cwd=project, env=program.environment, capture_output=True, timeout=120)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    return work


def test_a_worker_gets_its_tools_and_is_charged_what_it_says_it_spent(host, hire, work, program, model):
    hire(1)
    model.plan += [Claude.subagent, WORK, None, program.mcp("spend_read")]
    result = work()
    assert "remaining" in model.last_tool_result()
    own = host.spending()[0].own
    assert (result["reason"], own.requests) == ("completed", len(model.served))
    assert float(own.cost_usd) == pytest.approx(result["cost"])


@pytest.mark.parametrize("first", [WORK, Claude.subagent], ids=["a tool", "a subagent"])
def test_a_looping_worker_makes_no_request_after_the_one_that_spent_its_budget(hire, work, model, first):
    hire(BUDGET)
    model.plan += [first, *[WORK] * 20]
    assert (work()["reason"], len(model.served)) == ("hook_stopped", PAID_FOR)
    work()
    assert len(model.served) == PAID_FOR


def test_a_worker_pays_only_for_its_own_part_of_the_users_session(host, hire, work, program):
    session = program.ask("Plan the work")["session_id"]
    hire(1)
    work(resume=session)
    program.resume("Thank you")
    assert {row.agent: row.requests for row in host.report("agent").rows} == {None: 2, "worker": 1}
