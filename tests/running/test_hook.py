"""The command behind the hook that `agent add --budget-hook` prints."""

import json
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the toy needs GNU date")


def test_it_claims_the_session_that_it_is_handed_from_then_on_and_records_its_stop(run, host):
    def hook(status):
        run("hook", "--agent", agent.reference, input=json.dumps({"session_id": "one"}), status=status)

    subprocess.run(["toy", "session=one; log; log; log"], check=True)
    agent = host.access.agents.add("worker", harness="toy", budget_usd=1)
    hook(0)
    subprocess.run(["toy", "session=one; log"], check=True)
    hook(1)
    assert host.spending()[0].own.requests == 1
    assert [event.reason for event in host.access.trail.events(event="refused")] == ["budget_spent"]


def test_it_fails_on_input_that_it_cannot_read(run, host):
    host.access.agents.add("worker", harness="toy")
    assert "JSON object" in run("hook", "--agent", "worker", input="[", status=2).stderr


def test_it_refuses_in_time_while_the_logs_are_still_being_read(host, home):
    host.access.agents.add("worker", harness="toy", budget_usd=1, session="one")
    subprocess.run(["mkfifo", home / "toy.log"], check=True)  # reading it never ends
    impatient = "from agentcode_usage.cli import hook, main; hook.ANSWER_SECONDS = 0.5; main()"
    command = [sys.executable, "-c", impatient, "hook", "--agent", "worker"]
    done = subprocess.run(command, input="{}", capture_output=True, text=True, timeout=30)
    assert (done.returncode, "still being read" in done.stdout) == (3, True)
