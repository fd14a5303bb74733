"""Which links are in force, and the rule that keeps a token from linking spending out of a budget."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from pathlib import PurePosixPath

from agentcode_usage.access.chain import Chain
from agentcode_usage.access.model import Agent, Link
from agentcode_usage.base.errors import InputError
from agentcode_usage.base.paths import folder_key


def links_by_agent(stored: Iterable[Link]) -> Mapping[str, Sequence[Link]]:
    """A session belongs to the agent that was linked to it last. A directory can serve several agents."""
    latest = {(link.harness, link.session or (link.agent_id, link.directory)): link for link in stored}
    links = defaultdict(list)
    for link in latest.values():
        links[link.agent_id].append(link)
    return links


def check_link(
    link: Link, chain: Chain, created_at: datetime, agents: Sequence[tuple[Agent, Chain]], platform: str
) -> None:
    """Refuse a token's link for the agent on `chain` if it would take spending from where it has to count."""
    if link.session:
        ids = (link.session, link.session.partition("@")[0])  # a link to `ID` also covers `ID@SUFFIX`
        losers = [
            theirs
            for other, theirs in agents
            if other.harness == link.harness and any(old.session in ids for old in other.links)
        ]
        if not all(link.made_by in theirs.agent_ids for theirs in losers):
            raise InputError("that session is linked to another agent; only the owner can move it")
    else:
        # Links higher up than one of this agent or its ancestors have already lost the directory.
        own_depth = max(
            (_depth(link, other, platform) for other, _ in agents if other.id in chain.agent_ids), default=0
        )
        losers = [
            theirs
            for other, theirs in agents
            if _depth(link, other, platform) >= max(own_depth, 1)
            and (other.ended_at is None or other.ended_at > created_at)
        ]
    if not all(theirs.budgets <= chain.budgets for theirs in losers):
        raise InputError("that link would move spending out from under a budget; only the owner can make it")


def _depth(new: Link, agent: Agent, platform: str) -> int:
    """The depth of the agent's deepest directory that holds the new link's, in the same harness; 0 for none."""
    inner = PurePosixPath(folder_key(str(new.directory), platform))
    linked = (old.directory for old in agent.links if old.directory and old.harness == new.harness)
    folders = (PurePosixPath(folder_key(str(folder), platform)) for folder in linked)
    return max((len(folder.parts) for folder in folders if inner.is_relative_to(folder)), default=0)
