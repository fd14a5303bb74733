"""Our report and export equal what the model served."""

import json

import pytest

from live.model import Call
from live.programs import Claude, Cline, Codex, Copilot, Droid, Goose, OpenCode, OpenCode2, Pi, Qwen, each_of

COUNTS = ("input", "output", "cache_read", "cache_write")


@pytest.fixture
def check(run, model, program):
    """Compare with the model's own record, which must hold as many requests as the scenario is meant to cause."""

    def check(*, requests, sessions):
        assert len(model.served) == requests
        report = json.loads(run("report", "--by", "session", "--harness", program.harness, "--json").stdout)
        totals = report["totals"]
        assert {name: totals[name] for name in COUNTS} == {
            name: sum(each[name] for each in model.served) for name in COUNTS
        }
        assert (totals["requests"], len(report["rows"])) == (requests, sessions)
        assert (totals["partial"], report["gaps"], report["unpriced_models"]) == (False, [], [])
        lines = [json.loads(line) for line in run("export").stdout.splitlines()]
        exported = [{name: line[name] for name in ("model", *COUNTS)} for line in lines if line["type"] == "request"]
        assert sorted(exported, key=lambda each: each["input"]) == model.served

    return check


@each_of(Claude, Codex, Goose, OpenCode, OpenCode2, Pi, Qwen)
def test_a_tool_loop_then_a_resume_then_a_fork(program, model, check):
    model.plan += [program.shell("echo one"), program.shell("expr 6 '*' 7")]
    program.ask("Review the cart")
    assert "42" in model.last_tool_result().split()
    check(requests=3, sessions=1)
    program.resume("Now the checkout")
    check(requests=4, sessions=1)
    program.fork("Try it another way")
    assert "Review the cart" in json.dumps(model.requests[-1])
    check(requests=5, sessions=2)


@each_of(Claude, Goose, OpenCode, OpenCode2, Copilot, Qwen, Cline)
def test_a_subagent_counts_into_its_parents_session(program, model, check):
    model.plan += [program.subagent, program.shell("echo one")]
    program.ask("Review the cart")
    assert "Review the cart" not in json.dumps(model.requests[1])
    check(requests=4, sessions=1)


@each_of(Codex)
def test_a_subagent_that_inherits_the_conversation_adds_only_its_own_requests(program, model, check):
    model.plan += [
        Call("spawn_agent", {"task_name": "helper", "message": "Help", "fork_turns": "all"}, "collaboration"),
        Call("wait_agent", {"timeout_ms": 30_000}, "collaboration"),
    ]
    program.ask("Review the cart", "--model", "gpt-5.6-sol")
    check(requests=4, sessions=1)


@each_of(Claude, Goose, Copilot)
def test_a_compaction_is_counted(program, model, check):
    program.ask("Review the cart")
    program.resume("Now the checkout")
    program.compact()
    program.resume("Go on")
    check(requests=4, sessions=1)


@each_of(Droid)
def test_droids_totals_are_a_sum_for_each_session(program, model, run):
    model.plan += [program.shell("echo one"), program.shell("echo two")]
    program.ask("Review the cart")
    program.fork("Try it another way")
    report = json.loads(run("report", "--by", "session", "--json").stdout)
    assert (len(model.served), len(report["rows"]), report["totals"]["partial"]) == (4, 2, False)
    assert [report["totals"][name] for name in COUNTS] == [sum(each[name] for each in model.served) for name in COUNTS]


@each_of(OpenCode)
def test_opencode_is_upgraded_and_its_session_resumed(program, model, project, check):
    program.ask("Review the cart")
    program.resume("Now the checkout")
    check(requests=2, sessions=1)
    upgraded = OpenCode2(model, project)
    upgraded.upgrade()
    check(requests=2, sessions=1)
    upgraded.resume("Go on")
    assert "Review the cart" in json.dumps(model.requests[-1])
    check(requests=3, sessions=1)
    upgraded.fork("Try it another way")
    check(requests=4, sessions=2)


@each_of(OpenCode2)
def test_opencodes_request_for_a_title_is_a_sum(program, model, run):
    program.launch("run", *program.options, "Review the cart")
    totals = json.loads(run("report", "--json").stdout)["totals"]
    assert (len(model.served), totals["requests"]) == (2, 1)
    assert [totals[name] for name in COUNTS] == [sum(each[name] for each in model.served) for name in COUNTS]


@each_of(Goose)
@pytest.mark.parametrize("provider", [Claude, Codex])
def test_a_turn_that_goose_hands_to_another_program_counts_once(program, provider, model, project, run):
    other = provider(model, project)
    program.use_as_provider(other)
    model.plan += [other.shell("echo one")]
    program.ask("Review the cart")
    program.resume("Now the checkout")
    rows = json.loads(run("report", "--by", "harness", "--json").stdout)["rows"]
    served = sum(each["output"] for each in model.served)
    assert [(row["harness"], row["requests"], row["output"]) for row in rows] == [(other.harness, 3, served)]
