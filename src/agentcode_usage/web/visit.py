"""One request for a page: what it asks, and what went wrong or is not ready yet."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any
from urllib.parse import urlencode

from starlette.datastructures import QueryParams

from agentcode_usage import Calendar, Host, InputError, RefusedError, Snapshot
from agentcode_usage.base.errors import describe
from agentcode_usage.web.background import Background

Content = dict[str, Any]
"""What a view returns, for both the template and the JSON of its page. A `result` stands for all its fields."""


@dataclass
class Visit:
    host: Host
    query: QueryParams
    scans: Background[None]
    quota: Background[Snapshot]
    must_wait: bool
    """Whether the request waits for slow work to end, instead of showing its progress."""
    errors: dict[str, str] = field(default_factory=dict)
    is_waiting: bool = False

    @cached_property
    def calendar(self) -> Calendar:
        return self.host.calendar(self.query.get("tz") or None)

    def accept(self, *names: str) -> None:
        """A misspelt filter must not pass for one that matched everything."""
        if unknown := self.query.keys() - set(names):
            raise InputError(f"there is no parameter {min(unknown)!r} here; there are: {', '.join(names) or 'none'}")

    def number(self, name: str, default: int) -> int:
        text = self.query.get(name) or str(default)
        if not (text.isdecimal() and len(text) <= 4 and int(text)):
            raise InputError(f"{name} must be a number from 1 to 9999")
        return int(text)

    def read_new_logs(self) -> bool:
        """Read what is new. False while the first scan is under way, when there are no figures to show yet."""
        scan = self.scans.join(must_wait=self.must_wait)
        self.is_waiting = not scan.done()
        if not self.is_waiting:
            scan.result()
        return self.scans.has_finished_once

    @contextmanager
    def part(self, name: str) -> Iterator[None]:
        """A failure in the body is shown on the page, beside its other parts."""
        try:
            yield
        except Exception as error:
            self.errors[name] = explain(error)

    def link(self, target: str, /, **changes: object) -> str:
        """To a page, with this visit's parameters. A change to None drops one."""
        changes = {"page": None} | changes
        kept = [(name, value) for name, value in self.query.multi_items() if value and name not in changes]
        query = urlencode(kept + [(name, value) for name, value in changes.items() if value is not None], doseq=True)
        return f"{target}?{query}" if query else target


def explain(error: Exception) -> str:
    """A refusal's own sentence is written for agents. The owner is told its cause."""
    return describe(error.__cause__ or error) if isinstance(error, RefusedError) else describe(error)
