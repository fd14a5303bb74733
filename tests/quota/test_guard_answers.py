"""What `guard` and `quota` say of an old reading, and of the login that the environment selects."""

from datetime import UTC, datetime, timedelta

import pytest


@pytest.mark.parametrize(
    ("percent", "hours", "room", "status"), [(100, 2, False, 1), (99, 2, None, 3), (100, -0.1, None, 3)]
)
def test_an_old_reading_shows_no_room_while_a_full_window_awaits_its_reset(machine, run, percent, hours, room, status):
    now = datetime.now(UTC)
    machine.now = now - timedelta(minutes=20)
    window = {"used_percentage": percent, "resets_at": now.timestamp() + hours * 3600}
    machine.host().quota.receive({"rate_limits": {"five_hour": window}})
    found = machine.read("claude", after=1200)
    assert (found.stale, found.has_room) == (True, room)
    assert "20m old" in run("guard", "--provider", "claude", status=status).stdout


def test_a_full_window_outlasts_a_failure_to_ask_again_but_not_a_new_answer(machine, run):
    now = datetime.now(UTC)
    machine.now = now - timedelta(minutes=20)
    machine.log_in("codex")
    window = {"used_percent": 100, "reset_at": now.timestamp() + 7200}
    machine.serve({"rate_limit": {"primary_window": window}})
    assert machine.read("codex").has_room is False
    machine.serve({}, 500)
    assert "no room" in run("guard", "--provider", "codex", status=1).stdout
    machine.serve({"rate_limit": {"primary_window": window | {"used_percent": 3}}})
    assert machine.read("codex", after=1300).has_room is True


def test_guard_names_the_account_that_the_environment_selects(machine, run, home):
    (home / "work").mkdir()
    machine.configure('[accounts.work]\nharness = "claude"\npath = "~/work"\n')
    done = run("guard", "--provider", "claude", env={"CLAUDE_CONFIG_DIR": str(home / "work")}, status=3)
    assert done.stdout.startswith("claude (work): room unknown")


def test_a_list_of_folders_is_named_as_the_mistake(machine, run):
    shown = run("quota", env={"CLAUDE_CONFIG_DIR": "a,b"}).stdout
    assert "CLAUDE_CONFIG_DIR takes one folder, not a list" in " ".join(shown.split())
