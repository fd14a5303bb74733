"""Instants as the stores keep them, and spans as people type them."""

import re
from datetime import UTC, datetime, timedelta

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MILLISECOND = timedelta(milliseconds=1)

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def to_ms(instant: datetime) -> int:
    return (instant - EPOCH) // MILLISECOND


def from_ms(milliseconds: float) -> datetime:
    """The instant that many milliseconds after 1970 began, in UTC."""
    return EPOCH + MILLISECOND * milliseconds


def parse_span(text: str) -> timedelta | None:
    """The length of a span such as `90m`, `2h` or `7d`; None for any other text."""
    match = re.fullmatch(r"([0-9]{1,5}(?:\.[0-9]+)?) ?([smhdwSHDW])", text.strip())  # `M` could mean months
    return timedelta(**{_UNITS[match[2].lower()]: float(match[1])}) if match else None
