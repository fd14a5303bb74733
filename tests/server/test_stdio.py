import asyncio
import json
import re

import pytest

from agentcode_usage import Environment
from tests.server.fleet import ERAS, NO_GRANT, OUTAGE, call, names, until

pytestmark = pytest.mark.anyio


async def test_a_child_holds_what_the_clamp_left_it_until_its_parent_ends(fleet, era):
    parent = fleet.add(["usage", "admin"], confirm=["admin"])
    child = fleet.add(["usage", "notes", "vault", "admin", "flows"], under=parent)
    async with fleet.over_stdio(child, era) as client:
        assert client.protocol_version == ERAS[era]
        assert await names(client) == {"usage_read", "notes"}
        assert "usage_read" in client.instructions
        assert re.findall(r"Use (\w+)\.", client.instructions) == ["notes"]
        assert (await call(client, "usage_read"))["ok"]
        assert await call(client, "notes") == {"result": child.name}
        assert [await call(client, tool) for tool in ("vault", "admin", "flows")] == [NO_GRANT] * 3

        fleet.agents.revoke(parent.name)
        assert await names(client) == set()
        assert (await call(client, "notes"))["reason"] == "delegation_chain_invalid"


async def test_domains_can_only_narrow_a_token(fleet):
    async with fleet.over_stdio(fleet.add(["usage", "notes"]), "auto", "--domains", "notes, vault") as client:
        assert (await names(client), client.instructions) == ({"notes"}, "Use notes.")
        assert await call(client, "usage_read") == await call(client, "vault") == NO_GRANT


async def test_the_owner_chooses_domains_and_a_cancelled_call_is_stopped(fleet, tmp_path):
    async with fleet.over_stdio(None, "legacy", "--domains", "notes,workshop") as client:
        assert await call(client, "notes") == {"result": "(owner)"}
        waiting = asyncio.create_task(call(client, "wait", folder=str(tmp_path)))
        await until((tmp_path / "entered").exists)
        waiting.cancel()
        await until(lambda: any(fleet.host.access.trail.events(agent="(owner)", event="interrupted")))
        assert await call(client, "notes") == {"result": "(owner)"}


async def test_piped_requests_are_answered_on_a_clean_wire_and_no_secret_is_logged(fleet, tmp_path):
    agent = fleet.add(["workshop"])
    with fleet.launch("mcp", env={"AGENTCODE_TOKEN": agent.token, "WORKSHOP_IS_NOISY": "1"}) as server:

        def send(**message):
            print(json.dumps({"jsonrpc": "2.0", **message}), file=server.stdin, flush=True)

        def send_call(id, tool, **arguments):
            send(id=id, method="tools/call", params={"name": tool, "arguments": arguments})

        hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
        send(id="hello", method="initialize", params=hello)
        send_call("hangs", "block", folder=str(tmp_path))
        await until(lambda: any(tmp_path.glob("entered*")))
        send(method="notifications/cancelled", params={"requestId": "hangs"})
        send_call("malformed", [agent.token])
        send_call("error", "fail", how="error")
        send_call("surrogate", "fail", how="surrogate")
        send_call("noisy", "chatter")
        wire, errors = server.communicate(timeout=10)  # ends the input without waiting for a reply
    replies = {reply["id"]: reply for reply in map(json.loads, wire.splitlines())}
    assert server.returncode == 0
    assert replies["noisy"]["result"]["structuredContent"] == {"result": ""}
    assert [replies[id]["result"]["isError"] for id in ("error", "surrogate")] == [True, True]
    assert "error" in replies["malformed"]
    assert all(text in errors for text in ("while loading", "printed", "written", "at exit"))
    assert not re.search(f"SECRET|Traceback|{agent.token}", errors)


@pytest.mark.parametrize(
    ("args", "env", "message"),
    [
        ([], {}, "set AGENTCODE_TOKEN"),
        (["--domains", "usage"], {"AGENTCODE_TOKEN": ""}, "empty or unknown"),
        (["--domains", "usage"], {"AGENTCODE_TOKEN": "acu_SECRET"}, "empty or unknown"),
        (["--domains", "usgae"], {}, "no domain 'usgae'"),
    ],
)
def test_without_a_clear_identity_nothing_is_served(run, args, env, message):
    refused = run("mcp", *args, env=env, status=2)
    assert (refused.stdout, message in refused.stderr, "SECRET" in refused.stderr) == ("", True, False)


@pytest.mark.parametrize(("store", "env"), [("access", {"AGENTCODE_TOKEN": "acu_any"}), ("settings", {})])
def test_a_damaged_store_is_a_fixed_sentence(run, home, store, env):
    folder = Environment(home, {}).data_folder
    folder.mkdir(parents=True)
    (folder / f"{store}.db").write_text("no database")
    assert run("mcp", "--domains", "usage", env=env, status=1).stderr == f"Error: {OUTAGE}\n"
