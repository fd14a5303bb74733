"""Finds the session that a typed id means. A link to a mistyped id would lift an agent's block and count nothing."""

import re
from collections.abc import Collection, Iterator
from difflib import get_close_matches

from agentcode_usage.base.errors import InputError
from agentcode_usage.base.results import Result
from agentcode_usage.base.session_names import is_generated, stands_for
from agentcode_usage.budgets.agents import NEVER
from agentcode_usage.budgets.index.tables import Tables
from agentcode_usage.budgets.targets import session_target
from agentcode_usage.history.reports.session_ids import SHORTEST, Name, SessionIds, no_session

_START_OF_UUID = re.compile(r"[0-9a-f]{4,8}|[0-9a-f]{8}-[0-9a-f-]{0,26}", re.IGNORECASE)
_ONE_SLIP_IN_EIGHT = 0.87
_FEWEST_RANDOM_CHARACTERS = 11
_IF_NOT_BEGUN = "If it is the whole id of a session that has yet to begin, add --not-begun"


class SessionToLink(Result):
    harness: str | None
    """None only for a session that is in no log, if no harness was given."""
    id: str
    is_assumed: bool = False
    """It is in no log, and nobody said that it has yet to begin."""
    near_matches: list[str] = []
    """For an assumed session, the known ids that may have been meant."""
    agents: list[str] = []
    """Those that it counts for so far, each as `NAME#ID`."""

    def notes(self, reference: str) -> Iterator[str]:
        """What to tell whoever has linked it to the agent with this `reference`."""
        if losers := [each for each in self.agents if not reference.startswith(each)]:
            yield f"Until now the session counted for {', '.join(losers)}."
        if self.is_assumed:
            yield f"No log has the session {self.id}, so nothing counts until one with exactly that id begins."
        if self.near_matches:
            yield f"Did you mean {' or '.join(self.near_matches)}?"


def find_session(ids: SessionIds, given: str, harness: str | None) -> SessionToLink:
    """The one session or subagent in the logs whose id is, or begins with, `given`."""
    if found := _one_fitting(ids, given, harness):
        return SessionToLink(*found)
    raise _unknown(given, harness, _near_matches(given, ids.of_harness(harness)))


def find_or_assume_session(ids: SessionIds, given: str, harness: str | None) -> SessionToLink:
    """The same, but an id that can be the whole one of a session that has yet to begin is taken as it is."""
    try:
        return _find_or_assume(ids, given, harness)
    except InputError as error:
        ending = "" if str(error).endswith("?") else "."
        raise InputError(f"{error}{ending} {_IF_NOT_BEGUN}") from None


def _find_or_assume(ids: SessionIds, given: str, harness: str | None) -> SessionToLink:
    if found := _one_fitting(ids, given, harness):
        owner, whole = found
        if stands_for(given, whole) or ids.shorten([whole])[whole] == given:  # the latter is how tables show it
            return SessionToLink(owner, whole)
        near = [whole]
    else:
        near = _near_matches(given, ids.of_harness(harness))
        _refuse_evident_mistake(ids, given, harness, near)
    return SessionToLink(harness, given, is_assumed=True, near_matches=near)


def agents_with(tables: Tables, session: SessionToLink, machine: str | None) -> list[str]:
    """The agents that have requests of the session, a link to it or an open claim of it, there or on any machine."""
    if session.harness is None:
        return []
    target = session_target(session.harness, session.id)
    holders = [(each.machine, each.agent) for each in tables.members.bindings_on([target], NEVER - 1, NEVER)]
    for each in filter(None, map(tables.sessions.get, tables.sessions.active_since(target, 0))):
        if session.id in (own_id := each.targets.ids[-1], own_id.partition("@")[0]):  # a subagent may keep its own link
            holders += tables.segments.owners(each.id)
    return sorted({tables.members[id].reference for on, id in holders if machine is None or on in (machine, None)})


def _one_fitting(ids: SessionIds, given: str, harness: str | None) -> Name | None:
    """The part before an `@` is the harness's own id, which it may use again. A link to that covers each use."""
    fitting = ids.fitting(given, harness)
    bare = {(owner, given) for owner, id in fitting if id.startswith(f"{given}@")}
    return ids.only(bare or fitting, given) if fitting else None


def _refuse_evident_mistake(ids: SessionIds, given: str, harness: str | None, near: list[str]) -> None:
    """For an id that fits no session of this harness."""
    for other, id in sorted(ids.fitting(given, None)):
        if _is_random(id) and len(given) >= SHORTEST:
            raise InputError(
                f"{given!r} is a session of {other}, not of {harness}; `agent link` takes --harness {other}"
            )
    is_cut_short = _START_OF_UUID.fullmatch(given) and any(map(_is_random, ids.of_harness(harness)))
    if is_cut_short or any(map(_is_random, near)):
        raise _unknown(given, harness, near)


def _unknown(given: str, harness: str | None, near: list[str]) -> InputError:
    guess = f"there is no session {given!r}; did you mean {' or '.join(near)}?"
    return InputError(guess if near else no_session(given, harness))


def _near_matches(given: str, known: Collection[str]) -> list[str]:
    """The ids that differ from this one by a slip, as a whole or in their start.

    A session stands for the subagents whose ids begin with its own.
    """
    ordered = sorted(known, reverse=True)
    by_spelling = {id[:length].casefold(): id for length in (len(given), None) for id in ordered}
    spellings = get_close_matches(given.casefold(), by_spelling, cutoff=_ONE_SLIP_IN_EIGHT)
    matches = {by_spelling[each] for each in spellings}
    return sorted(id for id in matches if not id.startswith(tuple(matches - {id})))


def _is_random(id: str) -> bool:
    """No other session gets nearly the same id. A numbered one, such as a UUID of zeros, has close neighbours."""
    return is_generated(id) and len(set(id)) >= _FEWEST_RANDOM_CHARACTERS
