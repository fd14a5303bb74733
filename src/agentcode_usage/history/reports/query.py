"""The keys, range and filters that a report is asked for."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import tzinfo
from typing import TypedDict

from agentcode_usage.base.environment import Environment
from agentcode_usage.base.errors import InputError
from agentcode_usage.base.times import to_ms
from agentcode_usage.history.ledger.rollup import QUARTER_MS
from agentcode_usage.history.ledger.schema import LAST_MS, Profile
from agentcode_usage.history.reports.calendar import Calendar, When, is_relative
from agentcode_usage.history.reports.dimensions import (
    PERIODS,
    PROFILE_KEYS,
    REPORT_KEYS,
    SESSION_KEYS,
    checked_key,
    is_label,
)

CLOCK_SKEW_MS = 60_000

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
    where: Mapping[str, str | Sequence[str | None] | None] | None
    """Values by key, for any key but a period. None selects the requests that have no value."""
    subtree: bool
    """`agent` also selects that agent's descendants."""


class Query:
    def __init__(self, environment: Environment, by: str | Iterable[str], selection: Selection) -> None:
        if unknown := selection.keys() - Selection.__annotations__.keys():
            raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
        self.environment = environment
        keys = by.split(",") if isinstance(by, str) else by
        self.by = tuple(dict.fromkeys(checked_key(key, "group") for key in keys if key.strip()))
        self.calendar = Calendar(environment, selection.get("tz"))
        since, until = selection.get("since"), selection.get("until")
        self.has_start = since is not None
        self.since = 0 if since is None else max(self.calendar.bound(since, is_end=False), 0)
        self.until = LAST_MS + 1 if until is None else self.calendar.bound(until, is_end=True)
        if since is not None and self.since >= self.until and until is not None:
            raise InputError(f"the range from {since} to {until} is empty; try since 2027-01-01 and until 2027-01-31")
        self.ends_now = until is None and since is not None and is_relative(since)
        if self.ends_now:  # a range that ends within a quarter-hour would have to read single records
            self.until = ((to_ms(environment.now()) + CLOCK_SKEW_MS) // QUARTER_MS + 1) * QUARTER_MS
        self.filters: dict[str, set[str | None]] = {}
        for key, names in selection.items():
            if key in REPORT_KEYS and isinstance(names, str | Iterable):
                self.filters[key] = {names} if isinstance(names, str) else set(names)
        for given, values in _checked_where(selection.get("where") or {}).items():
            self.filters.setdefault(given, set()).update(values)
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
    def periods(self) -> list[str]:
        """Those that it groups by, the shortest first."""
        return [period for period in PERIODS if period in self.by]

    @property
    def needs_sessions(self) -> bool:
        return any(map(self.mentions, SESSION_KEYS))

    @property
    def label_keys(self) -> tuple[str, ...]:
        """The labels that it groups or filters by."""
        return tuple(filter(is_label, dict.fromkeys((*self.by, *self.filters))))


def _checked_where(where: object) -> dict[str, set[str | None]]:
    if not isinstance(where, Mapping):
        raise InputError("`where` must be a mapping, such as {'branch': 'main'}")
    filters: dict[str, set[str | None]] = {}
    for given, value in where.items():
        if (key := checked_key(given, "filter")) in PERIODS:
            raise InputError(f"cannot filter by {key!r}; select a time with since and until")
        values = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
        if not all(each is None or isinstance(each, str) for each in values):
            raise InputError(f"the value for {key} must be text, a list of texts, or None")
        filters.setdefault(key, set()).update(each or None for each in values)
    return filters
