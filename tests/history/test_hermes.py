"""What is particular to Hermes: sums that change in place, and the upgrade that splits them by model."""

import shutil
import sqlite3
from contextlib import closing
from datetime import timedelta

import pytest

from agentcode_usage import Environment, Host
from agentcode_usage.plugins import hermes
from tests.history.arrivals import record_outputs, write

DATABASE = ".hermes/state.db"
RESUMED = "20261103_100006_f16581"


def change(path, script):
    with closing(sqlite3.connect(path)) as db:
        db.executescript(script)


def exported(host):
    host.history.scan()
    return list(host.history.export())


def test_scans_before_and_after_the_upgrade_give_the_result_of_one(recording, home, tmp_path):
    recording("hermes/upgraded")
    upgraded = shutil.copy(home / DATABASE, tmp_path)
    change(
        home / DATABASE,
        f"""DROP TABLE session_model_usage;
        UPDATE sessions SET input_tokens = 6974, output_tokens = 592, cache_read_tokens = 17760, cache_write_tokens = 0
        WHERE id = '{RESUMED}';
        DELETE FROM messages WHERE timestamp > 1795000000""",
    )
    old = shutil.copy(home / DATABASE, tmp_path / "old.db")
    assert record_outputs() == [283, 592, 641]
    shutil.copy(upgraded, home / DATABASE)
    at_once = exported(Host(data_folder=tmp_path / "fresh"))
    assert exported(Host()) == at_once
    shutil.copy(old, home / ".hermes/state.sync-conflict.db")
    assert exported(Host()) == at_once
    assert record_outputs() == [283, 337, 592, 641]


def test_what_an_old_version_adds_to_a_new_database_counts_once(recording, home):
    recording("hermes/upgraded")
    for added in (10, 20):
        change(home / DATABASE, f"UPDATE sessions SET output_tokens = output_tokens + 10 WHERE id = '{RESUMED}'")
        assert record_outputs() == [added, 283, 337, 592, 641]


def test_a_subagent_counts_into_its_parent_and_a_branch_stands_alone(recording, home):
    recording("hermes/subagent-branch")
    change(home / DATABASE, "UPDATE sessions SET git_branch = 'cart-fix' WHERE parent_session_id IS NULL")
    host = Host()
    found = {s.title: (s.project, s.totals.output, [each.title for each in s.subagents]) for s in host.sessions()}
    assert found == {
        "Shop notes 3": ("/home/dev/shop", 1261, ["Task: child LOOP1"]),
        "Shop notes 3 #2": ("/home/dev/shop", 247, []),
    }
    rows = [row.to_dict() for row in host.report(["branch", "entry"]).rows]
    assert {(row["branch"], row["entry"], row["output"]) for row in rows} == {
        ("cart-fix", "cli", 1261),
        (None, "cli", 247),
    }


@pytest.mark.parametrize(
    ("content", "title"),
    [
        ('\0json:[{"type": "text", "text": "Look at this"}, {"type": "image_url"}]', "Look at this"),
        ('[IMPORTANT: The user has invoked the "plan" skill.]\n\nSteps', "plan"),
        ("[IMPORTANT: You are running as a scheduled cron job. Reply [SILENT].]\n\nCheck the shop", "Check the shop"),
    ],
)
def test_a_title_is_what_was_typed(recording, home, content, title):
    recording("hermes/upgraded")
    with closing(sqlite3.connect(home / DATABASE, isolation_level=None)) as db:
        db.execute("UPDATE messages SET content = ? WHERE session_id = ? AND role = 'user'", [content, RESUMED])
    assert {session.id: session.title for session in Host().sessions()}[RESUMED] == title


def test_calls_without_tokens_are_of_unknown_size(recording, home):
    recording("hermes/upgraded")
    profile = home / ".hermes/profiles/blog/state.db"
    change(profile, "UPDATE sessions SET input_tokens = 0, output_tokens = 0, cache_read_tokens = 0")
    report = Host().report()
    assert (report.totals.output, report.totals.partial, report.gaps) == (1212, True, [])


def test_a_damaged_sum_is_a_gap_and_counts_once_when_it_is_repaired(recording, home):
    recording("hermes/upgraded")
    change(home / DATABASE, "UPDATE session_model_usage SET output_tokens = -337 WHERE output_tokens = 337")
    assert "one of its sums cannot be read" in str(Host().report().gaps)
    assert record_outputs() == [283, 592, 641]
    change(home / DATABASE, "UPDATE session_model_usage SET output_tokens = 337 WHERE output_tokens < 0")
    assert (record_outputs(), Host().report().gaps) == ([283, 337, 592, 641], [])


@pytest.mark.parametrize(
    ("file", "script"),
    [
        ("state.db", "ALTER TABLE session_model_usage RENAME TO session_usage"),
        ("state.db", "ALTER TABLE sessions RENAME COLUMN input_tokens TO prompt_tokens"),
        ("usage.db", "CREATE TABLE calls AS SELECT 5 AS output_tokens"),
    ],
)
def test_a_changed_format_is_a_gap(recording, home, file, script):
    recording("hermes/upgraded")
    change(home / ".hermes" / file, script)
    assert "upgrade agentcode-usage" in str(Host().report().gaps)


@pytest.mark.parametrize(
    ("platform", "root", "env"),
    [
        ("darwin", ".hermes", {}),
        ("win32", "AppData/Local/hermes", {}),
        ("linux", "b", {"HERMES_HOME": "~/b"}),
        ("linux", "b", {"HERMES_HOME": "~/b/profiles/blog"}),
    ],
)
def test_profiles_are_found_and_snapshots_left_alone(recording, home, platform, root, env):
    truth = recording("hermes/upgraded")
    shutil.copytree(home / ".hermes/profiles/blog", home / ".hermes/state-snapshots/1")
    write(home / ".hermes/auth.json", {"role": "assistant", "input_tokens": 5})
    (home / root).parent.mkdir(parents=True, exist_ok=True)
    (home / ".hermes").rename(home / root)
    report = Host(home=home, env=env, platform=platform).report()
    assert (report.totals.output, report.gaps) == (truth["totals"]["output"], [])


@pytest.mark.parametrize(
    ("settings", "days"),
    [
        ("sessions:\n  # auto_prune: true\n  retention_days: 7\ncheckpoints:\n  auto_prune: true\n", None),
        ("sessions:\r\n  auto_prune: true\r\ncheckpoints:\r\n  retention_days: 7\r\n", 90),
        ("model: m\nsessions: {auto_prune: true, retention_days: 14}\n", 14),
    ],
)
def test_retention_follows_the_settings(home, settings, days):
    (home / ".hermes").mkdir()
    (home / ".hermes/config.yaml").write_bytes(settings.encode())
    retentions = {source.retention for source in hermes.usage(Environment(home, {}), [])} - {None}
    assert retentions == ({timedelta(days=days)} if days else set())
