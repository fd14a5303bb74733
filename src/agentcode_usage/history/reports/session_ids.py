"""Finds a session by the start of its id, and says how much of an id is needed for that."""

import re
from bisect import bisect_left
from collections.abc import Iterable
from functools import cached_property

from msgspec import Struct, field

from agentcode_usage.base.database import Connection
from agentcode_usage.base.errors import InputError
from agentcode_usage.history.ledger.schema import Fact, identify
from agentcode_usage.history.ledger.tables import load_bodies
from agentcode_usage.history.reports.filters import listed
from agentcode_usage.history.reports.lineage import MAX_DEPTH

SHORTEST = 8
NEVER_SHORTENED = 12


class _Facts(Struct, gc=False):
    parent: Fact | None = None


class _Total(Struct, gc=False):
    key: str


class _Outline(Struct, gc=False):
    """The few fields of a `SessionEntry` that are needed of every session."""

    harness: str
    id: str
    facts: _Facts = field(default_factory=_Facts)
    running_total: _Total | None = None


Name = tuple[str, str]
"""A harness and its id for a session."""


class SessionIds:
    def __init__(self, db: Connection) -> None:
        self._outlines = load_bodies(db, "sessions", _Outline)
        self._tops = {id: self._top_of(outline) for id, outline in self._outlines.items()}

    def find(self, given: str, harness: str | None) -> Name:
        """The session whose id is, or begins with, `given`. A subagent's id leads to the session it counts into."""
        found = {self._top_by_name[name] for name in self.fitting(given, harness)}
        if not found:
            raise InputError(no_session(given, harness))
        return self.only(found, given)

    def fitting(self, given: str, harness: str | None) -> set[Name]:
        """The sessions and subagents with this id or, failing that, the sessions or else subagents with this start."""
        start = given.strip().casefold()
        names = {name for name in self._top_by_name if harness in (name[0], None)}
        begun = {name for name in names if start and name[1].casefold().startswith(start)}
        return (
            {name for name in names if name[1] == given}
            or {name for name in begun if name[1].casefold() == start}
            or {name for name in begun if self._top_by_name[name] == name}
            or begun
        )

    def only(self, found: set[Name], given: str) -> Name:
        """The one name in `found`. Several are an `InputError` that lists them."""
        if len(found) == 1:
            return next(iter(found))
        short = self.shorten(id for _, id in found)
        names = listed(sorted(f"{short[id]} ({owner})" for owner, id in found))
        advice = "choose one with --harness" if len(short) == 1 else "give more of its id"
        raise InputError(f"{given!r} fits more than one session, so {advice}: {names}")

    def of_harness(self, harness: str | None) -> set[str]:
        """The ids of its sessions and subagents, or of those of all harnesses."""
        return {id for owner, id in self._top_by_name if harness in (owner, None)}

    def family(self, top: Name) -> list[int]:
        return [id for id, each in self._tops.items() if each == top]

    def sharing_total(self, harness: str, key: str) -> set[Name]:
        """The sessions that carry one running total on."""
        return {
            self._tops[id]
            for id, each in self._outlines.items()
            if each.running_total and each.running_total.key == key and each.harness == harness
        }

    def shorten(self, ids: Iterable[str]) -> dict[str, str]:
        """For each id, a start of it that no other session's id has. One that is not in the ledger stays whole."""
        known = sorted(id.casefold() for id in {id for _, id in self._tops.values()})
        short = {}
        for id in ids:
            index = bisect_left(known, folded := id.casefold())
            neighbours = known[max(index - 1, 0) : index + 2]
            first_word = len(re.split(r"\W", id, maxsplit=1)[0])  # such as a date and a number
            least = first_word if SHORTEST < first_word <= NEVER_SHORTENED else SHORTEST
            length = least if folded in neighbours and len(id) > NEVER_SHORTENED else len(id)
            if folded in neighbours:
                neighbours.remove(folded)
            while length < len(id) and any(other.startswith(folded[:length]) for other in neighbours):
                length += 1
            short[id] = id[:length]
        return short

    @cached_property
    def _top_by_name(self) -> dict[Name, Name]:
        members = {(each.harness, each.id): self._tops[id] for id, each in self._outlines.items()}
        return members | {top: top for top in self._tops.values()}

    def _top_of(self, outline: _Outline) -> Name:
        chain = [outline.id]
        while (parent := outline.facts.parent) and parent.text not in chain and len(chain) < MAX_DEPTH:
            chain.append(parent.text)
            outline = self._outlines.get(identify(outline.harness, parent.text)) or _Outline(outline.harness, "")
        return outline.harness, chain[-1]


def no_session(given: str, harness: str | None) -> str:
    of_harness = f" of {harness}" if harness else ""
    return f"there is no session {given!r}{of_harness}; `agentcode-usage report --by session` lists them"
