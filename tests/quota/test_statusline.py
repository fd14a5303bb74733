import json
import time
from datetime import UTC, datetime

import pytest

from .test_accounts import add_account
from .test_commands import invoke
from .test_spending import HAIKU, SONNET, log

COUNTS = {"input_tokens": 4000, "output_tokens": 9, "cache_creation_input_tokens": 0, "cache_read_input_tokens": 20000}


def line(*options, **fields):
    message = {
        "model": {"display_name": "Opus"},
        "cost": {"total_cost_usd": 0.415},
        "context_window": {"context_window_size": 200000, "current_usage": COUNTS, "used_percentage": 12},
        "rate_limits": {"five_hour": {"used_percentage": 7, "resets_at": time.time() + 7250}},
    }
    return invoke("statusline", *options, input=json.dumps(message | fields)).stdout.removesuffix("\n")


def test_the_usual_line_has_the_sessions_context_and_cost():
    assert line() == "Opus | 5h 7% (resets in 2h) | 12% context | $0.42 session | $0.00 today"


@pytest.mark.parametrize(
    ("template", "fields", "shown"),
    [
        ("{{{model}}} {5h} for {5h_reset}, {7d}", {}, "{Opus} 7% for 2h, ?"),
        ("{account} | week {7d} | {context_tokens} | end", {}, "24.0K | end"),
        ("{context}", {"context_window": {"context_window_size": 48000, "current_usage": COUNTS}}, "50%"),
        ("{context} | {session_cost} | {model}", {"context_window": {"used_percentage": None}, "cost": 3}, "Opus"),
        ("{model}", {"model": {"display_name": "{today}"}}, "{today}"),
    ],
)
def test_a_format_is_filled_without_reading_history(machine, template, fields, shown):
    assert line("--format", template, **fields) == shown
    assert not (machine.host().environment.data_folder / "ledger.db").exists()


@pytest.mark.parametrize(
    ("template", "message"),
    [("{modle}", "did you mean 'model'"), ("{model", "brace"), ("{model:>9}", "no options"), ("{model.x}", "no field")],
)
def test_a_wrong_format_is_refused(template, message):
    done = invoke("statusline", "--format", template, input="{}")
    assert (done.exit_code, message in done.stderr) == (2, True)


def test_each_account_is_shown_its_own_limits_and_cost(machine, monkeypatch):
    machine.now, work = datetime.now(UTC), add_account(machine, "claude")
    log(machine, SONNET, 0)
    log(machine, HAIKU, 0, work.name)
    template, full = "{account} | {5h} | {today_cost}", {"five_hour": {"used_percentage": 99}}

    assert line("--format", template, rate_limits=full) == "99% | $0.30"
    assert line("--format", template, transcript_path=str(work / "projects/shop/s.jsonl")) == "work | 7% | $0.10"
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(work))
    assert line("--format", template) == "work | 7% | $0.10"
