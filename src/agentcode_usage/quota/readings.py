"""What a source returns. These types drop what is not a plain figure or name, so it is neither cached nor shown."""

import re
from datetime import UTC, datetime
from typing import Literal, get_args

from msgspec import Struct

from agentcode_usage.quota.json_value import Json

WindowScope = Literal["all-models", "model-family", "spend", "tools", "unknown"]

_MAX_WINDOW_SECONDS = 10 * 366 * 86400
_MAX_NAME_LENGTH = 48
_UNITS = (("day", 86400), ("hour", 3600), ("minute", 60))
_KINDS = {"spend": "Spending limit", "tools": "Tool calls", "unknown": "Other limit"}
_NAME = re.compile(r"[\w.+()&-]+( [\w.+()&-]+){0,3}( ?[(\[][\w.+ -]{1,14}[)\]])?", re.ASCII)
_PRIVATE = re.compile(
    r"""(?<!\d)\. | \.(?!\d) | \d\.\d+\.\d       # a host, a file or an address; a version such as 5.3 passes
      | (\b|_)(sk|pk|xai|gh[a-z])[-_] | eyJ      # a credential
      | (\b|_)(key|token|bearer|user|acct|org)[-_ ] | secret | password | error | exception""",
    re.IGNORECASE | re.VERBOSE,
)
_PLAN_WORDS = re.compile(  # such as "Org Pro": no id or credential follows the first word
    r"""(key|token|user|org)[-_ ](plan|tier|free|lite|basic|starter|standard|plus|pro|premium|max|ultra|unlimited
      | team|business|enterprise|seat|pack|based|monthly|annual|yearly)s?(?![a-z\d])""",
    re.IGNORECASE | re.VERBOSE,
)
_RANDOM = re.compile(r"[a-z\d]{17}|\d{4}|(\d[a-z]+){2}\d", re.IGNORECASE)
_NOT_RANDOM = re.compile(
    r"""\b([A-Z][a-z]{2,11})+\b                                   # words run together
      | -20[23]\d-?[01]\d-?[0-3]\d\b | (?<=\d)-[01]\d[0-3]\d\b    # a model's date
      | (?<!\d)(20[23]\d|[1-9]\d0{2,4})(?![\da-zA-Z])          # a year or a round number""",
    re.VERBOSE,
)


def plain_name(text: object) -> str | None:
    """`text` if all of it looks like the name of a plan or model. A part of it is never kept."""
    if not (isinstance(text, str) and len(text) <= _MAX_NAME_LENGTH and _NAME.fullmatch(text)):
        return None
    is_private = _PRIVATE.search(_PLAN_WORDS.sub("plan", text))
    return None if is_private or _RANDOM.search(_NOT_RANDOM.sub(" ", text)) else text


def percent_of(used: float | None, limit: float | None) -> float | None:
    return 100 * used / limit if used is not None and limit else None


def _in_utc(instant: datetime | None) -> datetime | None:
    return None if instant is None else instant.astimezone(UTC)


class Window(Struct):
    """One limit. `percent` is how much of it is used, from 0 to 100 or more; None is unknown."""

    percent: float | None
    seconds: float | None = None
    resets_at: datetime | None = None
    scope: WindowScope = "all-models"
    name: str | None = None
    """The model family, for that scope."""
    overflow: bool = False
    """True for spending that only starts once the plan is used up, and so says nothing of the room in it."""
    active: bool = True
    observed_at: datetime | None = None
    """Set where this window was read at another time than the rest."""

    def __post_init__(self) -> None:
        percent, seconds = Json(self.percent).number, Json(self.seconds).number
        self.percent = None if percent is None else round(percent, 6)
        self.seconds = round(seconds) if seconds and 1 <= seconds <= _MAX_WINDOW_SECONDS else None
        self.resets_at, self.observed_at = _in_utc(self.resets_at), _in_utc(self.observed_at)
        self.scope = self.scope if self.scope in get_args(WindowScope) else "unknown"
        self.name = plain_name(self.name) if self.scope == "model-family" else None

    @property
    def key(self) -> tuple[object, ...]:
        """Equal for the same limit in two readings."""
        return self.scope, self.name, self.seconds, self.overflow

    @property
    def binds(self) -> bool:
        """Whether all work stops when this window is full."""
        return self.scope in ("all-models", "spend") and not self.overflow

    @property
    def label(self) -> str:
        """A window is named by its length or kind, never by its place in a reply."""
        if self.scope in _KINDS:
            return _KINDS[self.scope]
        family = f" ({self.name or 'some models'})" if self.scope == "model-family" else ""
        return f"{_length(self.seconds)} window{family}"


def _length(seconds: float | None) -> str:
    if seconds is None:
        return "Current"
    if 28 <= seconds / 86400 <= 31:
        return "Monthly"
    for unit, size in _UNITS:
        count = round(seconds / size)
        if count and abs(seconds - count * size) <= seconds / 100:
            return f"{count}-{unit}"
    return f"{seconds:.0f}-second"


class Balance(Struct):
    """Money in whole units of an ISO currency or, without one, the provider's own credits. It may be below zero."""

    amount: float | None
    currency: str | None = None

    def __post_init__(self) -> None:
        self.amount = Json(self.amount).signed_amount
        self.currency = str(self.currency).upper() if re.fullmatch("[A-Za-z]{3}", str(self.currency)) else None


class Reading(Struct):
    """A provider's limits at one moment: now, unless `observed_at` says otherwise."""

    windows: list[Window]
    plan: str | None = None
    blocked: bool = False
    """The provider itself says that it refuses work."""
    observed_at: datetime | None = None
    spend: Balance | None = None
    extra_usage: Balance | None = None
    credits: Balance | None = None
    """The prepaid balance. A reading that has no windows has room while this is above zero."""
    blocked_by: Literal["limit", "spending", "credits"] = "limit"
    """Why it is `blocked`: a usage limit or a spending limit is reached, or the credits are used up."""
    session: str | None = None
    """For `receive`: the id of the session that sent the message."""
    log: str | None = None
    """For `receive`: the path of that session's log, which shows whose folder the session uses."""
    allowed: bool = False
    """For a reading that has no windows: the provider itself says that it takes work, whatever the balance."""

    def __post_init__(self) -> None:
        self.plan = plain_name(self.plan)
        self.observed_at = _in_utc(self.observed_at)

    @property
    def is_empty(self) -> bool:
        return not (self.windows or self.blocked or self.has_credit is not None)

    @property
    def has_credit(self) -> bool | None:
        """Whether the prepaid balance allows more work. None if there is no word of one."""
        amount = self.credits.amount if self.credits else None
        return self.allowed or (None if amount is None else amount > 0)
