"""`watch` on a terminal and `host.watch()` follow the real programs, and `session` explains what they did."""

import json
import os
import pty
import subprocess

from agentcode_usage import Host
from conftest import COMMAND
from live.programs import Claude, Codex, Goose, OpenCode, each_of
from tests.test_terminal import screen_with

COUNTS = ("input", "output", "cache_read", "cache_write")


@each_of(Claude, Codex, Goose, OpenCode)
def test_each_request_is_seen_once_while_a_terminal_watches_too(program, model, run):
    run("agent", "add", "worker", "--harness", program.harness, "--budget", "50", "--dir", program.project)
    ours, theirs = pty.openpty()
    variables = os.environ | {"COLUMNS": "80", "LINES": "24", "TERM": "xterm"}
    with subprocess.Popen([COMMAND, "watch"], stdout=theirs, env=variables) as view, Host() as host:
        try:
            screen_with(ours, "No session has made a request")
            with host.watch() as watch:
                model.plan += [program.shell("echo one")]
                program.ask("Review the cart")
                program.resume("Now the checkout")
                seen = watch.poll(5) + watch.poll(1) + watch.poll(1)
            screen = screen_with(ours, "for 3 requests", "$50.00")
        finally:
            view.terminate()
    os.close(ours)
    os.close(theirs)
    assert "worker: " in screen
    assert view.returncode == 0
    assert [[getattr(each, name) for name in COUNTS] for each in seen] == [
        [each[name] for name in COUNTS] for each in model.served
    ]
    assert {(each.harness, each.agent) for each in seen} == {(program.harness, "worker")}
    explained = json.loads(run("session", seen[0].top_session[:8], "--json").stdout)
    assert [point["context"] for point in explained["timeline"]] == [
        each["input"] + each["cache_read"] + each["cache_write"] for each in model.served
    ]


@each_of(Claude)
def test_a_running_total_matches_the_log_over_a_subagent_and_a_fork(program, model):
    model.plan += [program.subagent, program.shell("echo one")]
    program.ask("Review the cart")
    program.fork("Try it another way")
    with Host() as host:
        for session in host.sessions():
            more = host.session(session.id).unlisted
            assert [len(more.sessions), *(getattr(more, name) for name in COUNTS)] == [2, 0, 0, 0, 0]
