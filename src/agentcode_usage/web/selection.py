"""The period and filters in a page's address."""

from datetime import timedelta
from typing import Any, cast

from agentcode_usage.errors import InputError
from agentcode_usage.history.reports.calendar import PERIODS
from agentcode_usage.history.reports.query import KEYS, Selection
from agentcode_usage.web.visit import Visit

FILTERS = tuple(key for key in KEYS if key not in PERIODS)
PARAMETERS = ("days", "since", "until", "tz", *FILTERS)


def period(visit: Visit, default_days: int | None) -> Selection:
    """`since` and `until` as the command takes them, or the last `days`, which moves on with the calendar."""
    since, until, days, zone = (visit.query.get(name) or None for name in ("since", "until", "days", "tz"))
    if days and (since or until):
        raise InputError("give either days, or since and until")
    if since or until or days == "all" or not (days or default_days):
        return {"since": since, "until": until, "tz": zone}
    today = visit.calendar.today
    return {"since": today - timedelta(visit.number("days", default_days or 0) - 1), "until": today, "tz": zone}


def filters(visit: Visit) -> Selection:
    chosen: dict[str, Any] = {key: list(filter(None, visit.query.getlist(key))) for key in FILTERS}
    return cast("Selection", {key: names for key, names in chosen.items() if names})
