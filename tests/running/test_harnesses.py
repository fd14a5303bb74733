"""What can be checked of the launchers without the real programs, which `make live` runs."""

import json
import sqlite3
import subprocess
from contextlib import closing

import pytest

from agentcode_usage import Host, InputError, Worker


@pytest.fixture
def prepare(tmp_path):
    def prepare(harness, *arguments, **variables):
        fields = {"directory": tmp_path, "variables": variables, "folder": tmp_path / "run", "has_tools": True}
        (tmp_path / "run").mkdir(exist_ok=True)
        return Host().launchers()[harness].prepare(Worker(command=[harness], arguments=list(arguments), **fields))

    return prepare


def test_qwen_keeps_the_systems_own_hooks_and_refuses_to_log_nothing(prepare, tmp_path):
    defaults = tmp_path / "defaults.json"
    defaults.write_text('{"hooks": {"PostToolBatch": ["theirs"]}, "mcpServers": {"theirs": {}}}')
    start = prepare("qwen", "-p", "Go", QWEN_CODE_SYSTEM_DEFAULTS_PATH=str(defaults))
    with open(start.variables["QWEN_CODE_SYSTEM_DEFAULTS_PATH"]) as file:
        settings = json.load(file)
    theirs, ours = settings["hooks"]["PostToolBatch"]
    assert (theirs, "--hold" in str(ours), list(settings["mcpServers"])) == ("theirs", True, ["theirs", "agentcode"])
    assert start.arguments == [f"--session-id={start.sessions[0]}", "-p", "Go"]
    with pytest.raises(InputError, match="no request"):
        prepare("qwen", "--chat-recording=false", QWEN_CODE_SYSTEM_DEFAULTS_PATH=str(defaults))


def test_copilots_sessions_are_those_that_its_process_has_open(prepare, home):
    for session, pid in (("ours", 7), ("theirs", 8)):
        (home / f".copilot/session-state/{session}").mkdir(parents=True)
        (home / f".copilot/session-state/{session}/inuse.{pid}.lock").touch()
    assert list(prepare("copilot").find_sessions(7)) == ["ours"]


def test_the_tool_of_aws_that_is_also_called_copilot_is_left_alone():
    is_free = Host().launchers()["copilot"].is_free
    assert [is_free(arguments) for arguments in (["svc", "deploy"], ["-p", "Go"], [])] == [True, False, False]


def test_droids_hook_names_the_session_whose_totals_are_followed(prepare, tmp_path):
    start = prepare("droid", "exec", "Go")
    with open(start.arguments[1].removeprefix("--settings=")) as file:
        command = json.load(file)["hooks"]["SessionStart"][0]["hooks"][0]["command"]
    event = json.dumps({"session_id": "s", "transcript_path": str(tmp_path / "s.jsonl")})
    subprocess.run(command, shell=True, input=event, text=True, env={"PATH": "/usr/bin:/bin"}, check=True)
    assert list(start.find_sessions(7)) == ["s"]
    assert tmp_path / "s.settings.json" in start.logs


def test_clines_sessions_are_not_those_of_an_earlier_process_with_its_id(prepare, home):
    start = prepare("cline")
    (home / ".cline/data/db").mkdir(parents=True)
    rows = [("ours", 7, 0, "9000-01-01"), ("earlier", 7, 0, "2020-01-01"), ("theirs", 8, 0, "9000-01-01")]
    with closing(sqlite3.connect(home / ".cline/data/db/sessions.db", isolation_level=None)) as db:
        db.execute("CREATE TABLE sessions (session_id, pid, is_subagent, updated_at)")
        db.executemany("INSERT INTO sessions VALUES (?, ?, ?, ?)", rows)
    assert list(start.find_sessions(7)) == ["ours"]
    assert home / ".cline/data/sessions/ours/ours.messages.json" in start.logs


def test_claude_is_refused_if_it_would_log_nothing_and_its_own_folder_is_created(prepare, tmp_path):
    with pytest.raises(InputError, match="unset it"):
        prepare("claude", CLAUDE_CODE_SKIP_PROMPT_HISTORY="1")
    prepare("claude", CLAUDE_CODE_SKIP_PROMPT_HISTORY="0", CLAUDE_CONFIG_DIR=str(tmp_path / "new"))
    assert (tmp_path / "new").is_dir()
