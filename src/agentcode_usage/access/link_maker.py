"""Turns what a user gave into a link or a claim that holds on the right machine."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from agentcode_usage.access.model import Agent, AgentRecord, Claim, Link, checked
from agentcode_usage.access.names import check_name
from agentcode_usage.access.store import AccessStore, as_budget_store, require_budget_store
from agentcode_usage.base.environment import Environment
from agentcode_usage.base.errors import InputError
from agentcode_usage.base.session_names import stands_for
from agentcode_usage.base.times import from_ms, to_ms


class ThisMachine(NamedTuple):
    name: Callable[[], str]
    can_read: Callable[[str], bool]
    """Whether a working plugin reads this harness's logs."""


@dataclass
class LinkMaker:
    _store: AccessStore
    _environment: Environment
    _machine: ThisMachine
    _made_by: str | None

    def link(
        self,
        agent: AgentRecord,
        machine: str | None,
        *,
        session: str | None = None,
        directory: str | os.PathLike[str] | None = None,
        harness: str | None = None,
    ) -> Link:
        if machine is not None:
            require_budget_store(self._store, "links for one machine")
            machine = _checked_text(machine, "a machine's name").strip()
        elif directory is not None and as_budget_store(self._store):
            machine = self._machine.name()
        return Link(
            agent_id=agent.id,
            harness=_harness_of(agent, harness),
            session=None if session is None else _checked_text(session).strip(),
            directory=None if directory is None else self._folder(_checked_text(os.fspath(directory)), machine),
            machine=machine,
            made_at=self._store.now(),
            made_by=self._made_by,
        )

    def existing(self, agent: Agent, session: str | None, directory: str | os.PathLike[str] | None) -> list[Link]:
        """The agent's links to one session, one directory or, with neither, nothing."""
        if session is not None:
            start = _checked_text(session).strip()
            begun = [link for link in agent.links if link.session and stands_for(start, link.session)]
            found = [link for link in begun if link.session == start] or begun
        elif directory is not None:
            path = self._environment.expand(_checked_text(os.fspath(directory)))
            as_typed = [link for link in agent.links if link.directory == path]  # on another machine, for instance
            found = as_typed or [link for link in agent.links if link.directory == path.resolve()]
        else:
            found = [link for link in agent.links if not link.session and not link.directory]
        if len({link.target for link in found}) == 1:
            return found
        targets = ", ".join(dict.fromkeys(link.target for link in found or agent.links))
        if found:
            raise InputError(f"{session!r} fits more than one link, so give more of the id: {targets}")
        choices = f"choose among its links: {targets}" if targets else "it has no links at all"
        raise InputError(f"{agent.name} has no such link; {choices}")

    def claim(self, agent: AgentRecord, session: str, harness: str | None, since: datetime | None) -> Claim:
        now = self._environment.now()  # not the store's time, since the logs are written by this machine's clock
        claim = checked(
            Claim,
            agent_id=agent.id,
            harness=_harness_of(agent, harness),
            session=_checked_text(session).strip(),
            machine=self._machine.name(),
            since=since or now,
            made_by=self._made_by,
        )
        return claim.model_copy(update={"since": from_ms(to_ms(min(claim.since, now)))})

    def _folder(self, text: str, machine: str | None) -> Path:
        if machine in (None, self._machine.name()):
            return self._environment.expand(text).resolve()
        if not (text.startswith("/") or PureWindowsPath(text).is_absolute()):
            raise InputError(f"give the whole path of a directory on {machine}, not {text!r}")
        return Path(text)


def _harness_of(agent: AgentRecord, given: str | None) -> str:
    return agent.harness if given is None else check_name(given, "a harness")


def _checked_text(text: str, what: str = "a session id or directory") -> str:
    if not text.strip() or not text.isprintable() or len(text) > 4096:
        raise InputError(f"{what} must be 1 to 4096 printable characters")
    return text
