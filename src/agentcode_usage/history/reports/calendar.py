"""Times as people give them, and the days, weeks and months of a zone."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, tzinfo

from agentcode_usage.base.environment import Environment
from agentcode_usage.base.errors import InputError
from agentcode_usage.base.times import from_ms, parse_span, to_ms

When = str | date | datetime | timedelta
"""A date or a month, which is inclusive; an instant; or a span back from now, such as `7d`."""

HOUR_MS = 3_600_000
DAY_MS = 24 * HOUR_MS

_NAMED_DAYS = ("TODAY", "YESTERDAY")


class Calendar:
    def __init__(self, environment: Environment, zone: str | tzinfo | None = None) -> None:
        """In `zone`, else the one that `TZ` names, else the system's."""
        self._now = environment.now()
        self.zone = _named_zone(zone) if isinstance(zone, str) else zone
        if zone is None and (name := environment.variables.get("TZ", "").lstrip(":")):
            self.zone = _exact_zone(name)  # the system understands more forms of it

    @property
    def today(self) -> date:
        return self._now.astimezone(self.zone).date()

    def last_days(self, count: int) -> tuple[date, date]:
        """The first and the last of that many days, which end with today."""
        if not 1 <= count <= 9999:
            raise InputError(f"days must be a number from 1 to 9999, unlike {count}")
        return self.today - timedelta(count - 1), self.today

    def start_of(self, when: When) -> datetime:
        """The instant at which a range begins that is `since` then."""
        return from_ms(self.bound(when, is_end=False))

    def end_of(self, when: When) -> datetime:
        """The first instant after a range that is `until` then."""
        return from_ms(self.bound(when, is_end=True))

    def bound(self, when: When, *, is_end: bool) -> int:
        """The first millisecond within a range that begins `when`, or the first after one that ends then."""
        try:
            moment = self._parse(when, is_end) if isinstance(when, str) else when
            if isinstance(moment, timedelta):
                return to_ms(self._now - moment)
            if isinstance(moment, datetime):
                return to_ms(moment if moment.tzinfo else self._localised(moment))
            return (
                self._midnight(moment) if not is_end else self._midnight(min(moment, date(9998, 1, 1)) + timedelta(1))
            )
        except (ValueError, OverflowError, OSError):
            raise InputError(
                f"{str(when)!r} is not a date, an instant or a span; try 2027-01-31, 2027-01, 2027-01-31T09:00Z or 7d"
            ) from None

    def day_of(self, milliseconds: int) -> date:
        return datetime.fromtimestamp(milliseconds // 1000, self.zone).date()

    def period_at(self, period: str, milliseconds: int) -> str:
        """The name of the period around an instant. An hour that the clocks repeat is one period."""
        local = datetime.fromtimestamp(milliseconds // 1000, self.zone)
        return f"{local.date()}T{local.hour:02}:00" if period == "hour" else period_of(period, local.date())

    def starts_around(self, period: str, utc_day: int) -> Iterator[int]:
        """When each period that overlaps a UTC day begins."""
        start = utc_day * DAY_MS
        for edge in (start, start + DAY_MS - 1):
            if period == "hour":  # in some zones, hours begin at another minute than in UTC
                minute = datetime.fromtimestamp(edge // 1000, self.zone).minute - edge // 60_000 % 60
                yield from range(start - minute % 60 * 60_000, start + DAY_MS + HOUR_MS, HOUR_MS)
            else:
                yield self._midnight(_first_day(period, self.day_of(edge)))

    def _midnight(self, day: date) -> int:
        return to_ms(self._localised(datetime.combine(day, time())))

    def _localised(self, moment: datetime) -> datetime:
        return (
            moment.replace(tzinfo=self.zone) if self.zone else datetime.fromtimestamp(moment.timestamp()).astimezone()
        )

    def _parse(self, text: str, is_end: bool) -> date | datetime | timedelta:
        if (span := parse_span(text)) is not None:
            return span
        text = text.strip().upper()
        if text in _NAMED_DAYS:
            return self.today - timedelta(text == "YESTERDAY")
        if re.fullmatch(r"\d{4}-\d\d", text):
            first = date.fromisoformat(f"{text}-01")
            return (first + timedelta(31)).replace(day=1) - timedelta(1) if is_end else first
        if re.fullmatch(r"\d{4}-\d\d-\d\d|\d{8}", text):
            return date.fromisoformat(text)
        if not re.match(r"\d{4}-\d\d-\d\d[T ]|\d{8}T", text):
            raise ValueError(text)
        return datetime.fromisoformat(text)


def is_relative(when: When) -> bool:
    """Whether it is counted back from now."""
    if isinstance(when, str):
        return parse_span(when) is not None or when.strip().upper() in _NAMED_DAYS
    return isinstance(when, timedelta)


def period_of(period: str, day: date) -> str:
    """A day, the Monday of its week, or its month."""
    text = _first_day(period, day).isoformat()
    return text[:7] if period == "month" else text


def _first_day(period: str, day: date) -> date:
    if period == "month":
        return day.replace(day=1)
    return day - timedelta(day.weekday()) if period == "week" else day


def _exact_zone(name: str) -> tzinfo | None:
    if name.upper() in ("UTC", "Z"):
        return UTC
    from zoneinfo import ZoneInfo

    with suppress(KeyError, ValueError, OSError):
        return ZoneInfo(name)
    return None


def _named_zone(name: str) -> tzinfo:
    if zone := _exact_zone(name):
        return zone
    from zoneinfo import ZoneInfo, available_timezones

    wanted = name.strip().replace(" ", "_").casefold()
    if spelt := next((known for known in available_timezones() if known.casefold() == wanted), None):
        return ZoneInfo(spelt)
    raise InputError(f"{name!r} is not a time zone; try Europe/Berlin, America/New_York or UTC")
