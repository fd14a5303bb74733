"""What `agent add` prints for a harness, started here as the harness would. `live/` uses the real programs."""

import json
import os
import shutil
import subprocess
import sys
import tomllib

import pytest

from agentcode_usage import Environment, Host, Source
from agentcode_usage.cli.agent_config import config_writers

POWERSHELL = shutil.which("pwsh")  # found at import, since the tests empty PATH


@pytest.fixture(params=["default", "moved"])
def owners_variables(request, tmp_path):
    return {"XDG_DATA_HOME": str(tmp_path / "it's ünusual")} if request.param == "moved" else {}


def test_the_server_finds_its_store_whatever_the_harness_has_set(run, owners_variables, tmp_path):
    added = run("agent", "add", "w", "--harness", "codex", "--mcp-config", env=owners_variables)
    server = tomllib.loads(added.stdout)["mcp_servers"]["agentcode"]
    assert server["required"] is True
    run("mcp", env={"HOME": str(tmp_path / "apart"), "XDG_DATA_HOME": str(tmp_path / "other")} | server["env"])


def test_the_hook_finds_its_store_whatever_the_harness_has_set(run, owners_variables, tmp_path):
    added = run("agent", "add", "w", "--harness", "claude", "--budget-hook", env=owners_variables)
    command = json.loads(added.stdout)["hooks"]["PostToolBatch"][0]["hooks"][0]["command"]
    variables = os.environ | {"XDG_DATA_HOME": str(tmp_path / "other")}
    done = subprocess.run(command, shell=True, env=variables, capture_output=True, text=True, check=True)
    assert (done.stdout, done.stderr) == ("", "w: has room.\n")


def test_codex_is_told_to_pass_on_every_variable_that_moves_logs_but_no_value(run):
    printed = run("agent", "add", "w", "--harness", "codex", "--mcp-config", env={"ZAI_API_KEY": "made-up"}).stdout
    plugins = Host().plugins
    answers = [plugins.call(name, "usage", Source, locations=[]) for name in plugins.implementing("usage")]
    declared = {name for answer in answers for source in answer.results for name in source.variables}
    assert {"CODEX_HOME"} < declared < set(tomllib.loads(printed)["mcp_servers"]["agentcode"]["env_vars"])
    assert "made-up" not in printed


def test_a_configuration_is_utf_8_whatever_the_consoles_encoding(run, tmp_path):
    variables = {"HOME": str(tmp_path / "José 田中"), "PYTHONIOENCODING": "cp1252"}
    printed = run("agent", "add", "w", "--harness", "claude", "--mcp-config", env=variables).stdout
    assert json.loads(printed)["mcpServers"]["agentcode"]["env"]["HOME"] == variables["HOME"]


def printed_on_windows(home, variables, agent):
    with Host(home=home, env=variables, platform="win32") as host:
        writers = config_writers(host, "claude", mcp_config=True, budget_hook=True)
        return {key: json.loads(write(agent)) for key, write in writers.items()}


@pytest.fixture
def agent():
    with Host() as host:
        return host.access.agents.add("w", harness="claude")


def test_on_windows_the_server_is_given_the_folder_of_the_owners_store(tmp_path, agent):
    owner = Environment(tmp_path / "José", {"LOCALAPPDATA": str(tmp_path / "local")}, platform="win32")
    variables = printed_on_windows(owner.home, owner.variables, agent)["mcp_config"]["mcpServers"]["agentcode"]["env"]
    assert variables["USERPROFILE"] == str(owner.home)
    assert Environment(tmp_path / "apart", variables, platform="win32").data_folder == owner.data_folder


def windows_hook(home, agent):
    hooks = printed_on_windows(home, {}, agent)["budget_hook"]["hooks"]
    assert hooks["UserPromptSubmit"] == hooks["PostToolBatch"]
    return hooks["PostToolBatch"][0]["hooks"][0]


def test_on_windows_the_hook_names_powershell_and_is_quoted_for_it(home, agent):
    hook = windows_hook(home / "O'Neil\u2019s $x", agent)
    assert (hook["shell"], hook["onFailure"]) == ("powershell", "block")
    assert hook["command"].startswith(f"$env:LOCALAPPDATA = '{home}/O''Neil\u2019\u2019s $x/AppData/Local'; ")
    assert f"& '{sys.executable}' '-P' '-m' 'agentcode_usage' 'hook' '--agent={agent.reference}'" in hook["command"]


@pytest.mark.skipif(not POWERSHELL, reason="PowerShell is not installed")
def test_in_powershell_the_hook_stops_the_run_unless_the_agent_has_room(home, agent):
    def answer(command):
        words, variables = [POWERSHELL, "-NoProfile", "-Command", command], os.environ | {"PATH": os.defpath}
        done = subprocess.run(words, env=variables, capture_output=True, check=True)
        return json.loads(done.stdout or "{}").get("continue", True)

    with Host() as host:
        command = windows_hook(home / "O'Neil\u2019s $x", agent)["command"]
        assert answer(command) is True
        assert answer(command.replace(sys.executable, "no-python")) is False
        host.access.agents.revoke("w")
        assert answer(command) is False
