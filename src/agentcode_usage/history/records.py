"""What a `usage` plugin returns: sessions and their requests."""

from collections.abc import Mapping
from datetime import datetime
from typing import Annotated

from msgspec import Meta, Struct

COUNT_BITS = 40  # a trillion tokens, and millions of such records still add up within 64 bits

Count = Annotated[int, Meta(ge=0, lt=1 << COUNT_BITS)]
"""A token count in a plugin's line types: a line with an impossible one becomes a gap."""

Instant = Annotated[datetime, Meta(tz=True)]
"""An RFC 3339 time in a plugin's line types."""


class Request(Struct, gc=False):
    """One call to a model. A count that the harness did not record is None, never 0."""

    key: str | tuple[object, ...]
    """Its identity within the harness, made from its content: never a path, a row number or a reusable id.

    A tuple may hold text, numbers, instants, None and more tuples.
    """
    at: datetime
    model: str | None
    input: int | None
    """Without cached tokens."""
    output: int | None
    """With reasoning."""
    cache_read: int | None = 0
    cache_write: int | None = 0
    cache_write_1h: int = 0
    """The part of `cache_write` that is kept for an hour."""
    web_searches: int = 0
    cost_usd: float | None = None
    """What the harness recorded. 0 means that it recorded nothing."""
    provider: str | None = None
    mode: str | None = None
    """A way of serving that has its own price, such as `fast`, `priority`, `flex` or `batch`."""
    region: str | None = None
    is_sum: bool = False
    """The total of requests that the harness does not list. It may grow, and counts as no request."""
    is_copy: bool = False
    """Counts only while no other record of the harness has the same four counts."""
    is_lower_bound: bool = False
    """The harness logged the request before its counts were final."""
    also_logged_by: str | None = None
    """The harness that made the requests for this one. It counts only while the ledger lacks that harness's records."""
    labels: Mapping[str, str | None] = {}
    """What reports can group and filter by, such as `{"branch": "main"}`. None or "" leaves the key to the session."""
    is_provisional: bool = False
    """Its model is a guess. A record with the same key and counts, and without this mark, replaces it."""


class Retraction(Struct, kw_only=True, gc=False):
    """Takes back records of a session, because another record includes them. It holds for good, in any order.

    It names one record by its `key`, or else all that are dated from `since` to `until`, both included.
    """

    key: str | tuple[object, ...] | None = None
    since: datetime | None = None
    until: datetime | None = None


class ModelTotal(Struct, gc=False, omit_defaults=True):
    """One model's part of a running total. The counts mean what a request's do."""

    input: Count = 0
    output: Count = 0
    cache_read: Count = 0
    cache_write: Count = 0
    cache_write_1h: Count = 0
    web_searches: Count = 0


class RunningTotal(Struct, gc=False, omit_defaults=True):
    """A harness's own total of a session and its subagents. It is compared with their requests, and never counted."""

    key: str
    """Sessions that carry one total on, as a fork does, give the same key."""
    models: dict[str, ModelTotal]
    cost_usd: Annotated[float, Meta(ge=0, le=1e9)] | None = None
    is_inherited: bool = False
    """It began in another session, so it says nothing while that one's total is unknown."""

    @property
    def tokens(self) -> int:
        return sum(each.input + each.output + each.cache_read + each.cache_write for each in self.models.values())


class Session(Struct, gc=False):
    """A conversation, or a part of one: all parts with the same id are merged."""

    id: str
    requests: list[Request] = []
    title: str | None = None
    title_rank: int = 0
    """A title of higher rank replaces one of lower rank, in whichever order they are read."""
    directory: str | None = None
    project: str | None = None
    """Leave it out unless the harness knows better than git which repository `directory` belongs to."""
    parent: str | None = None
    """The id of the session that a subagent counts into."""
    agent: str | None = None
    channel: str | None = None
    thread: str | None = None
    started_at: datetime | None = None
    """Of two equal copies of a request, the one in the session that started first is kept."""
    last_at: datetime | None = None
    gaps: list[str] = []
    """What could not be read."""
    version: int = 1
    """Where the hook gives sessions itself, raise this with a fix: the session's older rows are then replaced."""
    may_lack_requests: bool = False
    """Set it if the harness can delete single requests. A fix then replaces only rows whose times it gives again."""
    remote: str | None = None
    """The address of the repository's origin, if the harness logs it. Only a hash of it is stored."""
    labels: Mapping[str, str | None] = {}
    """The labels of its requests that have no value of their own for the key. A subagent's come before its parent's."""
    running_total: RunningTotal | None = None
    """Of several, the one with the most tokens is kept."""
    retractions: list[Retraction] = []
    """Which of its own records do not count, whether they were read before this or are read later."""
