"""What `agent add` prints for a harness, started here as the harness would. `live/` uses the real programs."""

import json
import os
import subprocess
import tomllib

import pytest

from agentcode_usage import Host, Source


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
