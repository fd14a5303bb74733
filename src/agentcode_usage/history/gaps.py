"""A gap is something that could not be read, so that the true figures may be higher."""

from datetime import datetime
from typing import Literal

from agentcode_usage.base.results import Result

Cause = Literal["damage", "format", "unreadable", "missing_path", "search", "plugin"]


class Gap(Result):
    """`str(gap)` says in one sentence what could not be read."""

    harness: str | None
    """None while a fleet's server is away, which may hide the requests of any harness."""
    reasons: tuple[str, ...]
    path: str | None = None
    machine: str | None = None
    """Set in a fleet, and for a gap that was imported from another machine."""
    id: str = ""
    """It stays the same until there is new damage."""
    sessions: tuple[str, ...] = ()
    """The ids of the sessions that it touches. With none, it may touch any session of the harness."""
    since: datetime | None = None
    until: datetime | None = None
    """The missing requests lie between `since` and `until`. None means that there is no bound."""
    requests: int | None = None
    """How many requests it hides at most. None means any number."""
    remedy: str = ""

    def __str__(self) -> str:
        return ": ".join(filter(None, (self.harness or "store", self.machine, self.path, "; ".join(self.reasons))))

    def touches(self, harness: str) -> bool:
        return self.harness in (harness, None)
