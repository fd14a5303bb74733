"""How Kilo, OpenClaw, Hermes, Kimi and Grok Build are started, and how their sessions are learned."""

import json
import os
import sqlite3
from contextlib import closing

import pytest

from agentcode_usage import Host, InputError, Worker

ID = "01a2d6fd-a372-7231-b5b2-fbf47fcb71b0"


@pytest.fixture
def start(home, tmp_path):
    def start(harness, *arguments, version="2.11.1", **fields):
        command = ["/bin/sh", "-c", f"echo '{version}'"]
        worker = Worker(
            command=command, arguments=[*arguments], directory=home, variables={}, folder=tmp_path, **fields
        )
        return Host().launchers()[harness].prepare(worker)

    return start


@pytest.mark.parametrize(
    ("command", "option", "version"),
    [
        (["grok", "-p", "hi"], "--session-id", ""),
        (["grok", "-r", ID, "--fork-session"], "--session-id", ""),
        (["openclaw", "--profile", "work", "agent", "--local", "-m", "hi"], "--session-id", ""),
        (["kimi", "--quiet", "-p", "hi"], "--session", "kimi, version 1.50.0"),
    ],
)
def test_a_new_session_is_chosen(start, command, option, version):
    started = start(*command, version=version)
    arguments = list(started.arguments)
    at = arguments.index(option)
    assert list(started.sessions) == [arguments[at + 1]] != [ID]
    assert arguments[:at] + arguments[at + 2 :] == command[1:]


@pytest.mark.parametrize("command", [["grok", "-r", ID], ["openclaw", "agent", "--local", "--session-id", ID]])
def test_a_named_session_is_claimed_as_it_is(start, command):
    started = start(*command)
    assert (list(started.arguments), list(started.sessions)) == (command[1:], [ID])


def test_groks_sessions_are_those_that_it_writes_to(start, home):
    for id in ("written", "read"):
        (home / ".grok/sessions/shop" / id).mkdir(parents=True)
        (home / ".grok/sessions/shop" / id / "events.jsonl").touch()
    with (
        open(home / ".grok/sessions/shop/written/events.jsonl", "a"),
        open(home / ".grok/sessions/shop/read/events.jsonl"),
    ):
        assert list(start("grok", "-c").find_sessions(os.getpid())) == ["written"]


def test_kimi_codes_sessions_are_those_that_it_has_locked(start, home):
    (locks := home / ".kimi-code/locks/sessions").mkdir(parents=True)
    for pid in (7, 8):
        (locks / f"session_{pid}.lock").write_text(json.dumps({"version": 1, "pid": pid}))
    assert list(start("kimi", "-c").find_sessions(7)) == ["session_7"]


def test_hermes_sessions_are_found_by_their_source_in_any_profile(start, home):
    (profile := home / ".hermes/profiles/blog").mkdir(parents=True)
    started = start("hermes", "-p", "blog", "-z", "hi")
    assert list(started.find_sessions(7)) == []
    with closing(sqlite3.connect(profile / "state.db", isolation_level=None)) as db:
        db.execute("CREATE TABLE sessions (id, source)")
        db.execute(
            "INSERT INTO sessions VALUES ('other', 'cli'), ('own', ?)", [started.variables["HERMES_SESSION_SOURCE"]]
        )
    assert list(started.find_sessions(7)) == ["own"]
    assert list(start("hermes", "-r", "other").sessions) == ["other"]


def test_kilo_gets_opencodes_plugin_under_its_own_variables(start):
    variables = start("kilo", "run", "hi", has_tools=True).variables
    config = json.loads(variables["KILO_CONFIG_CONTENT"])
    assert (len(config["plugin"]), list(config["mcp"]), variables["KILO_NO_DAEMON"]) == (1, ["agentcode"], "1")


@pytest.mark.parametrize(
    ("command", "fields", "advice"),
    [
        (["openclaw", "agent", "-m", "hi"], {}, "only `openclaw agent --local`"),
        (["openclaw", "gateway"], {}, "only `openclaw agent --local`"),
        (["hermes", "gateway"], {}, "use `hermes chat`"),
        (["hermes", "-r", "a title"], {}, "no session with the id"),
        (["grok", "agent", "stdio"], {}, "use `grok` or `grok -p`"),
        (["kimi"], {"version": "0.43.1"}, "2.11 or later"),
        (["kimi", "--quiet", "-C"], {"version": "kimi, version 1.50.0"}, "resume only with --session ID"),
    ],
)
def test_what_cannot_be_followed_is_refused_with_advice(start, command, fields, advice):
    with pytest.raises(InputError, match=advice):
        start(*command, **fields)
