"""What coding agents spent, what quota is left, and who may do what.

Every public name is here. Each is imported when it is first used, so a report never pays for pydantic or mcp.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from agentcode_usage.access import (
        Access as Access,
        AccessStore as AccessStore,
        Agent as Agent,
        AgentRecord as AgentRecord,
        Agents as Agents,
        AuditEvent as AuditEvent,
        AuditSink as AuditSink,
        Call as Call,
        Caller as Caller,
        Clamped as Clamped,
        Domain as Domain,
        DomainInfo as DomainInfo,
        Dropped as Dropped,
        Gate as Gate,
        Grant as Grant,
        GrantStore as GrantStore,
        Link as Link,
        MemoryAudit as MemoryAudit,
        MemoryStore as MemoryStore,
        NewAgent as NewAgent,
        RefusedError as RefusedError,
        Spending as Spending,
        SpendingMeter as SpendingMeter,
        Tool as Tool,
        ToolContext as ToolContext,
        ToolError as ToolError,
        ToolResult as ToolResult,
    )
    from agentcode_usage.environment import Environment as Environment
    from agentcode_usage.errors import (
        AgentcodeError as AgentcodeError,
        Cancelled as Cancelled,
        ConfigError as ConfigError,
        InputError as InputError,
        StoreError as StoreError,
    )
    from agentcode_usage.history.records import (
        Count as Count,
        Instant as Instant,
        Request as Request,
        Session as Session,
    )
    from agentcode_usage.history.reports.query import Selection as Selection
    from agentcode_usage.history.reports.results import (
        Report as Report,
        RequestUsage as RequestUsage,
        Row as Row,
        SessionUsage as SessionUsage,
        Subagent as Subagent,
        Sums as Sums,
    )
    from agentcode_usage.history.sources import (
        DatabaseParser as DatabaseParser,
        Files as Files,
        JsonLines as JsonLines,
        Lines as Lines,
        LogParser as LogParser,
        Source as Source,
        Sqlite as Sqlite,
        decode_json as decode_json,
    )
    from agentcode_usage.hookspecs import hookimpl as hookimpl
    from agentcode_usage.host import Host as Host
    from agentcode_usage.quota import (
        Balance as Balance,
        Json as Json,
        Probe as Probe,
        ProviderFailure as ProviderFailure,
        ProviderInfo as ProviderInfo,
        ProviderQuota as ProviderQuota,
        QuotaError as QuotaError,
        QuotaErrorKind as QuotaErrorKind,
        QuotaProvider as QuotaProvider,
        QuotaRow as QuotaRow,
        QuotaSource as QuotaSource,
        Reading as Reading,
        Snapshot as Snapshot,
        Window as Window,
        WindowScope as WindowScope,
        last_lines as last_lines,
        peek_json as peek_json,
        percent_of as percent_of,
        read_json as read_json,
    )
    from agentcode_usage.registry import PluginInfo as PluginInfo
    from agentcode_usage.spending import AgentSpending as AgentSpending
    from agentcode_usage.times import from_ms as from_ms

_MODULES = {
    "access": (
        "Access AccessStore Agent AgentRecord Agents AuditEvent AuditSink Call Caller Clamped Domain DomainInfo "
        "Dropped Gate Grant GrantStore Link MemoryAudit MemoryStore NewAgent RefusedError Spending SpendingMeter "
        "Tool ToolContext ToolError ToolResult"
    ),
    "environment": "Environment",
    "errors": "AgentcodeError Cancelled ConfigError InputError StoreError",
    "history.records": "Count Instant Request Session",
    "history.reports.query": "Selection",
    "history.reports.results": "Report RequestUsage Row SessionUsage Subagent Sums",
    "history.sources": "DatabaseParser Files JsonLines Lines LogParser Source Sqlite decode_json",
    "hookspecs": "hookimpl",
    "host": "Host",
    "quota": (
        "Balance Json Probe ProviderFailure ProviderInfo ProviderQuota QuotaError QuotaErrorKind QuotaProvider "
        "QuotaRow QuotaSource Reading Snapshot Window WindowScope last_lines peek_json percent_of read_json"
    ),
    "registry": "PluginInfo",
    "spending": "AgentSpending",
    "times": "from_ms",
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names.split()}

if not TYPE_CHECKING:  # hidden from type checkers, which would otherwise accept any name
    __all__ = sorted(_HOMES)

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
