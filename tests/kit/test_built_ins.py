"""What ships with the package keeps the contracts that others are asked to keep."""

import json
from contextlib import closing
from datetime import UTC, datetime
from importlib.metadata import distribution
from pathlib import Path

import pytest

from agentcode_usage import MemoryAudit, MemoryStore
from agentcode_usage.access.schema import SCHEMA
from agentcode_usage.access.sql_store import SqlStore
from agentcode_usage.base.sqlite import SqliteDatabase
from agentcode_usage.testing import check_domains, check_quota, check_sink, check_store, check_usage, isolated_host
from tests.history.recordings import unpack
from tests.quota.test_constructed import EXPECTED, load

PLUGINS = {entry.name: entry.load() for entry in distribution("agentcode-usage").entry_points.select(group="agentcode")}
REPLIES = Path(__file__).parents[1] / "quota/samples"

RECORDINGS = {
    "claude": "fork",
    "cline": "subagent-team",
    "copilot": "upgraded",
    "droid": "compaction",
    "qwen": "fork-removed",
    "codex": "plain",
    "gemini": "copy",
    "goose": "upgraded",
    "grok": "fork",
    "hermes": "subagent-branch",
    "kilo": "fork",
    "kimi": "subagent-fork",
    "openclaw": "jsonl-subagent-reset",
    "opencode": "fork",
    "pi": "cli-plain",
}
LOGINS = {
    "claude": ("flat-only", ".claude/.credentials.json", {"claudeAiOauth": {"accessToken": "made-up"}}),
    "codex": ("pro-additional-limits", ".codex/auth.json", {"tokens": {"access_token": "made-up", "account_id": "a"}}),
    "grok": ("epoch-ms", ".grok/auth.json", {"https://auth.x.ai::client": {"key": "made-up"}}),
    "zai": ("tokens-with-tool-limit", ".pi/agent/auth.json", {"zai": {"key": "made-up"}}),
}
TOOLS = {"usage_domain": "usage_read", "spend_domain": "spend_read"}


def having(hook):
    return [name for name, plugin in PLUGINS.items() if hasattr(plugin, hook)]


@pytest.mark.parametrize("name", having("usage"))
def test_a_harness_keeps_the_contract(home, name):
    truth = unpack(f"{name}/{RECORDINGS[name]}", home)
    assert check_usage({name: PLUGINS[name]}, sample=home).totals.output == truth["totals"]["output"]


@pytest.mark.parametrize("name", [name for name in having("quota") if name not in LOGINS])
def test_a_provider_with_constructed_replies_keeps_the_contract(home, name):
    """The kit has one reply for all requests, so it is given the first sample's replies merged."""
    expected = EXPECTED[name]
    login, sample = expected["login"], load(name, next(iter(expected["login"]["paths"])))
    for path, content in login.get("files", {}).items():
        (home / path).parent.mkdir(parents=True)
        (home / path).write_text(json.dumps(content))
    reply = sample["body"]
    for other in sample.get("also", {}).values():
        reply = other["body"] | reply
    reading = check_quota({name: PLUGINS[name]}, sample=home, env=login.get("variables", {}), reply=reply)
    assert reading.windows or reading.credits.amount > 0


@pytest.mark.parametrize("name", LOGINS)
def test_a_provider_keeps_the_contract(home, name):
    reply, path, login = LOGINS[name]
    (home / path).parent.mkdir(parents=True)
    (home / path).write_text(json.dumps(login))
    body = json.loads((REPLIES / name / f"{reply}.json").read_bytes())["body"]
    assert len(check_quota({name: PLUGINS[name]}, sample=home, reply=body).windows) >= 1


@pytest.mark.parametrize("name", having("mcp_domains"))
def test_a_domain_keeps_the_contract(name):
    assert check_domains({name: PLUGINS[name]}, calls={TOOLS[name]: {}})[TOOLS[name]]["ok"] is True


def test_the_store_and_sink_in_memory_keep_the_contracts():
    check_store(MemoryStore())
    check_sink(sink := MemoryAudit(), lambda: sink.events)


def test_the_default_store_and_sink_keep_the_contracts():
    with isolated_host({}, clock=lambda: datetime.now(UTC)) as host:
        with closing(SqliteDatabase(host.environment.data_folder / "access.db", SCHEMA)) as database:
            check_store(SqlStore(database, host.environment.now))
        check_sink(host.access.trail, host.access.trail.events)
