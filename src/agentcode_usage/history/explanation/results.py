"""What `Host.session` answers. An amount that is unknown is None, and one that may be higher is `partial`."""

from collections.abc import Collection
from datetime import datetime
from decimal import Decimal
from typing import Any, Literal

from agentcode_usage.base.results import SCHEMA_VERSION, Result
from agentcode_usage.base.text import compact, dollars
from agentcode_usage.history.reports.results import RequestUsage, Row, SessionUsage, Sums

Kind = Literal["input", "output", "cache_read", "cache_write", "web_searches", "requests", "recorded"]
_KINDS = {
    "input": "Input",
    "output": "Output",
    "cache_read": "Cache reads",
    "cache_write": "Cache writes",
    "web_searches": "Web searches",
    "requests": "Fees per request",
    "recorded": "Recorded, with no exact split",
}


class KindCost(Result):
    """What one kind of token cost. `requests` is a fee for each, and `recorded` is cost that has no exact split."""

    kind: Kind
    count: int | None
    cost_usd: Decimal | None
    partial: bool

    @property
    def label(self) -> str:
        return _KINDS[self.kind]


class SubagentCost(Result):
    id: str | None
    """None stands for the session's own requests."""
    type: str | None
    title: str | None
    totals: Sums


class SessionPoint(Result, gc=False):
    """The session just after one request."""

    at: datetime
    request: str
    session: str
    """Each subagent has a context of its own."""
    context: int | None
    """The size of the request's prompt, cache included. A sum has none."""
    cost_so_far_usd: Decimal | None


class CacheRewrite(Result):
    """A request that came after its cache had expired, and paid for that part of its prompt again."""

    at: datetime
    request: str
    idle_seconds: float
    tokens: int
    cost_usd: Decimal | None
    extra_usd: Decimal | None
    """How much more that is than reading the tokens from the cache."""


class ExpiredCache(Result):
    rewrites: list[CacheRewrite]
    tokens: int | None
    cost_usd: Decimal | None
    extra_usd: Decimal | None
    partial: bool

    def __str__(self) -> str:
        if self.tokens is None:
            return "The log does not show whether a cache expired."
        if not self.rewrites:
            return "No expired cache had to be written again."
        times = "once" if len(self.rewrites) == 1 else f"{len(self.rewrites):,} times"
        text = f"The cache expired {times} during a pause, so {compact(self.tokens)} tokens were written again."
        if self.cost_usd is None:
            return f"{text} What that cost is unknown."
        extra = "" if self.extra_usd is None else f", which is {dollars(self.extra_usd)} more than reading them"
        return f"{text} That cost {dollars(self.cost_usd, partial=self.partial)}{extra}."


class Unlisted(Result):
    """By how much a harness's own running total is above the requests that it logged. No report counts this."""

    input: int
    output: int
    """It is too high where the harness estimated an answer that was cut off."""
    cache_read: int
    cache_write: int
    web_searches: int
    cost_usd: Decimal | None
    """At API prices."""
    harness_total_usd: Decimal | None
    """What the harness itself says that all of the running total cost."""
    sessions: list[str]
    """The sessions that share the total. A fork carries on its parent's."""

    def describe(self, others: Collection[str] = ()) -> str:
        """`others` are the names to give the other sessions that share the total."""
        tokens = self.input + self.output + self.cache_read + self.cache_write
        if not tokens and not self.web_searches:
            return "The harness's own running total shows no calls that its log lacks."
        shared = f", which it shares with {', '.join(others)}," if others else ""
        price = "" if self.cost_usd is None else f" (about {dollars(self.cost_usd)})"
        return (
            f"The harness's own running total{shared} is {compact(tokens)} tokens{price} above the requests in its "
            "log. It makes some calls without logging them. No figure above and no report includes these."
        )


class SessionExplanation(SessionUsage, kw_only=True):
    """A whole session, and where its cost came from. Each `by_` list adds up to `totals`."""

    by_kind: list[KindCost]
    by_model: list[Row]
    by_subagent: list[SubagentCost]
    timeline: list[SessionPoint]
    costliest_requests: list[RequestUsage]
    expired_cache: ExpiredCache
    unlisted: Unlisted | None
    """None where the harness keeps no running total, or that cannot be compared with its requests."""
    unpriced_models: list[str]
    incomplete_sums: int
    notes: list[str]

    def _json_fields(self) -> dict[str, Any]:
        by_model = [row.pick(["model"]) for row in self.by_model]
        return {"schema_version": SCHEMA_VERSION} | super()._json_fields() | {"by_model": by_model}
