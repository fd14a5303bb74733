"""The overview that the bare command and the Usage page share."""

from datetime import date, timedelta
from decimal import Decimal

import pytest

from agentcode_usage import InputError, Session, Sums
from tests.history.logs import NOON, host_with, request


def spent(id, days_ago, usd, model="claude-sonnet-4-5", **fields):
    return Session(id, [request(id, NOON - timedelta(days_ago), model, cost_usd=usd)], **fields)


def sums(row):
    return [getattr(row, field) for field in Sums.__struct_fields__]


def test_each_table_is_the_report_by_its_key():
    sessions = [spent("a", 0, 1, directory="/a"), spent("b", 3, 2, "gpt-5.5"), spent("c", 3, None, "made-up")]
    host = host_with(*sessions, spent("too old", 40, 8), clock=lambda: NOON)
    overview = host.overview()
    assert (overview.first_day, overview.last_day) == (date(2026, 11, 16), date(2026, 12, 15))
    assert (overview.session_count, [row.session for row in overview.costliest_sessions]) == (3, ["b", "a", "c"])
    for key in ("harness", "model", "project"):
        report = host.report(key, since=overview.first_day)
        assert [(getattr(row, key), sums(row)) for row in overview.by[key]] == [
            (getattr(row, key), sums(row)) for row in report.rows
        ]
        assert overview.totals == report.totals


def test_cost_is_compared_with_as_many_days_before():
    host = host_with(spent("now", 0, 3), spent("before", 7, 2), spent("earlier", 14, 100), clock=lambda: NOON)
    overview = host.overview(days=7)
    assert (overview.totals.cost_usd, overview.before.cost_usd, overview.change) == (3, 2, Decimal("0.5"))
    assert host.overview(since="30h").before is None


@pytest.mark.parametrize("days", [0, -1, 10**7])
def test_an_impossible_number_of_days_is_refused(days):
    with pytest.raises(InputError, match="days must be a number from 1 to 9999"):
        host_with().overview(days=days)
