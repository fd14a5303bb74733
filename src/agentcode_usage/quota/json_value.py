"""`Json` reads undocumented JSON, in which any part may be missing or have an unexpected type."""

from __future__ import annotations

import base64
import json
from contextlib import suppress
from datetime import UTC, datetime

from agentcode_usage.base.times import from_ms

_MAX_NUMBER = 1e18


class Json:
    """A JSON value. Looking into it never fails: a part that is absent or has the wrong type is None."""

    def __init__(self, value: object = None) -> None:
        self.value = value

    @classmethod
    def parse(cls, data: str | bytes) -> Json:
        try:
            return cls(json.loads(data))
        except (ValueError, RecursionError):
            return cls()

    def __getitem__(self, keys: str | tuple[str, ...]) -> Json:
        """The member of that name or, given several spellings, the first that is not null."""
        members = self.value if isinstance(self.value, dict) else {}
        found = (members.get(key) for key in ((keys,) if isinstance(keys, str) else keys))
        return Json(next((member for member in found if member is not None), None))

    def __bool__(self) -> bool:
        return self.value is not None

    def has(self, *keys: str) -> bool:
        return isinstance(self.value, dict) and any(key in self.value for key in keys)

    @property
    def is_object(self) -> bool:
        return isinstance(self.value, dict)

    @property
    def objects(self) -> list[Json]:
        """The objects in an array."""
        return [Json(item) for item in self.value if isinstance(item, dict)] if isinstance(self.value, list) else []

    @property
    def members(self) -> dict[str, Json]:
        return {key: Json(member) for key, member in self.value.items()} if isinstance(self.value, dict) else {}

    @property
    def text(self) -> str | None:
        return self.value.strip() or None if isinstance(self.value, str) else None

    @property
    def number(self) -> float | None:
        """A finite number that is not negative. A boolean is none."""
        return None if isinstance(self.value, str) else self.amount

    @property
    def amount(self) -> float | None:
        """A number that may be written as a string."""
        amount = self.signed_amount
        return amount if amount is not None and amount >= 0 else None

    @property
    def signed_amount(self) -> float | None:
        """An amount that may be below zero, as a balance may."""
        value = Json.parse(self.value).value if isinstance(self.value, str) else self.value
        if isinstance(value, bool) or not isinstance(value, int | float):
            return None
        return float(value) if abs(value) < _MAX_NUMBER else None

    @property
    def iso_time(self) -> datetime | None:
        with suppress(ValueError, OverflowError):
            instant = datetime.fromisoformat(self.text or "")
            return instant.replace(tzinfo=instant.tzinfo or UTC).astimezone(UTC)
        return None

    @property
    def epoch_seconds(self) -> datetime | None:
        return Json((self.number or 0) * 1000).epoch_ms

    @property
    def epoch_ms(self) -> datetime | None:
        with suppress(OverflowError):
            return from_ms(self.number) if self.number else None
        return None

    @property
    def claims(self) -> Json:
        """The payload of a JSON Web Token, unverified."""
        with suppress(ValueError, IndexError):
            return Json.parse(base64.urlsafe_b64decode((self.text or "").split(".")[1] + "=="))
        return Json()
