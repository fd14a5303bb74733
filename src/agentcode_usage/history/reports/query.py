"""The keys, range and filters that a report is asked for."""

from collections.abc import Iterable, Sequence
from datetime import tzinfo
from typing import TypedDict

from agentcode_usage.base.environment import Environment
from agentcode_usage.base.errors import InputError
from agentcode_usage.history.ledger.schema import LAST_MS, Profile
from agentcode_usage.history.reports.calendar import PERIODS, Calendar, When

PROFILE_KEYS = ("harness", "model", "machine")
SESSION_KEYS = ("project", "agent", "session")
REPORT_KEYS = (*PERIODS, *PROFILE_KEYS, *SESSION_KEYS)
"""A key of a request is a field of its `Profile`. A key of a session is worked out in `summary.py`."""

Names = str | Sequence[str] | None


class Selection(TypedDict, total=False):
    """Which requests to cover. Of several names for one key, any may match."""

    since: When | None
    until: When | None
    tz: str | tzinfo | None
    harness: Names
    model: Names
    machine: Names
    project: Names
    agent: Names
    session: Names
    subtree: bool
    """`agent` also selects that agent's descendants."""


class Query:
    def __init__(self, environment: Environment, by: str | Iterable[str], selection: Selection) -> None:
        if unknown := selection.keys() - Selection.__annotations__.keys():
            raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
        self.environment = environment
        self.by = _keys(by.split(",") if isinstance(by, str) else by)
        self.calendar = Calendar(environment, selection.get("tz"))
        since, until = selection.get("since"), selection.get("until")
        self.has_start = since is not None
        self.since = 0 if since is None else max(self.calendar.bound(since, is_end=False), 0)
        self.until = LAST_MS + 1 if until is None else self.calendar.bound(until, is_end=True)
        if since is not None and self.since >= self.until and until is not None:
            raise InputError(f"the range from {since} to {until} is empty; try since 2027-01-01 and until 2027-01-31")
        self.filters: dict[str, set[str]] = {}
        for key, names in selection.items():
            if key in REPORT_KEYS and isinstance(names, str | Iterable):
                self.filters[key] = {names} if isinstance(names, str) else set(names)
        self.with_subtree = bool(selection.get("subtree"))
        if self.with_subtree and "agent" not in self.filters:
            raise InputError("a subtree is that of an agent, so name one: --agent NAME --subtree")

    def admits(self, key: str, value: str | None) -> bool:
        return key not in self.filters or value in self.filters[key]

    def admits_profile(self, profile: Profile) -> bool:
        return not profile.is_forgotten and all(self.admits(key, getattr(profile, key)) for key in PROFILE_KEYS)

    def mentions(self, key: str) -> bool:
        return key in self.by or key in self.filters

    @property
    def needs_sessions(self) -> bool:
        return any(map(self.mentions, SESSION_KEYS))


def _keys(given: Iterable[str]) -> tuple[str, ...]:
    keys = tuple(dict.fromkeys(key.strip().lower() for key in given if key.strip()))
    for key in keys:
        if key not in REPORT_KEYS:
            raise InputError(f"cannot group by {key!r}; try day,model (the keys are {', '.join(REPORT_KEYS)})")
    return keys
