"""A released ledger gains the labels that its rows and its remaining logs hold."""

import shutil

from agentcode_usage import Environment
from tests.released.homes import write_logs


def requests_by(host, key, **selection):
    return {getattr(row, key): row.requests for row in host.report(key, **selection).rows}


def test_the_logs_that_remain_give_the_labels_of_a_first_reading(release, home, tmp_path):
    write_logs(home, release.now)
    release.restore("ledger")
    release.adopt_logs()
    upgraded, fresh = release.host(), release.host(data_folder=tmp_path / "fresh")
    harnesses = ["claude", "codex", "gemini", "goose", "opencode", "pi"]
    for key in ("subagent", "effort", "entry", "channel"):
        expected = requests_by(fresh, key, harness=harnesses)
        assert len(expected) > 1
        assert requests_by(upgraded, key, harness=harnesses) == expected


def test_an_account_gets_the_history_of_logs_that_were_deleted_since_the_last_scan(release, home):
    write_logs(home, release.now)
    release.restore("ledger")
    release.adopt_logs()
    shutil.rmtree(home / ".claude/projects")
    with Environment(home, {}).config_file.open("a") as config:
        config.write('\n[accounts.personal]\nharness = "claude"\npath = "~/.claude"\n')
    host = release.host()
    claude = requests_by(host, "harness")["claude"]
    assert requests_by(host, "account")["personal"] == claude > 0
