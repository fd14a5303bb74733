import asyncio
import subprocess
import sys
from datetime import timedelta

import pytest

from agentcode_usage import InputError
from agentcode_usage.plugins import usage_domain
from agentcode_usage.testing import ManualClock, isolated_host, mcp_client


def test_an_isolated_host_sees_only_what_it_is_given_and_leaves_nothing(home, monkeypatch):
    monkeypatch.setenv("ACME_KEY", "real")
    with isolated_host({"ours": usage_domain}, env={"ACME_HOME": "~/acme"}, config='machine = "test"') as host:
        temporary = host.environment.home
        assert host.environment.variables == {"TZ": "UTC", "ACME_HOME": str(temporary / "acme")}
        assert [plugin.name for plugin in host.plugins.describe()] == ["ours"]
        assert host.machine == "test"
        host.access.agents.add("worker", harness="acme")
    assert not temporary.exists()
    assert list(home.iterdir()) == []


def test_variables_cannot_lead_it_into_the_users_own_ledger(home):
    with (
        pytest.raises(InputError, match="would make the test write to"),
        isolated_host({}, env={"XDG_DATA_HOME": str(home)}),
    ):
        pass


def test_an_agents_client_loses_its_tools_when_the_clock_passes_its_expiry():
    async def tools_before_and_after(host):
        agent = host.access.agents.add("worker", harness="acme", domains=["usage"], expires=timedelta(hours=1))
        async with mcp_client(host, agent) as client:
            before = await client.call_tool("usage_read")
            clock.advance(hours=2)
            return before.is_error, (await client.call_tool("usage_read")).is_error

    clock = ManualClock()
    with isolated_host({"usage": usage_domain}, clock=clock) as host:
        assert asyncio.run(tools_before_and_after(host)) == (False, True)


def test_the_demo_imports_nothing_of_the_kit():
    script = "import sys, agentcode_usage.demo.home; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert "agentcode_usage.demo.home" in modules
    assert not {"mcp", "pydantic", "asyncio", "agentcode_usage.testing.isolation"} & set(modules)


@pytest.mark.parametrize(
    ("platform", "folder"), [("win32", "AppData/Local"), ("darwin", "Library/Application Support")]
)
def test_an_isolated_host_can_have_another_systems_folders(platform, folder):
    with isolated_host({}, platform=platform, config='machine = "test"') as host:
        assert host.environment.config_file == host.environment.home / folder / "agentcode-usage/config.toml"
        assert host.machine == "test"
