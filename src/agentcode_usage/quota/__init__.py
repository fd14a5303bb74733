"""What quota is left: the names for a provider's author, and the snapshot that readers get."""

from typing import TYPE_CHECKING

from agentcode_usage.quota.documents import Json, last_lines, peek_json, read_json
from agentcode_usage.quota.errors import QuotaError, QuotaErrorKind
from agentcode_usage.quota.probe import Probe
from agentcode_usage.quota.provider import QuotaProvider, QuotaSource
from agentcode_usage.quota.readings import Balance, Reading, Window, WindowScope, percent_of

if TYPE_CHECKING:
    from agentcode_usage.quota.snapshot import ProviderFailure, ProviderInfo, ProviderQuota, QuotaRow, Snapshot

__all__ = [
    "Balance",
    "Json",
    "Probe",
    "ProviderFailure",
    "ProviderInfo",
    "ProviderQuota",
    "QuotaError",
    "QuotaErrorKind",
    "QuotaProvider",
    "QuotaRow",
    "QuotaSource",
    "Reading",
    "Snapshot",
    "Window",
    "WindowScope",
    "last_lines",
    "peek_json",
    "percent_of",
    "read_json",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """The pydantic models are imported on first use, which a status line never makes."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from agentcode_usage.quota import snapshot

        return getattr(snapshot, name)
