"""What a report and a list of sessions answer."""

import io
from collections.abc import Iterable
from datetime import datetime
from decimal import Decimal
from typing import Any, Literal

from agentcode_usage.base.results import SCHEMA_VERSION, Result
from agentcode_usage.base.text import printable
from agentcode_usage.history.gaps import Gap
from agentcode_usage.history.reports.dimensions import REPORT_KEYS, STANDARD_LABELS, is_label

_KEY_FIELDS = {"title", *(key for key in REPORT_KEYS if not is_label(key))}


class Sums(Result, gc=False):
    """The sum of what is known. A count that no request has is None. Money is exact, in USD."""

    requests: int
    input: int | None
    output: int | None
    cache_read: int | None
    cache_write: int | None
    cache_write_1h: int | None
    web_searches: int
    cost_usd: Decimal | None
    """Recorded plus estimated. None where something was spent and none of it has a price."""
    recorded_usd: Decimal
    estimated_usd: Decimal
    unpriced: bool
    """Some of it has no price."""
    incomplete_requests: int
    """How many have a count that is unknown, or only a lower bound."""
    partial: bool
    """The true figures may be higher: for either reason above, or for a gap."""

    @property
    def tokens(self) -> int:
        """All that are known."""
        return (self.input or 0) + (self.output or 0) + (self.cache_read or 0) + (self.cache_write or 0)

    @property
    def cache_hit_rate(self) -> float | None:
        prompt = self.tokens - (self.output or 0)
        return self.cache_read / prompt if prompt and self.cache_read is not None else None


class Row(Sums, gc=False):
    """The sums of one group. A key that is unknown, or was not asked for, is None."""

    day: str | None = None
    week: str | None = None
    """Its Monday."""
    month: str | None = None
    harness: str | None = None
    model: str | None = None
    machine: str | None = None
    project: str | None = None
    agent: str | None = None
    session: str | None = None
    title: str | None = None
    subtree: Sums | None = None
    """By agent: its own sums together with those of all its descendants."""
    hour: str | None = None
    provider: str | None = None
    labels: dict[str, str | None] = {}
    """The labels that it is grouped by. Each is also an attribute, such as `row.branch`."""
    last_at: datetime | None = None
    """In a report by session: the start of the quarter-hour in which it made the latest of these requests."""

    def __getattr__(self, key: str) -> str | None:
        if key.startswith("_") or not (key in self.labels or key in STANDARD_LABELS):
            raise AttributeError(f"a row has no {key!r}; to have a label in it, group by that label")
        return self.labels.get(key)

    def pick(self, keys: Iterable[str]) -> dict[str, Any]:
        """These keys, and then the sums."""
        return {field: getattr(self, field) for field in (*keys, *Sums.__struct_fields__)}

    def _json_fields(self) -> dict[str, Any]:
        fields = super()._json_fields()
        labels: dict[str, Any] = fields.pop("labels")
        return fields | labels


def row_fields(values: dict[str, Any]) -> dict[str, Any]:
    """The arguments for a `Row` that has these values for its keys."""
    if values.keys() <= _KEY_FIELDS:
        return values
    labels = {key: value for key, value in values.items() if key not in _KEY_FIELDS}
    return {key: value for key, value in values.items() if key not in labels} | {"labels": labels}


class Report(Result):
    by: tuple[str, ...]
    totals: Sums
    rows: list[Row]
    unpriced_models: list[str]
    gaps: list[Gap]
    """What could not be read."""
    notes: list[str] = []
    """What the owner should know, though the figures are right."""
    incomplete_sums: int = 0
    """How many of the totals' `incomplete_requests` are sums of requests that a harness does not list."""

    @property
    def columns(self) -> tuple[str, ...]:
        """The keys that its rows have. A session brings its harness, title and project along."""
        return tuple(dict.fromkeys((*self.by, *(("harness", "title", "project") if "session" in self.by else ()))))

    def to_csv(self) -> str:
        """One line for each row, or the totals alone if there are no keys. What is unknown is an empty cell."""
        import csv

        fields, has_subtrees = (*self.columns, *Sums.__struct_fields__), "agent" in self.by
        output = io.StringIO()
        writer = csv.writer(output, lineterminator="\n")
        writer.writerow([*fields, *["subtree_cost_usd"] * has_subtrees])
        for row in self.rows if self.by else [self.totals]:
            subtree = [row.subtree.cost_usd] if isinstance(row, Row) and row.subtree else []
            writer.writerow(map(_cell, [*(getattr(row, field) for field in fields), *subtree]))
        return output.getvalue()

    def _json_fields(self) -> dict[str, Any]:
        columns = self.columns
        return {
            "schema_version": SCHEMA_VERSION,
            "totals": self.totals,
            "rows": [row.pick(columns) | ({"subtree": row.subtree} if row.subtree else {}) for row in self.rows],
            "unpriced_models": self.unpriced_models,
            "gaps": list(map(str, self.gaps)),
            "notes": self.notes,
        }


def _cell(value: object) -> object:
    if isinstance(value, str):
        text = printable(value)
        return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text  # or it is run as a formula
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:f}" if isinstance(value, Decimal) else value


class RequestUsage(Result, gc=False):
    """One request, or one sum of unlisted requests. A count that is unknown is None."""

    id: str
    at: datetime
    session: str
    """The session that made it, which may be a subagent."""
    model: str | None
    provider: str | None
    mode: str | None
    input: int | None
    output: int | None
    cache_read: int | None
    cache_write: int | None
    cache_write_1h: int
    web_searches: int
    cost_usd: Decimal | None
    cost_source: Literal["recorded", "estimated"] | None
    is_sum: bool
    is_lower_bound: bool
    agent: str | None = None
    labels: dict[str, str] = {}
    """Its own, and those that it has from its session and its agent."""

    @property
    def context(self) -> int | None:
        """The size of its prompt, cache included. A sum has none."""
        if self.is_sum or self.input is None:
            return None
        return self.input + (self.cache_read or 0) + (self.cache_write or 0)

    @property
    def is_incomplete(self) -> bool:
        """Whether its log lacks a final count, so that the true figures may be higher."""
        return self.is_lower_bound or None in (self.input, self.output, self.cache_read, self.cache_write)


class Subagent(Result):
    id: str
    parent: str | None
    title: str | None
    totals: Sums


class SessionUsage(Result):
    """A whole session, with the requests of its subagents."""

    harness: str
    id: str
    revision: str
    """The same usage gives the same value. Prices are no part of it."""
    title: str | None
    directory: str | None
    project: str | None
    agent: str | None
    """The one that had its latest request. Each request names its own."""
    channel: str | None
    thread: str | None
    started_at: datetime
    last_at: datetime
    totals: Sums
    requests: list[RequestUsage]
    subagents: list[Subagent]
    gaps: list[Gap]

    def _json_fields(self) -> dict[str, Any]:
        return super()._json_fields() | {"gaps": list(map(str, self.gaps))}
