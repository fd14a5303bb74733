"""The snapshot that Python, the command, the page and agents all get. Its JSON keeps Agent Code's field names."""

from datetime import datetime
from typing import Literal

from pydantic import ConfigDict, Field
from pydantic.alias_generators import to_camel

from agentcode_usage.base import models
from agentcode_usage.quota.errors import QuotaErrorKind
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


class ProviderRow(Model):
    provider: str
    label: str
    source_label: str


class ProviderQuota(ProviderRow):
    """A provider's reading."""

    status: Literal["ok"] = "ok"
    has_room: bool | None = Field(description="Whether it can take work now. Null is unknown.")
    remaining_percent: float | None = Field(description="What is left of the tightest window, if the room is known.")
    lasts_until_reset: bool | None = Field(description="Whether every binding window does, at the present pace.")
    tightest: QuotaRow | None = Field(description="The fullest binding window.")
    blocked: bool = Field(description="The provider itself says that it refuses work.")
    observed_at: datetime
    age_seconds: int
    stale: bool = Field(description="The reading no longer tells whether there is room.")
    plan: str | None
    rows: list[QuotaRow]
    spend: Amount | None
    extra_usage: Amount | None
    credits: Amount | None


class ProviderFailure(ProviderRow):
    """A provider that could not be read. Its use is unknown, not zero."""

    status: Literal["error"] = "error"
    has_room: None = None
    kind: QuotaErrorKind
    message: str
    retry_after_seconds: int | None = Field(description="How long the provider wants to be left alone.")
    last_reading: ProviderQuota | None


class CacheUse(Model):
    hit: bool
    ttl_ms: int


class Snapshot(Model):
    fetched_at: datetime = Field(description="When the oldest of the fetches behind this snapshot began.")
    cache: CacheUse
    providers: list[ProviderQuota | ProviderFailure]


class ProviderInfo(Model):
    """A provider on a settings page. Its switch is `quota.NAME`."""

    name: str
    label: str
    package: str | None
    enabled: bool
    locked: bool
    error: str | None = Field(description="Why its plugin failed. For the owner only: it can hold paths.")
