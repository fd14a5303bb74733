"""`host.run` and `host.arun`, with a third party's harness. `live/` uses the real programs."""

import asyncio
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path

import pytest

from agentcode_usage import AgentcodeError, Host, InputError, Launcher, MemoryStore, RefusedError, hookimpl
from tests.running import toy

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the toy needs GNU date, and the tests read /proc")


def charged(host):
    return {row.agent: row.requests for row in host.report("agent").rows}


def test_a_worker_is_charged_and_ended_and_its_output_and_status_come_back(host):
    script = 'request; request; echo "$AGENTCODE_RUN"; echo "$GIVEN" >&2; exit 7'
    result = host.run(["toy", script], name="worker", budget_usd=5, env={"GIVEN": "é"}, capture_output=True)
    assert (result.status, result.stopped, result.stderr) == (7, None, "é\n")
    assert (result.spending.own.cost_usd, result.spending.agent.state) == (2, "revoked")
    assert json.loads(json.dumps(result.to_dict()))["sessions"] == result.sessions != []
    assert not Path(result.stdout.strip()).exists()


def test_workers_that_take_over_a_session_pay_only_for_their_own_time_in_it(host):
    subprocess.run(["toy", "session=one; log; log; log"], check=True)
    host.run(["toy", "session=one; request"], name="first", budget_usd=2)
    host.run(["toy", "session=one; request; session=two; request"], name="second")
    subprocess.run(["toy", "session=one; log"], check=True)
    assert charged(host) == {None: 4, "first": 1, "second": 2}


@pytest.mark.parametrize(
    "command",
    [
        pytest.param(["while :; do request; done"], id="a hook that refuses"),
        pytest.param(['while :; do "$TOY_ASK" --session one --hold; session=one; log; done'], id="a hook that holds"),
        pytest.param(["log; sleep 0.3; log; idle", "--chosen=one"], id="only its log"),
    ],
)
def test_a_looping_worker_is_stopped_and_the_trail_says_so(host, command):
    result = host.run(["toy", *command], name="worker", budget_usd=2)
    assert (result.status, result.stopped, charged(host)) == (124, "budget_spent", {"worker": 2})
    assert "$2.00 is spent" in result.message
    assert [event.reason for event in host.access.trail.events(agent="worker", event="refused")] == ["budget_spent"]


def test_a_worker_whose_last_request_spends_the_budget_keeps_its_own_status(host):
    assert host.run(["toy", "request; request; sleep 0.2"], budget_usd=2).status == 0


def test_a_worker_whose_requests_are_never_logged_is_stopped(host):
    result = host.run(["toy", "while :; do ask; done"], budget_usd=2)
    assert (result.status, result.stopped) == (124, "spending_unknown")


def test_the_budget_above_stops_a_worker_and_then_refuses_the_next(host, home):
    host.access.agents.add("lead", harness="toy", budget_usd=1, in_process=True)
    result = host.run(["toy", "while :; do request; done"], parent="lead", budget_usd=50)
    assert (result.stopped, result.spending.own.requests) == ("budget_spent", 1)
    assert "agent set lead#" in result.message
    with pytest.raises(RefusedError, match="is spent"):
        host.run(["toy", "ready"], parent="lead")
    assert not (home / "ready").exists()


def test_a_run_after_an_earlier_scan_is_not_refused_for_what_was_mended_since(host, home):
    host.access.agents.add("lead", harness="toy", budget_usd=5, session="other")
    (home / "toy.log").write_text("damaged\n")
    host.history.scan()
    with pytest.raises(RefusedError):
        host.run(["toy", "request"], parent="lead", scan=False)
    (home / "toy.log").unlink()
    assert host.run(["toy", "request"], parent="lead", scan=False).spending.own.requests == 1


def test_revoking_ends_every_process_though_it_ignores_signals_and_has_detached(host, ready, is_running):
    script = """trap '' TERM; request; (setsid env -i sh -c 'trap "" TERM; exec sleep 60' & ready $!); idle"""
    with ThreadPoolExecutor() as pool:
        running = pool.submit(host.run, ["toy", script], name="worker")
        detached = ready()
        host.access.agents.revoke("worker")
        assert running.result().status == 124
    assert not is_running(detached)


def test_an_expired_worker_is_first_asked_to_end(host, ready):
    script = "trap 'echo saved; exit' TERM; ready; idle"
    with ThreadPoolExecutor() as pool:
        running = pool.submit(host.run, ["toy", script], name="worker", capture_output=True)
        ready()
        host.access.agents.set("worker", expires=timedelta(seconds=0.5))
    result = running.result()
    assert (result.status, result.stdout, "is expired" in result.message) == (124, "saved\n", True)


def test_a_worker_that_a_signal_ends_has_the_shells_status(host):
    assert host.run(["toy", "kill -KILL $$"]).status == 137


def test_cancelling_arun_ends_the_worker_and_its_agent(host, ready, is_running):
    async def cancel():
        task = asyncio.create_task(host.arun(["toy", "request; ready; idle"], name="worker"))
        pid = await asyncio.to_thread(ready)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        return pid

    assert not is_running(asyncio.run(cancel()))
    assert host.access.agents.get("worker").state == "revoked"


def test_a_harness_that_the_worker_starts_is_its_child_even_in_a_login_shell_with_the_hosts_own_folder(tmp_path):
    script = "request; env -u AGENTCODE_TOKEN bash -lc 'toy \"while :; do request; done\"'; echo $?"
    with Host(plugins={"toy": toy}, data_folder=tmp_path / "own") as host:
        result = host.run(["toy", script], name="worker", budget_usd=3, capture_output=True)
        worker, child = host.spending()
    assert (result.stdout, child.agent.parent_id) == ("124\n", worker.agent.id)
    assert (worker.own.requests, child.own.requests) == (1, 2)
    assert "agent set" not in result.stderr  # the owner's advice is not for the worker's model


def test_a_call_that_makes_no_request_is_started_as_it_is(host):
    result = host.run(["toy", "ask; toy 'echo \"[$TOY_ASK]\"' --free"], depth=0, capture_output=True)
    assert (result.status, result.stdout) == (0, "[]\n")


@pytest.mark.parametrize("wrapper", [["env", "toy"], ["./wrapper"]])
def test_a_wrapper_starts_the_worker_itself_and_no_child(host, home, wrapper):
    (home / "wrapper").write_text('#!/bin/sh\nexec toy "$@"\n')
    (home / "wrapper").chmod(0o755)
    host.run([*wrapper, "request"], harness="toy", name="worker")
    assert (charged(host), len(host.access.agents.list())) == ({"worker": 1}, 1)


def test_the_mcp_server_is_the_agents_though_the_harness_hands_it_no_variables(tmp_path):
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "toy", "version": "1"}}
    messages = [{"id": 1, "method": "initialize", "params": hello}, {"method": "notifications/initialized"}]
    lines = "\n".join(json.dumps({"jsonrpc": "2.0"} | each) for each in [*messages, {"id": 2, "method": "tools/list"}])
    with Host(plugins={"toy": toy}, data_folder=tmp_path / "own") as host:
        script = 'echo "$LINES" | env -i "$TOY_SERVER" --session one'
        result = host.run(["toy", script], domains=["usage"], env={"LINES": lines}, capture_output=True)
    assert [tool["name"] for tool in json.loads(result.stdout.splitlines()[-1])["result"]["tools"]] == ["usage_read"]
    assert result.sessions == ["one"]


@pytest.mark.parametrize(
    ("command", "options", "message"),
    [
        ("toy request", {}, "as a list"),
        (["sh"], {}, "say which it is with --harness: toy"),
        (["sh"], {"harness": "other"}, "cannot run 'other', only toy"),
        (["elsewhere/toy"], {}, "no program 'elsewhere/toy'"),
        (["toy", "request", "--no-log"], {}, "with --no-log: it would log no request"),
        (["toy"], {"cwd": "nowhere"}, "is no folder"),
        (["toy"], {"budget_usd": "lots"}, "budget"),
    ],
)
def test_a_mistake_is_named_and_adds_no_agent(host, command, options, message):
    with pytest.raises(InputError, match=message):
        host.run(command, **options)
    assert host.access.agents.list() == []


def test_a_program_that_cannot_start_frees_its_name(host, home):
    (home / "toy").write_text("#!/nowhere\n")
    (home / "toy").chmod(0o755)
    with pytest.raises(InputError, match="cannot be started"):
        host.run(["./toy"], name="worker")
    assert host.run(["toy", "request"], name="worker").status == 0


def test_a_plugin_that_fails_is_named():
    class Broken:
        @hookimpl
        def launch(self):
            return Launcher(programs=["toy"], prepare=lambda worker: {}["key"])

    with Host(plugins={"toy": Broken()}, entry_points=False) as host:
        with pytest.raises(AgentcodeError, match="the toy plugin failed to prepare: KeyError"):
            host.run(["toy"])
        assert [agent.state for agent in host.access.agents.list()] == ["revoked"]


def test_a_host_with_its_own_access_store_has_budgets_but_no_mcp_server():
    with Host(plugins={"toy": toy}, access_store=MemoryStore()) as host:
        assert host.run(["toy", "while :; do request; done"], budget_usd=1).status == 124
        with pytest.raises(InputError, match=r"domains=\[\]"):
            host.run(["toy"], domains=["usage"])
