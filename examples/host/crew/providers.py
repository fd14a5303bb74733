"""The programs that Crew can give a task to, and the choice between them."""

import asyncio

from agentcode_usage import Host

COMMANDS = {"claude": ["claude", "-p", "--"], "codex": ["codex", "exec", "--"]}
"""How to start each provider's program. The task follows."""


class NoRoomError(Exception):
    pass


async def roomiest(host: Host) -> str:
    """The provider with the most quota left. One whose room is unknown is not chosen."""
    snapshots = await asyncio.gather(*map(host.quota.aread, COMMANDS))
    left = {
        name: provider.remaining_percent or 0
        for name, snapshot in zip(COMMANDS, snapshots, strict=True)
        for provider in snapshot.providers
        if provider.has_room and provider.current  # the programs are started with this environment's logins
    }
    if left:
        return max(left, key=lambda name: left[name])
    raise NoRoomError("No provider has room. `agentcode-usage quota` shows why, and when each one resets.")
