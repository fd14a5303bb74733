import json
import re
import time
from datetime import UTC, datetime, timedelta

import pytest
from click.testing import CliRunner

from agentcode_usage.cli import cli


def invoke(*arguments, input=None):
    return CliRunner().invoke(cli, arguments, input=input, catch_exceptions=False)


@pytest.mark.parametrize(
    ("used", "minimum", "status"),
    [(80, "20", 0), (80, "20.5", 1), (100, "0", 1), (None, "0", 3), (80, "101", 2), (80, "nan", 2)],
)
def test_guard_exits_by_the_room(machine, used, minimum, status):
    machine.log_in("codex")
    machine.serve({"rate_limit": {"primary_window": {"used_percent": used}}})
    assert invoke("guard", "--provider", "codex", "--min-remaining", minimum).exit_code == status


@pytest.mark.parametrize(("provider", "status"), [("zai", 3), ("grock", 2)])
def test_guard_never_passes_a_provider_it_cannot_read(provider, status):
    assert invoke("guard", "--provider", provider).exit_code == status


def test_statusline_shows_and_saves_the_reading_and_launches_nothing(machine, run):
    machine.install("claude", f"open({str(machine.home / 'launched')!r}, 'w')")
    window = {"used_percentage": 7, "resets_at": time.time() + 7250}
    message = {"model": {"display_name": "Opus\x1b"}, "rate_limits": {"five_hour": window}}

    assert run("statusline", input=json.dumps(message)).stdout.startswith("Opus\ufffd | 5h 7% (resets in 2h)")
    assert json.loads(invoke("quota", "--json").stdout)["providers"][0]["remainingPercent"] == 93
    assert not (machine.home / "launched").exists()


@pytest.mark.parametrize("input", ["", "not JSON", "[]", '{"rate_limits": {"five_hour": 3}}'])
def test_statusline_gives_one_line_whatever_it_is_handed(input):
    done = invoke("statusline", input=input)
    assert (done.exit_code, done.stdout.count("\n")) == (0, 1)


def test_quota_draws_bars_beside_errors(machine):
    machine.log_in("codex")
    window = {"used_percent": 50, "limit_window_seconds": 18000, "reset_after_seconds": 3650}
    machine.serve({"plan_type": "pro", "rate_limit": {"primary_window": window}})
    shown = " ".join(invoke("quota").stdout.split())

    assert "Codex (pro) has room" in shown
    assert f"5-hour window {'█' * 10}{'░' * 10} 50% resets in 1h" in shown
    assert re.search(r"1h No login was found for claude, .*grok, .*zai\.$", shown)
    assert invoke("quota", "--provider", "grok").stdout.startswith("Grok  No login was found. Log in")


def test_the_demo_has_todays_cost_a_provider_near_its_limit_and_an_error_row():
    assert invoke("statusline", "--demo", input="{}").stdout.startswith("$")
    providers = json.loads(invoke("quota", "--demo", "--json").stdout)["providers"]
    assert [each["remainingPercent"] or each["status"] for each in providers] == [48, 4, "error", 89, "ok"]


def log_request(machine, model, at):
    message = {"id": f"msg_{at.timestamp()}", "model": model, "usage": {"input_tokens": 10**6, "output_tokens": 0}}
    line = {"type": "assistant", "sessionId": "s", "timestamp": at.isoformat(), "message": message}
    machine.write(f".claude/projects/shop/{at.timestamp()}.jsonl", line)


def test_statusline_counts_unpriced_use_but_not_the_future(machine):
    log_request(machine, "claude-sonnet-4-5", datetime.now(UTC) + timedelta(days=3))
    assert invoke("statusline", input="{}").stdout == "$0.00 today\n"
    log_request(machine, "no-such-model", datetime.now(UTC))
    assert invoke("statusline", input="{}").stdout == "1 request today, unpriced\n"


def test_statusline_says_when_history_cannot_be_kept_or_read(machine):
    log_request(machine, "claude-sonnet-4-5", datetime.now(UTC))
    data = machine.host().environment.data_folder
    data.parent.mkdir(parents=True)
    data.write_text("not a folder, so nothing can be written in it")
    line = invoke("statusline", input="{}").stdout
    assert (line[0], "not kept" in line) == ("$", True)

    data.unlink()
    data.mkdir()
    (data / "ledger.db").write_text("no database" * 100)
    assert "cost unknown" in invoke("statusline", input="{}").stdout
