"""One request for a page: what it asks, and what went wrong or is not ready yet."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple
from urllib.parse import urlencode

from starlette.datastructures import QueryParams

from agentcode_usage import Calendar, Host, InputError, RefusedError
from agentcode_usage.base.errors import describe
from agentcode_usage.web.live import Live

Content = dict[str, Any]
"""What a view returns, for both the template and the JSON of its page.

A `result` stands for all its fields. A name that starts with an underscore is only for the template.
"""


class Outcome(NamedTuple):
    """What a change did, and the id of the element that shows it."""

    message: str
    element: str


@dataclass
class Visit:
    host: Host
    live: Live
    page: str
    query: QueryParams
    must_wait: bool
    """Whether the request waits for slow work to end, instead of showing its progress."""
    wants_json: bool
    errors: dict[str, str] = field(default_factory=dict)
    is_waiting: bool = False

    @cached_property
    def calendar(self) -> Calendar:
        """With a zone that does not exist, this is the local one, so that the error can still be shown."""
        with suppress(InputError):
            return self.host.calendar(self.query.get("tz") or None)
        return self.host.calendar()

    def at(self, page: str, query: str) -> "Visit":
        """The visit that led to this one, for the links back to it."""
        return replace(self, page=page, query=QueryParams(query))

    def accept(self, *names: str) -> None:
        """A misspelt filter must not pass for one that matched everything. Every page takes a time zone."""
        if unknown := self.query.keys() - {*names, "tz"}:
            raise InputError(f"there is no parameter {min(unknown)!r} here; there are: {', '.join([*names, 'tz'])}")
        self.host.calendar(self.query.get("tz") or None)

    def number(self, name: str, default: int) -> int:
        text = self.query.get(name) or str(default)
        if not (text.isdecimal() and len(text) <= 4 and int(text)):
            raise InputError(f"{name} must be a number from 1 to 9999")
        return int(text)

    def choice(self, name: str, choices: tuple[str, ...]) -> str | None:
        if (given := self.query.get(name)) and given not in choices:
            raise InputError(f"{name} must be one of {', '.join(choices)}")
        return given or None

    def follow_setup(self) -> None:
        """Apply a changed `config.toml`, and say what needs a restart."""
        try:
            if keys := self.host.reload():
                self.errors["config.toml"] = f"Restart the server to apply the change of `{'`, `'.join(keys)}`."
        except Exception as error:
            self.errors["config.toml"] = f"The earlier settings still apply. {explain(error)}"
        if names := self.host.plugins.newly_installed():
            self.errors["New plugins"] = f"Restart the server to load {', '.join(names)}."

    def read_new_logs(self) -> bool:
        """Read what is new. False while the first scan is under way, when there are no figures to show yet."""
        scan = self.live.scans.join(must_wait=self.must_wait)
        self.is_waiting = not scan.done()
        if not self.is_waiting:
            scan.result()
        return self.live.scans.has_finished_once

    @contextmanager
    def part(self, name: str, unless: type[Exception] | tuple[()] = ()) -> Iterator[None]:
        """A failure in the body is shown on the page, beside its other parts, `unless` it is of that type."""
        try:
            yield
        except unless:
            raise
        except Exception as error:
            self.errors[name] = explain(error)

    def here(self, **changes: object) -> str:
        """The address of this very page. A change to None drops a parameter."""
        return address(path_of(self.page), self.query.multi_items(), changes)


def address(path: str, given: list[tuple[str, str]], changes: dict[str, object]) -> str:
    kept: list[tuple[str, object]] = [(name, value) for name, value in given if value and name not in changes]
    query = urlencode(kept + [(name, value) for name, value in changes.items() if value is not None], doseq=True)
    return f"{path}?{query}" if query else path


def path_of(page: str) -> str:
    return "./" if page == "usage" else page


def explain(error: Exception) -> str:
    """A refusal's own sentence is written for agents. The owner is told its cause."""
    return describe(error.__cause__ or error) if isinstance(error, RefusedError) else describe(error)
