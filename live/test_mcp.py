"""A program that is given exactly what `agent add --mcp-config` prints can use its agent's domains, and no others."""

import json
import os
import re
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import pytest

from live.programs import Claude, Codex, Goose, PydanticAi, each_of
from live.programs.base import write

every_client = each_of(Claude, Codex, Goose, PydanticAi)


def log_quota(folder, percent):
    """Grok's log is a stored reading that none of these programs writes to."""
    line = {"ts": datetime.now(UTC).isoformat(), "msg": "billing: fetched credits config"}
    line["ctx"] = {"config": {"creditUsagePercent": percent}}
    write(folder / "logs/unified.jsonl", json.dumps(line) + "\n")


def command_lines_below(pid):
    for children in Path(f"/proc/{pid}/task").glob("*/children"):
        with suppress(OSError):  # it has just ended
            for child in children.read_text().split():
                yield Path(f"/proc/{child}/cmdline").read_text().replace("\0", " ")
                yield from command_lines_below(child)


@pytest.fixture
def add(run, program):
    """Add the program as an agent, and give its token."""

    def add(domains, env=None):
        added = run(
            "agent", "add", "worker", "--harness", program.harness, "--domains", domains, "--mcp-config", env=env
        )
        program.use_mcp_config(added.stdout)
        return re.search(r'AGENTCODE_TOKEN\W+"(.+?)"', added.stdout)[1]

    return add


@pytest.fixture
def call(program, model):
    """Have the model call a tool, and give what it was told."""

    def call(tool):
        model.plan.append(program.mcp(tool))
        program.ask("How much is left?")
        return model.last_tool_result()

    return call


def parsed(result):
    """Programs put words of their own around a tool's JSON."""
    assert '{"ok":true' in result
    return json.JSONDecoder().raw_decode(result, result.index('{"ok":true'))[0]


def remaining_percent(result):
    [grok] = [each for each in parsed(result)["snapshot"]["providers"] if each["provider"] == "grok"]
    return grok.get("remainingPercent")


@every_client
def test_the_model_reads_the_quota_and_the_token_is_on_no_command_line(add, call, model, home, run):
    log_quota(home / ".grok", 37)
    token = add("usage")
    seen = set()
    model.on_request = lambda: seen.update(command_lines_below(os.getpid()))
    assert remaining_percent(call("usage_read")) == 63
    assert any("-m agentcode_usage mcp" in line for line in seen)
    assert token not in str([seen, model.requests])
    [event] = map(json.loads, run("audit", "--agent", "worker", "--event", "succeeded", "--json").stdout.splitlines())
    assert "usage_read" in event.values()


@every_client
def test_the_server_finds_a_store_that_xdg_variables_moved(add, call, folders, program, home):
    moved = folders("moved")
    program.variables |= moved
    log_quota(home / ".grok", 58)
    add("usage", env=moved)
    assert remaining_percent(call("usage_read")) == 42


@each_of(Claude, Codex, Goose)
def test_the_server_finds_a_login_that_a_variable_moved(add, call, program, tmp_path):
    program.variables["GROK_HOME"] = str(tmp_path / "grok")
    log_quota(tmp_path / "grok", 71)
    add("usage")
    assert remaining_percent(call("usage_read")) == 29


@every_client
def test_a_program_with_a_home_of_its_own_reaches_the_owners_store(add, call, folders, program, home):
    program.variables |= folders("apart", with_home=True)
    log_quota(home / ".grok", 12)
    add("usage")
    assert remaining_percent(call("usage_read")) == 88


@every_client
def test_a_child_without_the_domain_cannot_read_the_quota(add, call, model, home, run):
    log_quota(home / ".grok", 37)
    parent = run("agent", "add", "lead", "--harness", "claude", "--domains", "spend").stdout.strip()
    add("usage,spend", env={"AGENTCODE_TOKEN": parent})
    assert [agent["name"] for agent in parsed(call("spend_read"))["agents"]] == ["worker"]
    assert "usage_read" not in json.dumps(model.requests)
    assert "usage_read" in call("usage_read")  # the program's own complaint about a tool that it was not offered
    assert "remainingPercent" not in json.dumps(model.requests)
