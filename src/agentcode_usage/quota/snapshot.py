"""The snapshot that Python, the command, the page and agents all get. Its JSON keeps Agent Code's field names."""

import re
from collections.abc import Collection
from datetime import datetime
from typing import Literal

from pydantic import ConfigDict, Field, computed_field
from pydantic.alias_generators import to_camel

from agentcode_usage.base import models
from agentcode_usage.base.text import dollars
from agentcode_usage.quota.errors import QuotaErrorKind
from agentcode_usage.quota.pace import FULL
from agentcode_usage.quota.readings import WindowScope

Severity = Literal["normal", "warning", "critical", "unknown"]


class Model(models.Model):
    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
        json_schema_serialization_defaults_required=True,
        extra="ignore",
    )


class Amount(Model):
    amount: float
    currency: str | None

    def __str__(self) -> str:
        if self.currency == "USD":
            return "-" * (self.amount < 0) + dollars(abs(self.amount))
        return f"{self.amount:,.2f} {self.currency or 'credits'}"


class QuotaRow(Model):
    """One limit."""

    id: str
    label: str
    percent: float | None = Field(description="How much is used. Null is unknown, never zero.")
    severity: Severity
    resets_at: datetime | None
    active: bool
    detail: str | None
    scope: WindowScope
    name: str | None = Field(description="The model family, for that scope.")
    window_seconds: int | None
    binding: bool = Field(description="Whether all work stops when this limit is reached.")
    lasts_until_reset: bool | None = Field(description="At the mean pace since the window began.")
    runs_out_at: datetime | None
    spent_usd: float | None = Field(
        default=None, description="What this machine's requests in it cost. Null is unknown."
    )
    spent_partial: bool = Field(default=False, description="The true cost may be higher.")
    usd_per_hour: float | None = Field(default=None, description="The mean since the window began.")

    def covers(self, model: str) -> bool:
        """Whether it limits this model. A family's name must be whole words of the model's."""
        if self.scope != "model-family":
            return self.binding
        return bool(self.name) and _words(self.name or "") in _words(model)


def _words(name: str) -> str:
    return f" {' '.join(re.findall(r'[a-z0-9]+', name.lower()))} "


class ProviderRow(Model):
    """One login of a provider. A reading and a failure have the same fields."""

    provider: str
    account: str | None = Field(default=None, description="Its name under `[accounts]` in config.toml.")
    current: bool = Field(default=True, description="This is the login that the reader's own environment uses.")
    label: str
    source_label: str
    status: Literal["ok", "error"]
    has_room: bool | None = Field(default=None, description="Whether it can take work now. Null is unknown.")
    reason: str | None = Field(
        default=None, description="Why there is no room, or why that is unknown, and what to do."
    )
    remaining_percent: float | None = Field(
        default=None, description="What is left of the tightest window, if that is known."
    )
    lasts_until_reset: bool | None = Field(
        default=None, description="Whether every binding window does, at the present pace."
    )
    tightest: QuotaRow | None = Field(default=None, description="The fullest binding window.")
    blocked: bool = Field(default=False, description="The provider itself says that it refuses work.")
    observed_at: datetime | None = None
    age_seconds: int | None = None
    stale: bool = Field(default=False, description="The reading is too old to show that there is room.")
    plan: str | None = None
    rows: list[QuotaRow] = []
    spend: Amount | None = None
    extra_usage: Amount | None = None
    credits: Amount | None = Field(default=None, description="The prepaid balance.")
    kind: QuotaErrorKind | None = None
    message: str | None = None
    retry_after_seconds: int | None = Field(default=None, description="How long the provider asks us to wait.")
    last_reading: "ProviderQuota | None" = None


class ProviderQuota(ProviderRow):
    """A provider's reading."""

    status: Literal["ok"] = "ok"
    observed_at: datetime
    age_seconds: int


class ProviderFailure(ProviderRow):
    """A provider that could not be read. Its use is unknown, not zero."""

    status: Literal["error"] = "error"
    kind: QuotaErrorKind
    message: str


class CacheUse(Model):
    hit: bool
    ttl_ms: int


class Choice(Model):
    provider: str
    account: str | None


class Snapshot(Model):
    fetched_at: datetime = Field(description="When the oldest of the fetches behind this snapshot began.")
    cache: CacheUse
    providers: list[ProviderQuota | ProviderFailure]
    not_configured: list[str] = Field(default=[], description="The providers that have no login and no account here.")

    @computed_field  # type: ignore[prop-decorator]
    @property
    def choice(self) -> Choice | None:
        """The login with the most room. Null if none is known to have any."""
        best = self.choose()
        return Choice(provider=best.provider, account=best.account) if best else None

    def without_absent(self) -> "Snapshot":
        """The snapshot without the rows of the providers that are `not_configured`."""
        rows = [row for row in self.providers if row.provider not in self.not_configured]
        return self.model_copy(update={"providers": rows})

    def choose(
        self, among: str | Collection[str] | None = None, *, model: str | None = None, min_remaining: float = 0
    ) -> ProviderQuota | None:
        """The login with the most left of its tightest window. None if none is known to have room.

        `among` names the providers that may be chosen. With a `model`, the limits on its family count too.
        A login that has only a balance comes last, and never meets a `min_remaining`.
        """
        names = [among] if isinstance(among, str) else among
        with_room = [row for row in self.providers if row.status == "ok" and row.has_room]
        lefts = [(_left_for(row, model), row) for row in with_room if names is None or row.provider in names]
        fitting = [(left or 0, row) for left, row in lefts if left != 0 and (left or 0) >= min_remaining]
        return max(fitting, key=lambda each: each[0])[1] if fitting else None


def _left_for(reading: ProviderQuota, model: str | None) -> float | None:
    used = [row.percent for row in reading.rows if row.percent is not None and row.covers(model or "")]
    return max(0, round(FULL - max(used), 6)) if used else None


class ProviderInfo(Model):
    """A provider on a settings page. Its switch is `quota.NAME`."""

    name: str
    label: str
    package: str | None
    enabled: bool
    locked: bool
    error: str | None = Field(description="Why its plugin failed. For the owner only: it can hold paths.")
