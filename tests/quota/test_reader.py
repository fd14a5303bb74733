import asyncio
import multiprocessing
import os
import sys
import threading
from datetime import timedelta

import pytest

from agentcode_usage import ConfigError, QuotaProvider, QuotaSource, Reading, Snapshot, Window, hookimpl

HOUR = 3600
# One reply that each provider reads as 40% used.
REPLY = {
    "five_hour": {"utilization": 40},
    "rate_limit": {"primary_window": {"used_percent": 40}},
    "config": {"creditUsagePercent": 40},
    "data": {"limits": [{"type": "CREDIT_LIMIT", "percentage": 40}]},
}


def read_plugin(machine, deadline=5, **sources):
    class Plugin:
        @hookimpl
        def quota(self):
            for name, read in sources.items():
                yield QuotaProvider(name=name, label=name, sources=[QuotaSource("API", read)], login=str)

    return machine.host(plugins={"mine": Plugin()}, entry_points=False).quota.read(deadline=deadline).providers


def test_a_provider_that_fails_or_hangs_is_an_error_row_beside_the_others(machine):
    def crash(probe):
        raise OSError("/home/me/auth.json")

    never = threading.Event()
    rows = read_plugin(machine, 0.3, a=crash, b=lambda probe: never.wait(), c=lambda probe: Reading([Window(1)]))
    never.set()

    assert [row.kind or row.status for row in rows] == ["provider_error", "network", "ok"]
    assert "auth.json" not in rows[0].model_dump_json()
    assert (rows[0].rows, rows[0].remaining_percent) == ([], None)


def test_a_hook_that_fails_is_an_error_row_and_only_the_owner_learns_why(machine):
    class Broken:
        @hookimpl
        def quota(self):
            raise ValueError("secret")

    quota = machine.host(plugins={"broken": Broken()}, entry_points=False).quota
    assert [(row.provider, row.kind) for row in quota.read().providers] == [("broken", "provider_error")]
    assert "secret" not in quota.read().model_dump_json()
    assert "secret" in quota.providers()[0].error


def test_the_snapshot_has_agent_codes_field_names(machine):
    machine.log_in("zai")
    machine.serve(REPLY)
    snapshot = asyncio.run(machine.host().quota.aread()).model_dump(mode="json")

    assert snapshot["cache"] == {"hit": False, "ttlMs": 30000}
    assert [row["provider"] for row in snapshot["providers"]] == ["zai", *snapshot["notConfigured"]]
    assert {"claude", "codex", "grok"} <= set(snapshot["notConfigured"])
    assert {"sourceLabel", "plan", "spend", "extraUsage", "credits"} <= snapshot["providers"][0].keys()
    assert Snapshot.model_json_schema(mode="serialization")["required"] == list(snapshot)


@pytest.mark.parametrize(("provider", "seconds"), [("codex", 30), ("claude", 300)])
def test_a_provider_is_not_asked_again_until_its_time_is_up(machine, provider, seconds):
    machine.log_in(provider)
    machine.serve(REPLY)
    machine.read(provider)

    assert machine.host().quota.read(provider).cache.hit
    assert machine.read(provider, after=seconds - 1).age_seconds == seconds - 1
    assert len(machine.requests) == 1
    machine.read(provider, after=31)
    assert len(machine.requests) == 2


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_fifty_processes_at_once_make_one_request_per_provider(machine, wait_until):
    machine.log_in("claude", "codex", "grok", "zai")
    machine.serve(REPLY)
    host = machine.host()
    threads = set(os.listdir("/proc/self/task"))
    host.quota.read()  # so that the children need not import anything
    # A thread that is just ending holds a lock of OpenSSL, which a child would wait on for ever.
    wait_until(lambda: set(os.listdir("/proc/self/task")) <= threads)
    machine.requests.clear()
    machine.now += timedelta(hours=1)
    context = multiprocessing.get_context("fork")
    start = context.Barrier(50)

    def read():
        start.wait()
        rows = host.quota.read(deadline=40).without_absent().providers
        assert [row.has_room for row in rows] == [True] * 4, rows
        os._exit(0)

    children = [context.Process(target=read) for _ in range(50)]
    for child in children:
        child.start()
    for child in children:
        child.join()

    assert {child.exitcode for child in children} == {0}
    assert len(machine.requests) == len({path for path, _ in machine.requests}) == 4


@pytest.mark.parametrize("retry_after", ["900", "Sat, 02 Jan 2027 12:16:00 GMT"])
def test_after_a_429_the_token_waits_and_the_last_reading_is_shown_as_stale(machine, retry_after):
    machine.log_in("grok")
    machine.serve(REPLY)
    machine.read("grok")
    machine.serve({}, 429, {"Retry-After": retry_after})
    machine.read("grok", after=60)

    waiting = machine.read("grok", after=800)
    assert (waiting.kind, waiting.retry_after_seconds, len(machine.requests)) == ("rate_limited", 100, 2)
    assert (waiting.last_reading.stale, waiting.last_reading.has_room) == (True, None)
    machine.serve(REPLY)
    machine.log_in("grok", token="another-token")
    assert machine.read("grok").has_room


def test_two_logins_never_see_each_others_reading(machine):
    machine.host().quota.receive({"rate_limits": {"five_hour": {"used_percentage": 5}}})
    assert machine.read("claude").has_room
    machine.variables["CLAUDE_CONFIG_DIR"] = "~/work"
    assert machine.read("claude").kind == "not_configured"


def test_a_provider_that_is_off_is_never_asked(machine):
    machine.log_in("grok")
    host = machine.host()
    host.quota.switch("grok", False)

    assert "grok" not in [row.provider for row in host.quota.read().providers]
    assert machine.requests == []
    assert [info.name for info in host.quota.providers() if not info.enabled] == ["grok"]


def test_without_a_writable_cache_a_host_still_asks_once(machine):
    (machine.home / ".cache").write_text("not a folder")
    machine.log_in("grok")
    machine.serve(REPLY)
    quota = machine.host().quota
    assert [quota.read("grok").providers[0].has_room for _ in range(2)] == [True, True]
    assert len(machine.requests) == 1


@pytest.mark.parametrize(
    ("text", "named"), [("[quota.grock]", "quota.grock"), ('[quota.grok]\nbase_url = "ftp://localhost"', "base_url")]
)
def test_a_wrong_table_is_refused_by_name(machine, configure, text, named):
    configure(text)
    with pytest.raises(ConfigError, match=named):
        machine.host().quota.read()


@pytest.mark.parametrize(
    ("windows", "room", "left", "lasts"),
    [
        ([(40, "all-models"), (100, "model-family"), (100, "tools"), (100, "unknown")], True, 60, True),
        ([(40, "all-models"), (80, "spend")], True, 20, False),
        ([(104, "all-models"), (None, "all-models")], False, 0, False),
        ([(10, "all-models"), (float("nan"), "all-models")], None, None, None),
        ([(True, "all-models")], None, None, None),
        ([(5, "model-family")], None, None, None),
    ],
)
def test_room_and_pace_follow_the_windows_that_bind(machine, windows, room, left, lasts):
    half_way = machine.now + timedelta(hours=2)
    reading = Reading([Window(percent, 4 * HOUR, half_way, scope) for percent, scope in windows])
    [found] = read_plugin(machine, mine=lambda probe: reading)

    assert (found.has_room, found.remaining_percent, found.lasts_until_reset) == (room, left, lasts)
    if left == 20:
        assert found.tightest.runs_out_at == machine.now + timedelta(minutes=30)


@pytest.mark.parametrize(
    "text",
    [
        "Opus /home/me/auth.json",
        "C:\\Users\\me",
        "pro https://example.test",
        "example.test",
        "me@example.test",
        "sk-ant-abc",
        "0a1b2c3d4e",
        "KeyError in reader",
        "\x1b[2Jpro",
        "made-up-secret",
        "xai-abc",
        "CANARY-0101",
        "QmFzZTYfVGVkdEhlcmU",
        "MySecretValueGoesHere",
        "Traceback (most recent call last)",
    ],
)
def test_a_field_that_is_no_plain_name_is_dropped_whole(machine, text):
    machine.log_in("grok")
    products = [{"product": text, "usagePercent": 3}]
    machine.serve({"subscriptionTier": text, "config": {"creditUsagePercent": 4, "productUsage": products}})
    found = machine.read("grok")

    assert found.plan is None
    assert [row.label for row in found.rows] == ["Current window", "Current window (some models)"]


def test_the_names_that_providers_really_use_are_kept():
    names = [
        *("claude-opus-4-20250514", "gpt-4o-2024-08-06", "grok-4-0709", "GPT-5.3-Codex-Spark-Preview"),
        *("Claude Sonnet 4.5 (1M context)", "Opus 4.6[1m]", "GrokImagineVideoPro", "Voice & Video", "xAI API"),
        *("self_serve_business_usage_based", "default_claude_max_20x", "X Premium+", "Token Plan", "k12"),
    ]
    assert [Reading([], plan=name).plan for name in names] == names
