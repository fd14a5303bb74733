"""What those who come from ccusage type gets our equivalent."""

import shlex

import pytest
from click.testing import CliRunner

from agentcode_usage.cli import cli


def refusal(line):
    result = CliRunner().invoke(cli, shlex.split(line))
    assert (result.exit_code, result.stdout) == (2, "")
    return result.stderr


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ("daily", "report --by day"),
        ("monthly -b -j", "report --by month,model --json"),
        ("weekly --since=20261201 -z UTC --offline", "report --by week --since 2026-12-01 --tz UTC"),
        ("codex daily --instances", "report --by day,project --harness codex"),
        ("claude", "report --by day --harness claude"),
        ("session", "report --by session"),
        ("report --breakdown", "report --by day,model"),
        ("blocks --active", "quota"),
    ],
)
def test_a_command_gets_an_equivalent_that_runs(theirs, ours):
    assert f"`agentcode-usage {ours}`" in refusal(theirs)
    assert CliRunner().invoke(cli, ours.split()).exit_code == 0


def test_an_option_gets_advice_and_other_mistakes_get_none():
    assert "never go online" in refusal("--offline")
    assert "session ID" in refusal("session --id 7f3a")
    assert "No such command 'dayly'" in refusal("dayly")
    assert "day,project" not in refusal("quota -i")


@pytest.mark.parametrize("line", ["", "report --json"])
def test_a_list_of_folders_is_refused_unless_it_is_one_folder(line, home, monkeypatch):
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", f"{home}/a,b")
    assert "CLAUDE_CONFIG_DIR takes one folder" in (error := refusal(line))
    assert "`claude = [...]` under [locations]" in error
    (home / "a,b").mkdir()
    assert CliRunner().invoke(cli, line.split()).exit_code == 0
