"""Gives the quota reader what was spent in a provider's window, so that it need not know about reports."""

from __future__ import annotations

from collections.abc import Callable
from datetime import datetime
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from agentcode_usage.history.reports.results import Report
    from agentcode_usage.quota.spending import Spent


def spent_between(
    report: Callable[..., Report], machine: Callable[[], str], since: datetime, until: datetime, scan: bool
) -> list[Spent]:
    """Other machines are left out, because their logins may be other people's."""
    from agentcode_usage.quota.provider import Route
    from agentcode_usage.quota.spending import Spent

    keys = ("harness", "provider", "model", "account", "log_folder")
    found = report(keys, since=since, until=until, machine=machine(), scan=scan)
    return [
        Spent(
            Route(*((name or "").lower() for name in (row.harness, row.provider, row.model))),
            row.account,
            row.log_folder,
            row.cost_usd,
            row.partial,
        )
        for row in found.rows
    ]
