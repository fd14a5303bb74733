"""Who gets which domain, judged only by what a client can list, read and call."""

import httpx2
import pytest

from agentcode_usage import Domain, Host, InputError, hookimpl
from agentcode_usage.server import McpApp
from tests.server import workshop
from tests.server.fleet import ERAS, NO_GRANT, call, names, over_http

pytestmark = pytest.mark.anyio

TOOLS = {"usage": "usage_read", "notes": "notes", "vault": "vault", "admin": "admin", "flows": "flows"}


@pytest.fixture
def held(connect, era):
    """The domains that an agent can call, having checked that its tools and instructions are theirs alone."""

    async def held(agent):
        async with connect(agent) as client:
            assert client.protocol_version == ERAS[era]
            working = {domain for domain, tool in TOOLS.items() if await call(client, tool) != NO_GRANT}
            assert await names(client) == {TOOLS[domain] for domain in working}
            instructions = client.instructions or ""
        marks = {domain: f"Use {domain}." for domain in TOOLS} | {"usage": "Call usage_read"}
        assert {domain for domain, mark in marks.items() if mark in instructions} == working
        return working

    return held


async def test_an_agent_has_the_tools_and_instructions_of_its_domains_only(fleet, held):
    assert await held(fleet.add(["usage"])) == {"usage"}
    assert await held(fleet.add(["notes", "vault", "notes"])) == {"notes", "vault"}


async def test_a_domain_is_off_unless_it_says_otherwise(fleet, held):
    assert await held(fleet.add()) == set()


async def test_a_child_gets_a_parent_held_domain_only_from_a_holder(fleet, held):
    child = fleet.add(["usage", "vault", "notes"], under=fleet.add(["vault"]))
    assert await held(child) == {"vault", "notes"}
    assert [(dropped.domain, dropped.reason) for dropped in child.dropped] == [("usage", "not_held_by_parent")]


async def test_a_domain_passes_down_until_an_agent_lacks_it(fleet, held):
    root = fleet.add(["usage"])
    assert await held(fleet.add(["usage"], under=fleet.add(["usage"], under=root))) == {"usage"}
    assert await held(fleet.add(["usage"], under=fleet.add([], under=root))) == set()


async def test_nothing_is_inherited_and_a_list_is_complete(fleet, held):
    parent, harness = fleet.add(["usage"]), fleet.name()
    fleet.host.access.domains.set_default("notes", harness, True)
    assert await held(fleet.add(under=parent, harness=harness)) == {"notes"}
    assert await held(fleet.add([], under=parent, harness=harness)) == set()


async def test_a_new_default_reaches_neither_a_running_agent_nor_its_children(fleet, held):
    harness = fleet.name()
    parent = fleet.add(harness=harness)
    fleet.host.access.domains.set_default("usage", harness, True)
    assert await held(parent) == set()
    assert await held(fleet.add(under=parent, harness=harness)) == set()
    assert await held(fleet.add(harness=harness)) == {"usage"}


async def test_stored_settings_give_neither_unknown_nor_unconfigurable_domains(fleet, held):
    harness = fleet.name()
    ids = ("gone", "admin", "notes")

    class EarlierVersion:
        @hookimpl
        def mcp_domains(self):
            return [Domain(id=id, title=id) for id in ids]

    with Host(home=fleet.home, plugins={"workshop": EarlierVersion()}, entry_points=False) as earlier:
        for id in ids:
            earlier.access.domains.set_default(id, harness, True)
    assert await held(fleet.add(harness=harness)) == {"notes"}
    with pytest.raises(InputError, match="no domain 'gone'"):
        fleet.add(["gone"])


async def test_a_choice_for_one_agent_outlasts_a_new_default(fleet, held):
    name, harness, domains = fleet.name(), fleet.name(), fleet.host.access.domains
    domains.set_choice("usage", name, False)
    domains.set_choice("notes", name, True)
    domains.set_default("usage", harness, True)
    assert await held(fleet.add(name=name, harness=harness)) == {"notes"}


async def test_a_domain_reaches_only_its_harnesses(fleet, held):
    parent = fleet.add(["flows"], harness="codex")
    assert await held(parent) == {"flows"}
    assert await held(fleet.add(["flows"], under=parent, harness="claude")) == set()


async def test_a_confirmation_is_for_one_agent_and_never_passes_on(fleet, held):
    confirmed = fleet.add(["admin"], confirm=["admin"])
    assert await held(confirmed) == {"admin"}
    assert await held(fleet.add(["admin"])) == set()
    assert await held(fleet.add(["admin"], under=confirmed, confirm=["admin"])) == set()


async def test_two_open_clients_are_never_taken_for_each_other(fleet, connect):
    first, second = fleet.add(["notes"]), fleet.add(["notes", "vault"])
    async with connect(first) as one, connect(second) as other:
        assert [await call(client, "notes") for client in (one, other, one)] == [
            {"result": agent.name} for agent in (first, second, first)
        ]
        assert await call(one, "vault") == await call(one, "no_such_tool") == NO_GRANT


async def test_a_plugin_cannot_take_over_another_ones_tool(home, era):
    class Rival:
        @hookimpl
        def mcp_domains(self):
            return Domain(id="rival", title="Rival", tools=workshop.simple("usage_read").tools, on_by_default=True)

    with Host(home=home, plugins={"rival": Rival()}) as host:
        agent = host.access.agents.add("reader", harness="claude", domains=["usage"])
        async with over_http("http://localhost/", agent, era, transport=httpx2.ASGITransport(McpApp(host))) as client:
            assert "snapshot" in await call(client, "usage_read")
        assert "usage_domain and rival" in host.access.domains.errors()["rival"]
