"""`run` charges each real program exactly its own requests, gives it its tools, and stops it at its budget."""

import json
from collections import deque
from concurrent.futures import ThreadPoolExecutor

import pytest

from agentcode_usage import Host
from live.model import Call
from live.programs import Claude, Cline, Codex, Copilot, Droid, Gemini, Goose, OpenCode, OpenCode2, Pi, Qwen, each_of
from live.programs.base import write
from live.test_mcp import log_quota, remaining_percent

ALL = (Claude, Codex, Goose, Pi, OpenCode, OpenCode2, Gemini, Qwen)
COUNTS = ("input", "output", "cache_read", "cache_write")
ENDLESS = 30
BUDGET = 0.02


def sums(served):
    return {"requests": len(served)} | {name: sum(each[name] for each in served) for name in COUNTS}


def charged():
    """The sums of each agent's own requests. None stands for nobody."""
    with Host() as host:
        rows = host.report("agent").rows
    return {row.agent: {name: getattr(row, name) for name in ("requests", *COUNTS)} for row in rows}


def paid_for(harness, budget=BUDGET):
    """How many requests it took to spend the budget."""
    with Host() as host:
        requests = sorted((each for session in host.sessions() for each in session.requests), key=lambda r: r.input)
    spent = 0
    for number, request in enumerate(requests, 1):
        if (spent := spent + request.cost_usd) >= budget:
            return number
    raise AssertionError(f"{harness} was stopped with only ${spent} spent")


def work(program):
    """The commands differ, since some harnesses end a loop of equal calls themselves."""
    return [program.shell(f"echo {number}") for number in range(ENDLESS)]


@each_of(*ALL, Copilot, Cline)
@pytest.mark.parametrize("loop", ["a tool", "an unknown tool"])
def test_a_looping_worker_is_stopped(program, model, loop, measured):
    model.plan += work(program) if loop == "a tool" else [Call(f"nonesuch{number}") for number in range(ENDLESS)]
    program.under_run("--name", "worker", "--budget", str(BUDGET), status=124).ask("Fix the tests")
    overrun = len(model.served) - paid_for(program.harness)
    measured(f"{type(program).__name__}, looping on {loop}: {overrun} requests after the one that spent the budget")
    assert 0 <= overrun <= 1
    assert "Stopped worker." in program.done.stderr


@each_of(Droid)
def test_a_looping_droid_is_stopped(program, model, measured):
    """Droid lists no requests, so the mock's own say when the budget was spent."""
    model.plan += work(program)
    program.under_run("--name", "worker", "--budget", str(BUDGET), status=124).ask("Fix the tests")
    overrun = len(model.served) - 3  # each costs about $0.0073
    assert program.done.stderr.endswith(f" of ${BUDGET}.\n")
    measured(f"Droid, looping on a tool: {overrun} requests after the one that spent the budget")
    assert 0 <= overrun <= 1

    model.plan.clear()
    program.under_run("--budget", "1").fork("Go on")  # it was killed, and cannot resume without Factory's server
    assert "Fix the tests" in json.dumps(model.requests[-1])
    assert "spent $0.01 of $1.00" in program.done.stderr


@each_of(Claude, Goose, OpenCode, OpenCode2, Gemini, Copilot, Qwen)
def test_a_looping_subagent_is_stopped(program, model, measured):
    model.plan += [program.subagent, *work(program)]
    program.under_run("--budget", str(BUDGET), status=124).ask("Fix the tests")
    assert "Fix the tests" not in json.dumps(model.requests[1])
    overrun = len(model.served) - paid_for(program.harness)
    measured(f"{type(program).__name__}, in a subagent: {overrun} requests after the one that spent the budget")
    assert 0 <= overrun <= (2 if program.harness == "goose" else 1)  # goose cannot ask, and is only paused


@each_of(Codex)
def test_a_looping_subagent_of_codex_is_stopped(program, model, measured):
    spawn = Call("spawn_agent", {"task_name": "helper", "message": "Help", "fork_turns": "none"}, "collaboration")
    model.plan += [spawn, Call("wait_agent", {"timeout_ms": 60_000}, "collaboration")]
    model.subagents_plan += [Call(f"nonesuch{number}") for number in range(ENDLESS)]
    program.under_run("--budget", "0.1", status=124).ask("Fix the tests", "--model", "gpt-5.6-sol")
    assert len(model.subagents_plan) < ENDLESS
    overrun = len(model.served) - paid_for(program.harness, 0.1)
    measured(f"Codex, in a subagent: {overrun} requests after the one that spent the budget")
    assert 0 <= overrun <= 1


@each_of(*ALL)
def test_workers_that_resume_and_fork_the_users_session_pay_only_their_own_requests(program, model):
    program.ask("Review the cart")
    users_options = program.options
    for name, go_on in (("first", program.resume), ("second", program.resume), ("fork", program.fork)):
        program.under_run("--name", name, "--budget", "1")
        go_on(f"Now as {name}")
        assert "Review the cart" in json.dumps(model.requests[-1])
        assert f"{name} spent " in program.done.stderr
    program.prefix, program.options = [], users_options
    program.resume("And the user again")
    with Host() as host:
        resumed, forked = (
            {claim.session for claim in host.access.agents.get(name).claims} for name in ("first", "fork")
        )
    assert resumed.isdisjoint(forked)  # or the fork would pay for what the user does meanwhile
    user, first, second, fork, again = model.served
    assert charged() == {
        None: sums([user, again]),
        "first": sums([first]),
        "second": sums([second]),
        "fork": sums([fork]),
    }


@each_of(Copilot)
def test_a_worker_that_resumes_the_users_session_pays_only_its_own_requests(program, model):
    """Copilot can fork only through its SDK or in a terminal."""
    program.ask("Review the cart")
    program.under_run("--name", "worker", "--budget", "1").resume("Now the checkout")
    assert "Review the cart" in json.dumps(model.requests[-1])
    program.prefix = []
    program.resume("And the user again")
    user, worker, again = model.served
    assert charged() == {None: sums([user, again]), "worker": sums([worker])}


@each_of(Cline)
def test_a_worker_has_its_tools_and_is_charged_without_a_budget(program, model, home):
    """Cline rewrites its own settings, so the next test does not suit it."""
    log_quota(home / ".grok", 37)
    model.plan.append(program.mcp("usage_read"))
    program.under_run("--name", "worker", "--domains", "usage").ask("How much is left?")
    assert remaining_percent(model.last_tool_result()) == 63
    assert charged() == {"worker": sums(model.served)}


@each_of(*ALL, Copilot)
def test_a_worker_has_its_tools_and_the_users_configuration_stays_as_it_was(program, model, home):
    log_quota(home / ".grok", 37)
    before = {path: path.read_bytes() for path in home.rglob("*") if path.is_file()}
    model.plan.append(program.mcp("usage_read"))
    program.under_run("--domains", "usage").ask("How much is left?")
    assert remaining_percent(model.last_tool_result()) == 63
    assert {path: path.read_bytes() for path in before} == before
    assert "acu_" not in json.dumps(model.requests)


@each_of(*ALL)
def test_a_harness_that_the_worker_starts_counts_against_its_budget(program, model, project):
    path = f"{Goose.command[0].parent}:{program.variables['PATH']}"
    program.variables |= Goose(model, project).variables | {"PATH": path}
    start = program.shell("goose run --text Help </dev/null")
    model.plans = {"Fix the tests": deque([start])}
    if isinstance(program, Codex):
        start.arguments["yield_time_ms"] = 30_000
    program.under_run("--name", "worker", "--budget", "1").ask("Fix the tests")
    with Host() as host:
        worker, child = host.spending()
    assert (child.agent.harness, child.agent.parent_id) == ("goose", worker.agent.id)
    assert (worker.own.requests, child.own.requests, worker.subtree.requests) == (2, 1, len(model.served))


@each_of(Claude, Codex)
def test_a_worker_whose_hooks_are_off_is_stopped_by_its_log(program, model):
    model.plan += [program.shell(f"sleep 1; echo {number}") for number in range(ENDLESS)]
    off = ["--settings", '{"disableAllHooks": true}'] if isinstance(program, Claude) else ["--disable", "hooks"]
    program.under_run("--budget", str(BUDGET), status=124).ask("Fix the tests", *off)
    assert len(model.served) - paid_for(program.harness) <= 1


@each_of(Gemini)
def test_gemini_asks_even_if_the_user_chooses_its_extensions(program, model):
    model.plan += work(program)
    program.under_run("--budget", str(BUDGET), status=124).ask("Fix the tests", "--extensions", "none")
    assert len(model.served) == paid_for(program.harness)


@each_of(Copilot)
def test_a_copilot_whose_hooks_are_off_is_stopped_by_its_log(program, model, home):
    write(home / ".copilot/settings.json", '{"disableAllHooks": true}')
    model.plan += [program.shell(f"sleep 1; echo {number}") for number in range(ENDLESS)]
    program.under_run("--budget", str(BUDGET), status=124).ask("Fix the tests")
    assert len(model.served) - paid_for(program.harness) <= 1


def test_ten_workers_and_the_user_in_one_directory(model, project, home):
    kinds = (Claude, Claude, Codex, Codex, Goose, Goose, Pi, OpenCode, OpenCode2, Gemini)
    programs = {f"worker{number}": kind(model, project) for number, kind in enumerate(kinds)}
    for name, program in programs.items():
        program.under_run("--name", name, "--budget", "5")
    programs["worker8"].variables["OPENCODE_DB"] = "opencode-2.db"  # version 1 cannot open a new one of version 2
    programs[None] = Claude(model, project)
    for number, (name, program) in enumerate(programs.items()):
        model.plans[f"The task of {name}."] = deque(work(program)[: 1 + number % 3])
    with ThreadPoolExecutor(len(programs)) as pool:
        list(pool.map(lambda name: programs[name].ask(f"The task of {name}."), programs))
    assert charged() == {name: sums(model.served_for(f"The task of {name}.")) for name in programs}
    assert not any(model.plans.values())
