import json
import re
from datetime import UTC, datetime

import pytest
from mcp import Client

from agentcode_usage import Host
from agentcode_usage.plugins import usage_domain
from agentcode_usage.server import server_for
from tests.server import workshop
from tests.server.fleet import call

pytestmark = pytest.mark.anyio


@pytest.fixture
def host(home):
    plugins, now = {"usage_domain": usage_domain, "workshop": workshop}, datetime.now(UTC)
    with Host(home=home, plugins=plugins, entry_points=False, clock=lambda: now) as host:
        yield host


def reader(host):
    return Client(server_for(host, host.access.caller(["usage"])))


async def test_the_tool_only_reads_and_cannot_be_forced(fleet, connect):
    async with connect(fleet.add(["usage"])) as client:
        [tool] = (await client.list_tools()).tools
        assert (await call(client, "usage_read", force=True))["reason"] == "invalid_arguments"
    assert (tool.input_schema["properties"], tool.input_schema["additionalProperties"]) == ({}, False)
    assert tool.annotations.model_dump(exclude_none=True) == {
        "read_only_hint": True,
        "idempotent_hint": True,
        "open_world_hint": True,
        "destructive_hint": False,
    }


async def test_a_failed_provider_is_a_row_and_no_foreign_text_gets_through(fleet, connect):
    async with connect(fleet.add(["usage"])) as client:
        answer = await call(client, "usage_read")
    providers = {row["provider"]: row for row in answer["snapshot"]["providers"]}
    assert (providers["roomy"]["hasRoom"], providers["roomy"]["remainingPercent"]) == (True, 75)
    assert (providers["broken"]["status"], providers["broken"]["hasRoom"]) == ("error", None)
    assert (providers["broken"].keys(), providers["broken"]["rows"]) == (providers["roomy"].keys(), [])
    assert answer["snapshot"]["choice"] == {"provider": "roomy", "account": None}
    assert not re.search(f"SECRET|{fleet.home.name}", json.dumps(answer))


async def test_agents_get_the_snapshot_that_python_gets_from_one_fetch(host, home):
    async with reader(host) as client:
        first, second = await call(client, "usage_read"), await call(client, "usage_read")
    assert first["snapshot"]["cache"]["hit"] is False
    assert second == {"ok": True, "snapshot": json.loads(host.quota.read().model_dump_json())}
    assert (home / "fetches").read_text() == "x"


async def test_the_instructions_name_only_fields_that_the_snapshot_has(host):
    async with reader(host) as client:
        answer, named = await call(client, "usage_read"), set(re.findall(r"[a-z]+[A-Z]\w+", client.instructions))
    assert named >= {"hasRoom", "remainingPercent", "lastsUntilReset", "ageSeconds"}
    assert named <= set(re.findall(r'"(\w+)":', json.dumps(answer)))


async def test_a_reader_that_fails_is_a_fixed_sentence(host):
    async with reader(host) as client:
        host.quota.read = lambda: workshop.fail("error")
        assert await call(client, "usage_read") == {"ok": False, "message": "Usage could not be read."}


async def test_a_missing_reader_is_another_fixed_sentence(host, monkeypatch):
    monkeypatch.setattr(Host, "quota", property(lambda _: workshop.fail("error")))
    async with reader(host) as client:
        assert await call(client, "usage_read") == {"ok": False, "message": "Usage is unavailable."}


def test_the_domain_is_off_held_by_parents_and_open_to_every_harness(host):
    [usage] = [domain for domain in host.access.domains.describe(["claude", "other"]) if domain.id == "usage"]
    assert (usage.parent_held_only, usage.needs_confirmation) == (True, False)
    assert [(default.on, default.locked) for default in usage.defaults.values()] == [(False, False)] * 2
