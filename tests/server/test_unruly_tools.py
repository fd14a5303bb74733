import asyncio

import pytest

from tests.server.fleet import call, until

pytestmark = pytest.mark.anyio

FAILED = {"ok": False, "message": "The tool failed."}


@pytest.mark.parametrize("tool", ["block", "block_the_loop"])
async def test_fifty_blocked_calls_hold_up_no_other_agent(fleet, connect, tool, tmp_path_factory):
    folder, other = tmp_path_factory.mktemp("blocked"), fleet.add(["notes"])
    async with connect(fleet.add(["workshop"])) as stuck:
        calls = asyncio.gather(*(call(stuck, tool, folder=str(folder)) for _ in range(50)))
        try:
            await until(lambda: len(list(folder.iterdir())) == 50)
            async with connect(other) as client:
                assert await call(client, "notes") == {"result": other.name}
        finally:
            (folder / "go").touch()
        assert await calls == [{"result": "done"}] * 50


@pytest.mark.parametrize("tool", ["fail", "fail_async", "fail_in_a_task"])
async def test_every_kind_of_crash_is_one_fixed_sentence_and_the_server_goes_on(fleet, connect, tool):
    agent = fleet.add(["workshop", "notes"])
    async with connect(agent) as client:
        for how in ("error", "exit", "interrupt", "cancel", "mcp", "surrogate", "type"):
            assert await call(client, tool, how=how) == FAILED, how
        assert await call(client, "notes") == {"result": agent.name}
