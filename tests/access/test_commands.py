import json
import shlex
import tomllib

import pytest
from click.testing import CliRunner

from agentcode_usage import Host
from agentcode_usage.cli import cli


def command(line, token=None, status=0):
    result = CliRunner().invoke(cli, line, env={"AGENTCODE_TOKEN": token, "COLUMNS": "200"}, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def add(line, token=None):
    return json.loads(command(f"agent add {line} --harness claude --json", token).stdout)


def listed(token=None):
    return {agent["name"]: agent for agent in json.loads(command("agent list --json", token).stdout)["agents"]}


def test_an_agent_spawns_with_its_token_and_is_told_what_was_dropped(run):
    parent = add("parent --domains usage --max-uses 3 --expires 2h --budget $5")
    arguments = ["agent", "add", "child", "--harness", "codex", "--domains", "usage, spend", "--json"]
    child = json.loads(run(*arguments, env={"AGENTCODE_TOKEN": parent["token"]}).stdout)
    assert Host().access.authenticate(child.pop("token")).name == "child"
    dropped = [{"domain": "spend", "reason": "not_held_by_parent"}]
    assert child == {"name": "child", "granted": ["usage"], "dropped": dropped}
    command("agent link child --session abc", parent["token"])
    command("agent revoke child", parent["token"])
    [shown] = listed(parent["token"]).values()
    assert (shown["parent"], shown["state"], shown["uses_left"]) == ("parent", "revoked", 3)
    assert all(word in command("agent list").stdout for word in ("revoked", "3 left", "$5.00", "abc"))


@pytest.mark.parametrize("line", ["audit", "domains set usage on --harness claude", "agent choose x usage on"])
def test_the_owners_commands_are_refused_under_any_token(line):
    for token in (add("worker")["token"], ""):
        assert "the owner's" in command(line, token, status=2).stderr


@pytest.mark.parametrize("token", ["", "unknown"])
def test_an_empty_or_unknown_token_is_never_the_owner(token):
    assert "AGENTCODE_TOKEN" in command("agent add x --harness claude", token, status=2).stderr
    assert listed() == {}


@pytest.mark.parametrize(
    "wrong",
    ["--expires soon", "--budget lots", "--budget ''", "--max-uses 0", "--domains nope", "--parent x", "--dir ''"],
)
def test_a_wrong_call_exits_2_and_adds_nobody(wrong):
    command(f"agent add x --harness claude {wrong}", status=2)
    assert listed() == {}


def test_defaults_and_choices_are_read_and_changed():
    command("domains set usage on --harness claude")
    command("agent choose picky usage off")
    shown = {domain["id"]: domain for domain in json.loads(command("domains --json").stdout)["domains"]}["usage"]
    assert (shown["defaults"]["claude"]["on"], shown["defaults"]["codex"]["on"]) == (True, False)
    assert "usage_read" in command("domains").stdout
    assert json.loads(command("agent choose picky --json").stdout)["choices"] == {"usage": False}
    assert (add("plain")["granted"], add("picky")["granted"], add("none --domains ''")["granted"]) == (
        ["usage"],
        [],
        [],
    )


@pytest.mark.parametrize(
    ("harness", "server_in"),
    [
        ("claude", lambda text: json.loads(text)["mcpServers"]),
        ("codex", lambda text: tomllib.loads(text)["mcp_servers"]),
    ],
)
def test_the_mcp_configuration_has_the_token_in_the_environment_only(harness, server_in):
    server = server_in(command(f"agent add x --harness {harness} --mcp-config").stdout)["agentcode"]
    token = server.pop("env")["AGENTCODE_TOKEN"]
    assert Host().access.authenticate(token).name == "x"
    assert token not in str(server)


def test_the_goose_configuration_has_the_token_under_envs():
    new = json.loads(command("agent add x --harness goose --mcp-config --json").stdout)
    assert json.loads(new["mcp_config"].partition("\n    envs: ")[2])["AGENTCODE_TOKEN"] == new["token"]
    assert new["mcp_config"].count(new["token"]) == 1


def test_audit_lists_and_filters_the_trail():
    access = Host().access
    for name in ("a", "b"):
        with access.gate.enter(access.authenticate(add(name)["token"]), "send", "to\x1b[2J"):
            pass

    def events(options):
        lines = command(f"audit --json {options}").stdout.splitlines()
        return [(event["agent"], event["event"]) for event in map(json.loads, lines)]

    assert events("--agent a --since 1h") == [("a", "added"), ("a", "allowed"), ("a", "succeeded")]
    assert events("--event added") == [("a", "added"), ("b", "added")]
    assert events("--kind send --last 3") == [("a", "succeeded"), ("b", "allowed"), ("b", "succeeded")]
    assert events("--until 2020-01-01") == []
    assert "send to\ufffd[2J" in command("audit").stdout


def test_only_the_owner_is_told_why_a_plugin_failed(tmp_path, monkeypatch):
    (tmp_path / "leaky_plugin.py").write_text("raise RuntimeError('/secret/path')")
    (tmp_path / "leaky-1.dist-info").mkdir()
    (tmp_path / "leaky-1.dist-info/METADATA").write_text("Name: leaky\nVersion: 1")
    (tmp_path / "leaky-1.dist-info/entry_points.txt").write_text("[agentcode]\nleaky = leaky_plugin")
    monkeypatch.syspath_prepend(tmp_path)
    for line in ("domains", "quota"):
        assert "/secret/path" in command(line).stderr
        assert "/secret/path" not in command(line, "any token").output
    assert json.loads(command("domains --json", add("x")["token"]).stdout)["errors"]["leaky"].endswith("can see why")


def test_a_revoked_workers_hook_does_not_pass_for_a_new_agent_of_its_name():
    hook = json.loads(add("w --budget 1 --dir . --budget-hook")["budget_hook"])
    words = shlex.split(hook["hooks"]["PostToolBatch"][0]["hooks"][0]["command"])
    [agent] = [word for word in words if "--agent" in word]
    command(["guard", agent])
    command("agent revoke w")
    add("w --budget 1 --dir .")
    command("guard --agent w")
    assert "has ended" in command(["guard", agent], status=1).stdout


@pytest.mark.parametrize("line", ["add new --harness claude", "set worker"])
@pytest.mark.parametrize("budget", ["1e30", "-1", "nan", "lots"])
def test_a_wrong_budget_is_told_what_one_looks_like(line, budget):
    add("worker")
    said = command(f"agent {line} --budget {budget}", status=2).stderr
    assert said == "Error: the budget must be an amount in dollars from 0 to 1,000,000,000,000, such as 2.50\n"
