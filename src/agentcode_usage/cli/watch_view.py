"""What `watch` shows on a terminal."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import Future
from datetime import datetime, timedelta
from decimal import Decimal
from typing import TYPE_CHECKING

import click
from msgspec import Struct

from agentcode_usage import AgentcodeError, Host, LiveRequest, RequestUsage
from agentcode_usage.base.text import compact, counted, dollars, printable, short_span
from agentcode_usage.base.threads import start_thread
from agentcode_usage.cli.common import acting_agents
from agentcode_usage.cli.quota import quota_lines
from agentcode_usage.cli.report_table import padded_cost
from agentcode_usage.cli.terminal import columns

if TYPE_CHECKING:
    from agentcode_usage import AgentSpending, QuotaReader, Snapshot

ACTIVE, RATE_SPAN = timedelta(hours=1), timedelta(minutes=10)
CLOCK_SKEW = timedelta(minutes=15)
"""A request that is dated further ahead has a wrong date, and would never leave the last hour."""
BUSY_QUOTA_SECONDS, IDLE_QUOTA_SECONDS = 60, 300
REFRESH_SECONDS = 30
SHOWN_BUDGETS = 5

Name = tuple[str, str]


class _Active(Struct):
    """A session's requests of the last hour."""

    title: str | None = None
    requests: list[RequestUsage] = []


class View:
    def __init__(self, host: Host, *, with_quota: bool) -> None:
        self._host, self._with_quota = host, with_quota
        self._sessions: dict[Name, _Active] = defaultdict(_Active)
        self._last_sum: datetime | None = None
        """When a total last grew before the view began. How much of it is recent is unknown."""
        since = host.environment.now() - ACTIVE
        for session in host.sessions(since=since, scan=False):
            recent = [each for each in session.requests if each.at >= since]
            self._sessions[session.harness, session.id] = _Active(session.title, [r for r in recent if not r.is_sum])
            if any(each.is_sum for each in session.requests):  # some harnesses keep a total's date as it grows
                self._last_sum = max(self._last_sum or since, min(session.last_at, since + ACTIVE))
        self._earlier = {each.id for session in self._sessions.values() for each in session.requests}
        self._short_ids = host.short_ids(id for _, id in self._sessions)
        self._reading: Future[Snapshot] | None = None
        self._quota: Snapshot | None = None
        self._quota_due = self._quota_asked = self._refresh_due = 0.0
        self._budgets: list[AgentSpending] = []
        self._problems: dict[str, str] = {}
        self._drawn: tuple[object, list[str]] = (None, [])

    def add(self, requests: Sequence[LiveRequest]) -> None:
        for request in requests:
            if request.is_sum or request.id not in self._earlier:
                session = self._sessions[request.harness, request.top_session]
                session.title = request.title
                session.requests.append(request)
        if requests:
            self._refresh_due, self._quota_due = 0, self._quota_asked + BUSY_QUOTA_SECONDS
        if any(each.top_session not in self._short_ids for each in requests):
            self._short_ids = self._host.short_ids(id for _, id in self._sessions)

    def lines(self, width: int, height: int) -> list[str]:
        """They are worked out anew only when something may have changed."""
        if time.monotonic() >= self._refresh_due:
            self._refresh()
        self._read_quota()
        if self._drawn[0] != (state := (width, height, self._refresh_due, self._quota, dict(self._problems))):
            self._drawn = state, self._draw(self._host.environment.now(), width, height)
        return self._drawn[1]

    def _refresh(self) -> None:
        host, now = self._host, self._host.environment.now()
        since = now - ACTIVE
        self._refresh_due = time.monotonic() + REFRESH_SECONDS
        for name, session in list(self._sessions.items()):
            session.requests = [each for each in session.requests if since <= each.at <= now + CLOCK_SKEW]
            if not session.requests:
                del self._sessions[name]
        self._problems.pop("budgets", None)
        try:
            holder = acting_agents(host).holder
            listed = host.spending(under=holder.id if holder else None, scan=False)
            budgets = [each for each in listed if each.agent.state == "live" and each.agent.budget_usd is not None]
            self._budgets = sorted(budgets, key=lambda each: each.remaining_usd or 0)
            has_gaps = host.history.gaps(scan=False)
        except AgentcodeError as error:
            self._budgets, self._problems["budgets"] = [], f"Budgets are unknown: {error}"
            return
        self._problems["gaps"] = "Some logs could not be read. See `agentcode-usage gaps`." if has_gaps else ""

    def _read_quota(self) -> None:
        """A slow provider must not hold up the requests."""
        if self._reading and self._reading.done():
            error = self._reading.exception()
            self._quota, self._problems["quota"] = (
                (None, f"Quota is unknown: {error}") if error else (self._reading.result(), "")
            )
            self._reading = None
        if self._with_quota and not self._reading and time.monotonic() >= self._quota_due:
            self._quota_asked, quota = time.monotonic(), self._host.quota
            self._quota_due = self._quota_asked + IDLE_QUOTA_SECONDS
            self._reading = start_thread(lambda: _of_logins(quota))

    def _draw(self, now: datetime, width: int, height: int) -> list[str]:
        quota = quota_lines(self._quota, now) if self._quota and self._quota.providers else []
        problems = [click.style(printable(each), fg="yellow") for each in self._problems.values() if each]
        below = [line for part in (self._budget_lines(width), quota, problems) if part for line in ("", *part)]
        above = [*self._headline(now), ""]
        return [*above, *self._session_lines(now, width, max(height - len(above) - len(below) - 2, 3)), *below]

    def _headline(self, now: datetime) -> list[str]:
        requests = [each for session in self._sessions.values() for each in session.requests]
        rate, is_partial = _rate(requests, now)
        spent, is_spent_partial = _cost(requests)
        count = counted(sum(not each.is_sum for each in requests), "request")
        if self._last_sum:
            is_partial |= now - self._last_sum <= RATE_SPAN
            is_spent_partial |= now - self._last_sum <= ACTIVE
        return [
            click.style(f"{dollars(rate, partial=is_partial)} an hour", bold=True)
            + f" over the last {short_span(RATE_SPAN.total_seconds())}"
            + click.style("  (Ctrl-C stops)", dim=True),
            f"{dollars(spent, partial=is_spent_partial)} for {count} in the last hour",
        ]

    def _session_lines(self, now: datetime, width: int, most: int) -> list[str]:
        if not self._sessions:
            return ["No session has made a request in the last hour."]
        latest = {name: max(session.requests, key=lambda each: each.at) for name, session in self._sessions.items()}
        names = sorted(latest, key=lambda name: latest[name].at, reverse=True)
        rows = []
        for name in names[:most]:
            (harness, id), session, request = name, self._sessions[name], latest[name]
            title = ": ".join(filter(None, [request.agent, session.title])) or "(untitled)"
            idle = short_span((now - request.at).total_seconds())
            costs = (padded_cost(*_rate(session.requests, now)), padded_cost(*_cost(session.requests)))
            rows.append([self._short_ids.get(id, id), harness, title, idle, _context(id, session.requests), *costs])
        headings = ["Session", "Harness", "Title", "Idle", "Context", "Per hour ", "Last hour "]
        more = [click.style(f"and {len(names) - most:,} more", dim=True)] if names[most:] else []
        return [*columns(headings, rows, 3, width, whole=[0]), *more]

    def _budget_lines(self, width: int) -> list[str]:
        rows = [
            [
                each.agent.name,
                dollars(each.agent.budget_usd),
                padded_cost(each.subtree.cost_usd, each.subtree.partial),
                ("at most " if each.remaining_partial else "") + dollars(each.remaining_usd),
            ]
            for each in self._budgets[:SHOWN_BUDGETS]
        ]
        hidden = len(self._budgets) - len(rows)
        more = [click.style(f"and {hidden:,} more", dim=True)] if hidden else []
        return [*columns(["Agent", "Budget", "Spent ", "Left"], rows, 1, width), *more] if rows else []


def _of_logins(quota: QuotaReader) -> Snapshot:
    snapshot = quota.with_spending(quota.read(), scan=False)
    rows = [row for row in snapshot.providers if row.status == "ok" or row.kind not in ("not_configured", "no_quota")]
    return snapshot.model_copy(update={"providers": rows, "not_configured": []})


def _cost(requests: Sequence[RequestUsage]) -> tuple[Decimal | None, bool]:
    """The known cost, and whether it may be higher."""
    known = [each.cost_usd for each in requests if each.cost_usd is not None]
    latest = {each.id: each for each in requests}  # a request's growth may bring its final counts
    is_partial = len(known) < len(requests) or any(each.is_incomplete for each in latest.values())
    return sum(known, Decimal(0)) if known or not requests else None, is_partial


def _rate(requests: Sequence[RequestUsage], now: datetime) -> tuple[Decimal | None, bool]:
    cost, is_partial = _cost([each for each in requests if now - each.at <= RATE_SPAN])
    return cost and cost * (timedelta(hours=1) // RATE_SPAN), is_partial


def _context(session: str, requests: Sequence[RequestUsage]) -> str:
    own = [each for each in requests if each.session == session and each.context is not None]
    return compact(max(own, key=lambda each: each.at).context or 0) if own else "—"
