"""Works out what was spent in each window, from the requests that count against that login."""

import logging
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from decimal import Decimal

from msgspec import Struct

from agentcode_usage.base.errors import StoreError
from agentcode_usage.quota.logins import Login
from agentcode_usage.quota.provider import Route
from agentcode_usage.quota.snapshot import ProviderQuota, QuotaRow

_HOUR = timedelta(hours=1)
_TOO_EARLY = timedelta(minutes=5)  # a single request does not show a rate


class Spent(Struct, frozen=True):
    """What this machine's requests cost that took one route and were logged in one folder."""

    route: Route
    account: str | None
    log_folder: str | None
    usd: Decimal | None
    is_partial: bool


SpendingSource = Callable[[datetime, datetime, bool], Sequence[Spent]]
"""Gives what was spent between two times. It reads what is new in the logs first, if its last argument is true."""


class WindowSpending:
    def __init__(self, source: SpendingSource, now: datetime, scan: bool) -> None:
        self._source = source
        self._now = now
        self._needs_scan = scan
        self._spans: dict[tuple[datetime, datetime], Sequence[Spent] | None] = {}

    def add_to(
        self, reading: ProviderQuota, login: Login, logins: Sequence[Login], changed_at: datetime | None
    ) -> ProviderQuota:
        """`logins` are all of that provider. Requests from before `changed_at` were made under another login."""
        rows = [self._with_dollars(row, login, logins, changed_at) for row in reading.rows]
        tightest = next((row for row in rows if reading.tightest and row.id == reading.tightest.id), None)
        return reading.model_copy(update={"rows": rows, "tightest": tightest})

    def _with_dollars(
        self, row: QuotaRow, login: Login, logins: Sequence[Login], changed_at: datetime | None
    ) -> QuotaRow:
        is_for_models = row.binding or row.scope == "model-family"
        if not (login.provider.pays_for and is_for_models and row.resets_at and row.window_seconds):
            return row
        began = row.resets_at - timedelta(seconds=row.window_seconds)
        since = max(began, changed_at or began)
        if not since <= self._now < row.resets_at:
            return row
        if (found := self._between(since, row.resets_at)) is None:
            return row
        counted = [each for each in found if row.covers(each.route.model) and _pays_for(login, each.route)]
        own = [each for each in counted if _is_own(each, login, logins)]
        costs = [each.usd for each in own if each.usd is not None]
        # A window that is in use, though no priced request was logged here, was used elsewhere.
        if not costs and (own or row.percent != 0):
            return row
        is_unclear = any(_is_own(each, login, logins) is None for each in counted)
        spent, elapsed = float(sum(costs)), self._now - since
        figures = {
            "spent_usd": spent,
            "spent_partial": since > began or is_unclear or any(each.is_partial for each in own),
            "usd_per_hour": round(spent / (elapsed / _HOUR), 6) if elapsed >= _TOO_EARLY else None,
        }
        return row.model_copy(update=figures)

    def _between(self, since: datetime, until: datetime) -> Sequence[Spent] | None:
        if (since, until) not in self._spans:
            try:
                self._spans[since, until] = self._source(since, until, self._needs_scan)
            except StoreError:  # the percentages are of use without the dollars
                self._spans[since, until] = None
            self._needs_scan = False
        return self._spans[since, until]


def _pays_for(login: Login, route: Route) -> bool:
    try:
        return bool(login.provider.pays_for and login.provider.pays_for(route))
    except Exception:  # a plugin's fault must not cost the other providers' figures
        logging.getLogger(__name__).debug("`pays_for` of %s failed", login.provider.name, exc_info=True)
        return False


def _is_own(spent: Spent, login: Login, logins: Sequence[Login]) -> bool | None:
    """Whether this login made those requests. None if the logs cannot show that."""
    if not (login.provider.login_folder and spent.route.harness == login.plugin):
        return True if sum(not each.error for each in logins) == 1 else None
    if spent.account:
        owners = [each for each in logins if each.logs_account == spent.account]
    else:
        folder = login.environment.expand(spent.log_folder) if spent.log_folder else None
        owners = [each for each in logins if folder and any(map(each.is_in, (folder, *folder.parents)))]
    if owners and not any(each is login for each in owners):
        return False
    return True if len(owners) == 1 else None
