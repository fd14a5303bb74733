"""The `run` command stands in for its worker: signals, the terminal, files and the exit status pass through."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from agentcode_usage.demo.histories import ClaudeSession, History, Shape

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the toy needs GNU date, and the tests read /proc")

RUN = [str(Path(sys.executable).with_name("agentcode-usage")), "run", "--name", "worker"]


def test_input_and_open_files_pass_through_and_the_cost_goes_to_standard_error():
    shell = '"$@" --budget 5 toy \'request; cat - /dev/fd/7; exit 3\' 7<<<"from a file"'
    done = subprocess.run(["bash", "-c", shell, "-", *RUN], input="typed\n", capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (3, "typed\nfrom a file\n")
    assert done.stderr == "agentcode-usage: worker spent $1.00 of $5.00 in 1 request.\n"


@pytest.mark.parametrize("arguments", [["--expires", "soon", "--", "toy"], ["--", "toy", "--no-log"]])
def test_what_keeps_the_program_from_starting_exits_with_125(run, arguments):
    assert "Error: " in run("run", *arguments, status=125).stderr


def test_under_a_token_the_worker_is_a_child_and_obeys_its_depth(run, host):
    token = host.access.agents.add("lead", harness="toy", depth=0).token
    assert "may not have children" in run("run", "toy", env={"AGENTCODE_TOKEN": token}, status=125).stderr


def test_ctrl_c_reaches_the_worker_once_and_a_signal_to_run_is_passed_on(ready, home, wait_until):
    keyboard, device = os.openpty()
    script = "trap 'echo int >> got' INT; trap 'exit 9' TERM; test -t 0 && ready; idle"
    with subprocess.Popen([*RUN, "toy", script], preexec_fn=lambda: os.login_tty(device)) as process:
        ready()
        os.write(keyboard, b"\x03")
        wait_until((home / "got").exists)
        process.terminate()
        assert process.wait(30) == 9
    assert (home / "got").read_text() == "int\n"
    os.close(keyboard)
    os.close(device)


@pytest.mark.parametrize("kill", [os.kill, getattr(os, "killpg", None)], ids=["alone", "with its job"])
def test_nothing_outlives_a_killed_run(kill, host, ready, is_running, wait_until):
    script = "request; setsid sleep 60 & ready $!; idle"
    with subprocess.Popen([*RUN, "toy", script], start_new_session=True) as process:
        detached = ready()
        kill(process.pid, signal.SIGKILL)
    wait_until(lambda: host.access.agents.get("worker").state == "revoked")
    assert not is_running(detached)
    assert [claim.until is None for claim in host.access.agents.get("worker").claims] == [False]


def test_a_third_partys_harness_has_an_mcp_configuration(run):
    printed = run("agent", "add", "worker", "--harness", "toy", "--mcp-config").stdout
    assert json.loads(printed)["AGENTCODE_TOKEN"].startswith("acu_")


def test_a_label_goes_to_what_the_worker_spends(run, host):
    run("run", "--label", "task=checkout", "toy", "request")
    assert [(row.task, row.requests) for row in host.report("task").rows] == [("checkout", 1)]


def test_a_worker_whose_requests_are_not_logged_is_not_said_to_have_spent_nothing(run):
    said = run("run", "--budget", "1", "toy", "ask; ask").stderr
    assert ("has no request in the logs" in said, "$0.00" in said) == (True, False)


def test_a_refusal_does_not_advise_changing_the_agent_that_it_ends(run):
    said = run("run", "--budget", "0", "toy", "request", status=125).stderr
    assert ("Give the run a larger budget" in said, "agent set" in said) == (True, False)


def test_a_worker_does_not_escape_its_budget_in_a_session_that_is_linked_to_another(run, host, home):
    host.access.agents.add("earlier", harness="toy", session="old")
    said = run("run", "--budget", "1", "toy", "session=old; request; request", status=124).stderr
    assert ("`--session old`" in said, (home / "toy.log").exists()) == (True, False)


def test_taking_over_a_session_names_the_agent_that_loses_it(run, host):
    host.access.agents.add("first", harness="toy", session="one")
    subprocess.run(["toy", "session=one; log"], check=True)
    assert "Until now the session counted for first#" in run("run", "--session", "one", "toy", "request").stderr
    assert "No log has the session other," in run("run", "--session", "other", "toy", "request").stderr


def test_a_session_of_another_harness_is_refused_though_only_the_program_names_the_harness(run, host, home):
    history = History(home)
    [session, *_] = history.add(Shape(writers={ClaudeSession: 1}, requests=2))
    refusal = run("run", "--session", session.path.stem, "toy", "request", status=125).stderr
    assert "is a session of claude, not of toy" in refusal
    assert host.access.agents.list() == []
