"""Which links are in force, and the rules that keep a token from moving spending out of a budget."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from pathlib import PurePosixPath

from agentcode_usage.access.chain import Chain
from agentcode_usage.access.model import Agent, Claim, Link
from agentcode_usage.base.errors import InputError
from agentcode_usage.base.paths import folder_key


def links_by_agent(stored: Iterable[Link]) -> Mapping[str, Sequence[Link]]:
    """A session belongs to the agent that was linked to it last. A directory can serve several agents."""
    latest = {(link.harness, link.machine, link.session or (link.agent_id, link.directory)): link for link in stored}
    links = defaultdict(list)
    for link in latest.values():
        links[link.agent_id].append(link)
    return links


def ids_covering(session: str) -> set[str]:
    """A link or claim of `ID` also covers `ID@SUFFIX`."""
    return {session, session.partition("@")[0]}


def check_session(new: Link | Claim, chain: Chain, agents: Sequence[tuple[Agent, Chain]]) -> None:
    """Refuse a token's link or claim of a session for the agent on `chain`, if it takes what the token may not move."""
    losers = [theirs for other, theirs in agents if _loses_session(other, new)]
    if not all(new.made_by in theirs.agent_ids for theirs in losers):
        raise InputError("that session is linked to another agent, or claimed by one; only the owner can move it")
    _check_budgets(chain, losers)


def linked_outside_budgets(claim: Claim, chain: Chain, agents: Sequence[tuple[Agent, Chain]]) -> Agent | None:
    """The agent whose link would beat this claim, if it is not under every budget on the claimant's `chain`."""
    links = [(link, other, theirs) for other, theirs in agents for link in other.links if _covers(link, claim)]
    if not links:
        return None
    _, other, theirs = max(links, key=lambda each: each[0].made_at)
    return None if chain.budgets <= theirs.budgets else other


def check_directory(
    link: Link, chain: Chain, created_at: datetime, agents: Sequence[tuple[Agent, Chain]], platform: str
) -> None:
    """Refuse a token's link for the agent on `chain` if it would take a directory from under a budget."""
    # Links higher up than one of this agent or its ancestors have already lost the directory.
    own_depth = max((_depth(link, other, platform) for other, _ in agents if other.id in chain.agent_ids), default=0)
    losers = [
        theirs
        for other, theirs in agents
        if _depth(link, other, platform) >= max(own_depth, 1)
        and (other.ended_at is None or other.ended_at > created_at)
    ]
    _check_budgets(chain, losers)


def _check_budgets(chain: Chain, losers: Iterable[Chain]) -> None:
    if not all(theirs.budgets <= chain.budgets for theirs in losers):
        raise InputError("that would move spending out from under a budget; only the owner can do it")


def _loses_session(agent: Agent, new: Link | Claim) -> bool:
    def is_over(old: Claim) -> bool:  # a new link takes the whole session, and a new claim only what follows
        return isinstance(new, Claim) and any(end and end <= new.since for end in (old.until, agent.ended_at))

    return any(_covers(old, new) for old in agent.links) or any(
        _covers(old, new) and not is_over(old) for old in agent.claims
    )


def _covers(old: Link | Claim, new: Link | Claim) -> bool:
    return old.session in ids_covering(new.session or "") and old.harness == new.harness and _share_a_machine(old, new)


def _share_a_machine(old: Link | Claim, new: Link | Claim) -> bool:
    return old.machine is None or new.machine is None or old.machine == new.machine


def _depth(new: Link, agent: Agent, platform: str) -> int:
    """The depth of the agent's deepest directory that holds the new link's, in the same harness; 0 for none."""
    inner = PurePosixPath(folder_key(str(new.directory), platform))
    linked = (
        old.directory
        for old in agent.links
        if old.directory and _share_a_machine(old, new) and old.harness == new.harness
    )
    folders = (PurePosixPath(folder_key(str(folder), platform)) for folder in linked)
    return max((len(folder.parts) for folder in folders if inner.is_relative_to(folder)), default=0)
