"""Replies and stored readings, each through the real reader. PYTEST_QUOTA_SAMPLES names another folder of them."""

import json
import os
from datetime import datetime
from pathlib import Path

import pytest

FOLDER = Path(os.environ.get("PYTEST_QUOTA_SAMPLES") or Path(__file__).with_name("samples"))
SAMPLES = [
    pytest.param(index.with_name(name), expected, id=f"{index.parent.name}/{name}")
    for index in sorted(FOLDER.glob("*/expected.json"))
    for name, expected in json.loads(index.read_text("utf-8")).items()
]
assert SAMPLES, f"no samples in {FOLDER}"


def stage(machine, provider, sample):
    body = sample.get("body_text", sample.get("body"))
    match sample["source"]:
        case "http":
            machine.log_in(provider)
            machine.serve(body, sample["status"], sample["headers"])
        case "config_cache":
            machine.write(".claude.json", body)
        case "rollout":
            machine.write(".codex/sessions/2027/01/02/rollout-1.jsonl", *body)
        case "cli_log":
            machine.write(".grok/logs/unified.jsonl", *body)
        case "get_usage" | "app_server":
            machine.install(provider, f"input(); print('noise'); print({json.dumps(body)!r})")
        case "statusline" | "rate_limit_event":
            machine.host().quota.receive(body)


def to_the_second(instant):
    return instant and instant.strftime("%Y-%m-%dT%H:%M:%SZ")


def in_order(windows):
    return sorted(windows, key=lambda each: (each["scope"], str(each["name"]), each["window_seconds"] or 0))


@pytest.mark.parametrize(("file", "expected"), SAMPLES)
def test_a_sample_gives_its_windows_or_its_error(machine, file, expected):
    sample = json.loads(file.read_text("utf-8"))
    machine.now = datetime.fromisoformat(sample["now"])
    stage(machine, file.parent.name, sample)

    compare(machine, machine.read(file.parent.name), expected, machine.token)


def compare(machine, found, expected, token):
    if "error" in expected:
        assert (found.status, found.kind) == ("error", expected["error"])
        if "retry_after_seconds" in expected:
            assert found.retry_after_seconds == (expected["retry_after_seconds"] or 300)
    else:
        windows = [
            {
                "scope": row.scope,
                "name": row.name,
                "used_percent": pytest.approx(row.percent, abs=0.01),
                "window_seconds": row.window_seconds,
                "resets_at": to_the_second(row.resets_at),
            }
            for row in found.rows
        ]
        assert in_order(windows) == in_order(expected["windows"])
        facts = {"plan": found.plan, "blocked": found.blocked, "observed_at": to_the_second(found.observed_at)}
        facts |= {"has_room": found.has_room, "balance": found.credits and found.credits.to_dict()}
        assert facts == {key: expected.get(key, fact) for key, fact in facts.items()}
    kept = found.model_dump_json() + "".join(file.read_text() for file in machine.home.glob(".cache/**/*.json"))
    assert [text for text in [token, *expected.get("must_not_appear", [])] if text in kept] == []
